import numpy as np
import onnx
import pytest
import torch

import strop
from strop import mhlo_builder as hlo
from tests.onnx_models import check_calls, parse, randn, runtime_answer

X = randn(2, 3, 4)


def unary(body, opset=21, **weights):
    text = f"(float[N,3,4] x) => (float[N,3,4] y) {{ {body} }}"
    return strop.compile(parse(text, opset, **weights))


def exported(fn, *calls):
    """Return the function as a valid ONNX model that gives the composed one's answers."""
    whole = strop.compose(fn, calls[0])
    model = whole.to_onnx()
    onnx.checker.check_model(model, full_check=True)
    check_calls(whole, model, *calls)
    return model


def sizes(info):
    return [dim.dim_value or None for dim in info.type.tensor_type.shape.dim]


def test_parts_used_again_and_names_that_clash():
    a = unary("t = Mul(x, w) y = Tanh(t)", w=randn(3, 4))
    b = unary("t = Add(x, w) y = Sin(t)", w=randn(4))
    inner = strop.compose(lambda t: a(b(t)))
    model = exported(lambda w, t: (a(inner(w)), b(a(x=t))), (X, X), (randn(5, 3, 4), X))
    assert [info.name for info in model.graph.input] == ["w", "t"]
    assert [info.name for info in model.graph.output] == ["output_0", "output_1"]
    assert sizes(model.graph.input[0]) == sizes(model.graph.output[0]) == [None, 3, 4]
    assert len(model.graph.initializer) == 2


def test_opsets_are_converted():
    old = unary("s = Softmax(x) r = ReduceSum <axes = [1]> (s) y = Add(s, r)", 11)
    oldest = unary("y = Clip <min = 0.1> (x)", 7)
    new = unary("y = Softmax <axis = 1> (x)", 18)
    model = exported(lambda x: new(old(oldest(old(x)))), (X,), (randn(1, 3, 4),))
    assert [(entry.domain, entry.version) for entry in model.opset_import] == [("", 18)]


def test_a_conversion_that_could_change_the_result_is_refused():
    old = unary("y = Resize(x, s)", 10, s=np.float32([1, 1, 0.7]))
    new = strop.compile(parse("(float[N,3,M] x) => (float[N,3,M] y) { y = Relu(x) }"))
    with pytest.raises(strop.UnsupportedError, match="from opset 10 to 21: a Resize"):
        strop.compose(lambda x: new(old(x)), (X,)).to_onnx()


def test_local_functions_of_one_name():
    def part(op, opset):
        return strop.compile(
            onnx.parser.parse_model(f"""
                <ir_version: 10, opset_import: ["": {opset}, "local": 1]>
                part (float[N,3,4] x) => (float[N,3,4] y) {{ y = local.f(x) }}
                <domain: "local", opset_import: ["": {opset}]>
                f <a: float = 0.5> (x) => (y) {{ y = {op} <alpha: float = @a> (x) }}""")
        )

    a, b = part("Elu", 13), part("LeakyRelu", 21)
    exported(lambda x: a(b(x)), (X,))


def test_subgraphs():
    part = unary(
        """
        total = ReduceSum <keepdims = 0> (x)
        positive = Greater(total, zero)
        y = If (positive) <
            then_branch = yes () => (float[N,3,4] t) { t = Mul(x, w) },
            else_branch = no () => (float[N,3,4] t) <float k = {2}> { t = Sub(k, x) }>""",
        zero=np.float32(0),
        w=-abs(randn(4)),
    )
    exported(lambda t: part(part(t)), (abs(X),), (-abs(X),))


def test_constants_fed_weights_and_inner_outputs(tmp_path):
    text = "(float[N,3,4] x, float b, float[4] w) => (float[N,3,4] y, float[N,3,4] x) {"
    model = parse(text + "t = Mul(x, w) y = Add(t, b) }", w=randn(4))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    part, inner = (strop.compile(tmp_path / "m.onnx", outputs=names) for names in (None, ["t"]))

    def fn(x, w):
        y, same = part(x, 2, w=w)
        return part(y, np.float32(1))[0], inner(same), x

    exported(fn, (X, -randn(4)))


def test_results_are_named_by_their_keys():
    part = unary("y = Neg(x)")
    model = strop.compose(lambda x: {"x": x, "minus": part(x)}, (X,)).to_onnx()
    assert [info.name for info in model.graph.output] == ["x", "minus"]
    np.testing.assert_array_equal(runtime_answer(model, X), [X, -X])
    with pytest.raises(strop.UnsupportedError, match="'x' needs a name of its own"):
        strop.compose(lambda x: {"x": part(x)}, (X,)).to_onnx()


@pytest.mark.parametrize(
    "between",
    [
        lambda x: x + 1,
        lambda x: hlo.reshape(x, [2, 3, 4]),
        lambda x: x if x.shape[0] == 2 else -x,
    ],
)
def test_more_than_wiring_is_refused(between):
    part = unary("y = Neg(x)")
    with pytest.raises(strop.UnsupportedError, match="also computes with them or looks at them"):
        strop.compose(lambda x: part(between(part(x))), (X,)).to_onnx()


def test_a_part_from_pytorch_is_refused():
    part = strop.compile(torch.jit.trace(torch.nn.ReLU(), torch.ones(1)))
    with pytest.raises(strop.UnsupportedError, match="comes from PyTorch and has no ONNX graph"):
        strop.compose(lambda x: part(x), (X,)).to_onnx()
