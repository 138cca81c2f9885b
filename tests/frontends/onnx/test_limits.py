from functools import partial

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import strop
from strop.errors import OutOfMemory
from strop.frontends.onnx import weights
from strop.lowering import pipeline
from strop.support import limits
from strop.testing import assert_converts
from tests.onnx_models import parse, randn

X = randn(2)


def with_functions(call, depth):
    """Each function makes the `call` of the next, and the last one negates."""
    model = parse("(float[2] x) => (y) { y = local.F1(x) }")
    model.opset_import.add(domain="local", version=1)
    header = '<domain: "local", opset_import: ["": 21, "local": 1]>'
    for n in range(1, depth + 1):
        body = call.replace("F", f"local.F{n + 1}") if n < depth else "b = Neg(a)"
        model.functions.append(onnx.parser.parse_function(f"{header} F{n} (a) => (b) {{ {body} }}"))
    return model


def branches(depth):
    model = parse("(float[2] x) => (y0) { yes = Constant<value = bool {1}>() }")
    graph = model.graph
    for n in range(depth):
        other = helper.make_graph([], "else", [], [helper.make_empty_tensor_value_info("x")])
        graph.node.append(helper.make_node("If", ["yes"], [f"y{n}"], else_branch=other))
        graph = graph.node[-1].attribute.add(name="then_branch", type="GRAPH").g
        graph.output.add(name=f"y{n + 1}").type.CopyFrom(helper.make_tensor_type_proto(1, [2]))
    graph.node.append(helper.make_node("Neg", ["x"], [f"y{depth}"]))
    return model


@pytest.mark.parametrize(
    ("nested", "most"), [(branches, 31), (partial(with_functions, "b = F(a)"), limits.NESTING)]
)
def test_nesting(nested, most):
    assert_converts(nested(most), X, expected=-X)
    for depth in (limits.NESTING + 1, 1000):
        with pytest.raises(strop.UnsupportedError, match=r"nesting of 33 .* limit of 32"):
            strop.compile(nested(depth))


def test_nesting_that_protobuf_refuses(tmp_path):
    onnx.save(branches(40), path := tmp_path / "deep.onnx")
    for source in (path, branches(32)):
        with pytest.raises(strop.UnsupportedError, match="nesting is over protobuf's limit"):
            strop.compile(source)


def test_a_function_that_was_read_before_still_counts_as_deep():
    model = with_functions("b = F(a)", limits.NESTING + 1)
    model.graph.node.insert(0, helper.make_node("F9", ["x"], ["first"], domain="local"))
    with pytest.raises(strop.UnsupportedError, match="nesting"):
        strop.compile(model)


@pytest.mark.parametrize(("depth", "message"), [(30, "nodes"), (40, "nesting")])
def test_functions_that_double(depth, message):
    with pytest.raises(strop.UnsupportedError, match=message):
        strop.compile(with_functions("c = F(a)  b = F(c)", depth))


def test_nodes(monkeypatch):
    model = with_functions("c = F(a)  b = F(c)", 2)
    monkeypatch.setattr(limits, "NODES", 5)
    assert_converts(model, X, expected=X)
    monkeypatch.setattr(limits, "NODES", 4)
    with pytest.raises(strop.UnsupportedError, match="5 nodes"):
        strop.compile(model)


def test_a_sequence_with_too_many_jit():
    with pytest.raises(strop.UnsupportedError, match="a sequence of 1,000,000,000"):
        strop.compile(parse("(float[1000000000] x) => (y) { y = SplitToSequence(x) }"))


@pytest.mark.parametrize(
    ("shape", "message"), [([1] * 33, "rank 33"), ([2**20, 2**20], "bytes"), ([0, 2**62], "bytes")]
)
def test_inputs_and_weights(shape, message):
    model = parse("() => (y) { y = Neg(x) }")
    model.graph.input.append(helper.make_tensor_value_info("x", TensorProto.FLOAT, shape))
    with pytest.raises(strop.UnsupportedError, match=f"the input 'x'.*{message}"):
        strop.compile(model)
    model.graph.initializer.add(name="x", data_type=TensorProto.FLOAT, dims=shape)
    with pytest.raises(strop.UnsupportedError, match=f"the tensor 'x'.*{message}"):
        strop.compile(model)


def test_memory_that_runs_out_while_compiling(monkeypatch):
    def exhaust(*arguments, **options):
        return np.empty(2**60, np.uint8)

    model = parse("(float[] x) => (y) { y = Add(x, w) }", w=X)
    fast = strop.compile(model)
    with monkeypatch.context() as patch:
        patch.setattr(weights.numpy_helper, "to_array", exhaust)
        patch.setattr(pipeline, "lower", exhaust)
        for action in (lambda: strop.compile(model), lambda: fast(X)):
            with pytest.raises(OutOfMemory, match="while compiling"):
                action()
    np.testing.assert_array_equal(fast(X), X + X)
