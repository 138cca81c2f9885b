import numpy as np
import pytest

import strop
from tests.onnx_models import check, one_node, parse, randn

NEG = "body = g (a) => (b) { b = Neg(a) }"
X, CODES, ONE, ZERO = randn(1, 2, 4), np.uint8([[[1, 2]]]), np.float32(1), np.uint8(0)
QUANTIZED = CODES, ONE, ZERO, ONE, ZERO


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
        ('y = Loop<body = g (n, on, s) => (on, s) { }>("", "", "", x)', "no name"),
        ("s = SequenceConstruct(x)  y = SimplifiedLayerNormalization(s, x)", "be a sequence"),
        (f"y = Scan<num_scan_inputs = 2, {NEG}>(x)", "num_scan_inputs"),
        (f"y = Scan<num_scan_inputs = 1, scan_input_directions = [{2**40}], {NEG}>(x)", "direct"),
        ('y = Loop<body = g (n, on, s) => (go) { go = Not(on) }>("", "", x)', "at least 2"),
    ],
)
def test_an_invalid_model_is_refused_at_any_size(body, message):
    with pytest.raises(strop.ModelError, match=message):
        strop.compile(parse(f"(float[n] x, int64[2] i) => (y) {{ {body} }}"))


def test_fixed_shapes_that_do_not_fit():
    with pytest.raises(strop.ModelError, match=r"\[2\] and \[3\] do not broadcast, at Add 'y'"):
        strop.compile(parse("(float[2] a, float[3] b) => (y) { y = Add(a, b) }"))


def test_an_opset_that_no_release_could_have():
    with pytest.raises(strop.ModelError, match="cannot be the opset"):
        strop.compile(parse("(float[2] x) => (y) { y = Relu(x) }", -(2**40)))


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("TensorScatter", [X, ONE], {"opset": 24}, "rank"),
        ("GRU", [X, ONE, ONE], {}, "rank"),
        ("RandomUniformLike", [X], {"dtype": 5}, "cannot be int16"),
        ("GroupNormalization", [X, X, X], {"opset": 18, "num_groups": [1]}, "wrong type"),
        ("com.microsoft.QuickGelu", [X], {"alpha": "text"}, "alpha has the wrong type"),
        ("com.microsoft.FusedConv", [X, X], {"pads": ["a", "b"]}, "pads has the wrong type"),
        ("com.microsoft.FusedGemm", [X[0], X[0]], {"gamma": 1.0}, "gamma"),
        ("com.microsoft.QLinearAveragePool", QUANTIZED, {}, "kernel_shape"),
        ("com.microsoft.QLinearSoftmax", QUANTIZED, {"opset_": 1}, "does not fit"),
        ("com.microsoft.QLinearSigmoid", [CODES > 0, *QUANTIZED[1:]], {}, "cannot be bool"),
        ("com.microsoft.QLinearWhere", [CODES > 0, *QUANTIZED], {}, "missing"),
        ("com.microsoft.QLinearConcat", [ONE, ZERO, CODES, None, ZERO], {"axis": 0}, "missing"),
        ("com.microsoft.MultiHeadAttention", [X[0], X, X, X[0, 0]], {"num_heads": 1}, "rank"),
        (
            "com.microsoft.GroupQueryAttention",
            [X, X, X, ONE, ONE, np.int32([1]), np.int32(2)],
            {"num_heads": 1, "kv_num_heads": 1},
            "rank",
        ),
    ],
)
def test_what_onnxs_checker_does_not_see(op, inputs, attributes, message):
    domain, _, name = op.rpartition(".")
    model, _ = one_node(name, *inputs, **attributes)
    model.graph.node[0].domain = domain
    model.opset_import.add(domain="com.microsoft", version=1)
    with pytest.raises((strop.ModelError, strop.UnsupportedError), match=message):
        strop.compile(model)


def test_a_size_gathered_from_nothing():
    model = parse("""(float[2] x) => (y) <int64 zero = {0}, int64 one = {1}> {
        none = Shape<start = 5>(x)  size = Gather(none, one)  y = Range(zero, size, one)
    }""")
    with pytest.raises(strop.StropError, match="Gather 'size'"):
        strop.compile(model)(randn(2))


def test_a_loop_that_would_append_what_cannot_be_computed():
    fast = strop.compile(
        parse("""(float[2] a, float[3] b, int64 n) => (y) {
            start = SequenceConstruct(a)
            y = Loop(n, "", start) <body = g (i, on, s) => (on, t) {
                c = Add(a, b)  t = SequenceInsert(s, c)
            }>
        }""")
    )
    np.testing.assert_array_equal(fast(randn(2), randn(3), 0), [randn(2)])
    with pytest.raises(strop.InputError, match="do not broadcast"):
        fast(randn(2), randn(3), 1)


def test_flags_and_counts_are_not_lengths_of_lists():
    check("CumSum", X, 2, reverse=2**62, expected=X[..., ::-1].cumsum(2)[..., ::-1])
    grams = {"min_gram_length": 2, "max_gram_length": 2, "ngram_counts": [0, 0], "mode": "TF"}
    grams |= {"pool_int64s": [1, 2], "ngram_indexes": [0], "max_skip_count": 2**63 - 1}
    check("TfIdfVectorizer", np.int64([1, 2, 1, 0, 2]), **grams, expected=np.float32([3]))
