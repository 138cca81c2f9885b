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
        ("y = Relu(x)  y = Neg(x)", "'y' 2 times"),
    ],
)
def test_an_invalid_model_is_refused_at_any_size(body, message):
    with pytest.raises(strop.ModelError, match=message):
        strop.compile(parse(f"(float[n] x, int64[2] i) => (y) {{ {body} }}"))


def test_fixed_shapes_that_do_not_fit():
    with pytest.raises(strop.ModelError, match=r"\[2\] and \[3\] do not broadcast, at Add 'y'"):
        strop.compile(parse("(float[2] a, float[3] b) => (y) { y = Add(a, b) }"))
