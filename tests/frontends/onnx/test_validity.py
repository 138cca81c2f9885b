import pytest

import strop
from tests.onnx_models import parse


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Add(x)", "input size 1"),
        ("y = Relu<slope = 1>(x)", "Unrecognized attribute"),
        ("y = Concat(x, x)", "'axis' is missing"),
        ('y = Concat<axis = 0>(x, "", x)', "no name"),
        ("y = ConstantOfShape<value = float[1] {1}>()", "input size 0"),
        ("y = Constant<value = float {1}, value_int = 1>()", "exactly one"),
        ("y = Add(x, i)", "float32 and int64 differ"),
        ("y = Sqrt(i)", "cannot be int64"),
        ("y = Reshape(x, x)", "shape cannot be float32"),
        ("y = Cast<to = 999>(x)", "999"),
        ('y = Gelu<approximate = "fast">(x)', "'fast'"),
        ('y = Pad<mode = "mirror">(x, i)', "'mirror'"),
        ("y = Relu(z)", "'z' is used but never defined"),
        ("z = Relu(x)", "'y' is used but never defined"),
        ("y = Relu(x)  dead = Neg(z)", "'z' is used but never defined, at Neg 'dead'"),
        ("y = Relu(y)", "cycle: Relu 'y' -> Relu 'y'"),
        ("a = Neg(b)  b = Add(x, a)  y = Relu(b)", "cycle: Neg 'a' -> Add 'b' -> Neg 'a'"),
        ("y = SequenceMap<body = g (a) => (b) { b = Add(a, y) }>(x)", "cycle"),
        ("y = SequenceMap<body = g (a) => (b) { b = Add(a, z) }>(x)", "'z' is used but never"),
        ("s = SequenceConstruct(x)  y = Relu(s)", "cannot be a sequence of float32"),
        ("y = SequenceLength(x)", "cannot be float32"),
        ("s = SequenceConstruct(x)  y = SequenceInsert(s, i)", "float32 cannot take int64"),
        ("o = Optional<type = float[1]>()  y = Clip(x, o)", "cannot be an empty optional"),
        ("y = Relu(x)  y = Neg(x)", "'y' 2 times"),
    ],
)
def test_an_invalid_model_is_refused_at_any_size(body, message):
    with pytest.raises(strop.ModelError, match=message):
        strop.compile(parse(f"(float[n] x, int64[2] i) => (y) {{ {body} }}"))


def test_fixed_shapes_that_do_not_fit():
    with pytest.raises(strop.ModelError, match=r"\[2\] and \[3\] do not broadcast, at Add 'y'"):
        strop.compile(parse("(float[2] a, float[3] b) => (y) { y = Add(a, b) }"))
