import numpy as np
import onnx
import pytest

import strop
from strop.converters import registry
from strop.frontends import open_source
from strop.testing import assert_converts
from tests.onnx_models import check, check_calls, one_node, parse, randn

X = randn(2, 3)


def with_functions(body, *functions):
    model = parse(f"(float[n, 3] x) => (y) {{ {body} }}")
    model.opset_import.add(domain="local", version=1)
    header = '<domain: "local", opset_import: ["": 21, "local": 1]>'
    model.functions.extend(
        onnx.parser.parse_function(text if text.startswith("<") else f"{header} {text}")
        for text in functions
    )
    return model


SCALE = """Scale <by: float = 2.0> (a) => (b) {
    factor = Constant<value_float: float = @by>()
    b = Mul(a, factor)
}"""


@pytest.fixture
def forget(own_registry):
    """Drop an operator's converters, so that its function body is used."""
    return lambda op: registry._converters.pop(f"onnx::{op}", None)


@pytest.mark.parametrize(
    ("op", "inputs", "options"),
    [
        ("Selu", [X], {}),  # the schema's defaults
        ("Selu", [X], {"alpha": 0.5, "opset": 7}),  # a body of a later opset
        ("Softmax", [X], {"opset": 13, "axis": 0}),  # the older of two bodies
        ("Softmax", [X], {"opset": 21}),
        ("Clip", [X, None, np.float32(0.5)], {}),
        ("CastLike", [X * 9, np.int32([1])], {}),  # written for the input types
        ("LayerNormalization", [X, randn(3)], {"outputs": 2}),
    ],
)
def test_an_operator_without_a_converter_uses_its_body(forget, op, inputs, options):
    forget(op)
    fast = check(op, *inputs, free=True, **options)
    assert any(p.endswith(f" in {op} 'y0'") for k in fast.report.kernels for p in k.places)


def test_a_body_that_needs_to_know_sizes(forget):
    forget("CausalConvWithState")
    inputs = randn(2, 3, 5), randn(3, 1, 2)
    assert_converts(*one_node("CausalConvWithState", *inputs, opset=27, outputs=2, free=True))


def test_an_operator_that_a_body_lacks_is_traced_to_the_outer_node(forget):
    forget("Selu"), forget("Where")
    with pytest.raises(strop.UnsupportedError, match=r"(?s)onnx::Where.*Where '\w+' in Selu 'y0'"):
        strop.compile(one_node("Selu", X)[0])


def test_nested_calls_pass_attributes_on():
    twice = """Twice <by> (a) => (b) {
        once = local.Scale<by: float = @by>(a)
        b = local.Scale<by: float = @by>(once)
    }"""
    model = with_functions(
        "a = local.Twice<by = 3.0>(x)  b = local.Twice(a)  y = local.Scale<by = 5.0>(b)",
        twice,
        SCALE,
    )
    assert_converts(model, X, expected=X * 9 * 4 * 5)


def test_omitted_inputs_and_outputs():
    function = (
        "F (a, low, high) => (p, q, r) { p = Unknown(a)  q = Clip(a, low, high)  r = Neg(p) }"
    )
    model = with_functions(
        'one = Constant<value_float = 1.0>()  "", y = local.F(x, "", one)', function
    )
    assert_converts(model, X, expected=X.clip(None, 1))


def test_overloads_and_a_functions_own_opset():
    header = '<domain: "local", overload: "{}", opset_import: ["": {}]> F (x) => (y) '
    model = with_functions(
        "a = local.F:old(x)  y = local.F:new(a)",
        header.format("old", 11) + "{ y = Unsqueeze<axes = [0]>(x) }",
        header.format("new", 21) + "{ y = Neg(x) }",
    )
    assert_converts(model, X, expected=-X[None])


def test_a_body_with_a_subgraph():
    function = """F <by> (s) => (t) {
        t = SequenceMap<body = g (a) => (b) { b = local.Scale<by: float = @by>(a) }>(s)
    }"""
    model = with_functions("s = SequenceConstruct(x, x)  y = local.F<by = 3.0>(s)", function, SCALE)
    assert_converts(model, X, expected=[3 * X, 3 * X])


def test_a_graph_as_an_attribute_sees_the_callers_tensors():
    call = "s = SequenceConstruct(x)  y = local.F<each = g (a) => (b) { b = Mul(a, x) }>(s)"
    function = "F <each> ({0}) => (t) {{ t = SequenceMap<body: graph = @each>({0}) }}"
    assert_converts(with_functions(call, function.format("s")), X, expected=X * X)
    with pytest.raises(strop.UnsupportedError, match="reads 'x'"):
        strop.compile(with_functions(call, function.format("x")))


def test_equal_calls_share_their_weights():
    weight = f"Constant<value = float[3, 30] {{{', '.join(map(str, range(90)))}}}>()"
    function = f"F (a) => (b) {{ w = {weight}  b = MatMul(a, w) }}"
    model = with_functions("n = Neg(x)  a = local.F(x)  b = local.F(n)  y = Sub(a, b)", function)
    fast = strop.compile(model)
    check_calls(fast, model, (X,))
    assert len(fast._latest()[-1].module.weights) == 1


def test_a_users_converter_wins_over_a_body(own_registry):
    strop.converter("local::Scale")(lambda x: -x)
    assert_converts(with_functions("y = local.Scale(x)", SCALE), X, expected=-X)


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        (["F (a) => (b) { b = local.F(a) }"], "local::F calls itself"),
        (["F (a) => (b) { b = local.G(a) }", "G (a) => (b) { b = local.F(a) }"], "calls itself"),
        (["F (a) => (b) { b = Add(a, x) }"], "'x' is used but never defined, at Add 'b' in F 'y'"),
        (["F () => (b) { b = Constant<value_int = 1>() }"], "only 0 inputs"),
        (["F (a) => (b) { b = Neg(a) }"] * 2, "two functions"),
        (["F (a) => (b) { b = Not(a) }"], "cannot be float32 in opset 21, at Not 'b' in F 'y'"),
    ],
)
def test_invalid_functions(functions, message):
    with pytest.raises(strop.ModelError, match=message):
        strop.compile(with_functions("y = local.F(x)", *functions))


def test_counting_operators_looks_into_bodies(forget):
    forget("Selu")
    model = with_functions(
        "a = Selu(x)  b = local.F(a)  y = local.F(b)", "F (a) => (b) { b = Unknown(a) }"
    )
    counts, missing = open_source(model).count_operators()
    assert counts == {"onnx::Selu": 1, "local::F": 2, "onnx::Unknown": 2}
    assert [r.places for r in missing] == [("Unknown 'b' in F 'b'", "Unknown 'b' in F 'y'")]
    with pytest.raises(strop.UnsupportedError) as caught:
        strop.compile(model)
    assert list(caught.value.refusals) == missing
