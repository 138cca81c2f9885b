import numpy as np
import onnx
import pytest
import torch

import strop
from strop import mhlo_builder as hlo
from strop.converters import registry
from strop.testing import assert_converts

pytestmark = pytest.mark.usefixtures("own_registry")


@torch.library.custom_op("registry_test::scaled_pow", mutates_args=())
def scaled_pow(t: torch.Tensor, a: float, *, b: float) -> torch.Tensor:
    return b * t**a


def custom_model(opset=1):
    return onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 17, "com.example": {opset}]>
        main (float[5, 37] x) => (float[5, 37] y) {{
            s = Sigmoid(x)
            p = com.example.ScaledPow <a = 2.5, b = 3.0> (s)
            y = Add(p, x)
        }}""")


def test_a_library_operator_fuses_with_its_neighbours():
    @strop.converter("registry_test::scaled_pow")
    def convert(t, a, *, b):
        return b * t**a

    fast = assert_converts(lambda x: scaled_pow(x.sigmoid(), 2.5, b=3.0) + x, (torch.randn(5, 37),))
    assert len(fast.report.kernels) == 1


def test_a_custom_onnx_operator_fuses_with_its_neighbours():
    @strop.converter("com.example::ScaledPow")
    def convert(t, *, a, b):
        return b * t**a

    x = torch.randn(5, 37).numpy()
    fast = assert_converts(custom_model(), (x,), expected=3 * (1 / (1 + np.exp(-x))) ** 2.5 + x)
    assert len(fast.report.kernels) == 1


def test_a_converter_sees_its_node():
    seen = []

    @strop.converter("com.example::ScaledPow")
    def convert(t, omitted, **attributes):
        seen.append((strop.current_node(), omitted, attributes))
        return t

    strop.compile(custom_model(opset=4))
    node = registry.Node("com.example::ScaledPow", "ScaledPow 'p'", outputs=1, opset=4)
    assert seen == [(node, None, {"a": 2.5, "b": 3.0})]
    with pytest.raises(strop.StropError, match="inside a converter"):
        strop.current_node()


def test_a_refusal_gives_its_reason():
    @strop.converter("com.example::ScaledPow")
    def convert(t, *, a, b):
        raise strop.UnsupportedError("a must be whole")

    with pytest.raises(strop.UnsupportedError, match=r"ScaledPow\n.*a must be whole"):
        strop.compile(custom_model())


def test_an_attribute_that_the_converter_does_not_take_is_refused():
    strop.converter("com.example::ScaledPow")(lambda t, *, a: t**a)
    with pytest.raises(strop.UnsupportedError, match="unexpected keyword argument 'b'"):
        strop.compile(custom_model())


def test_a_users_converter_shadows_a_built_in_one():
    strop.converter("aten::add")(lambda x, y, *, alpha: hlo.maximum(x, y))
    x, y = torch.randn(2, 9)
    assert_converts(lambda x, y: x + y, (x, y), expected=torch.maximum(x, y))


def test_an_exact_overload_beats_a_bare_name():
    exact = strop.converter("demo::f.Tensor")(lambda x: x)
    default = strop.converter("demo::f(Tensor self) -> Tensor")(lambda x: x)
    bare = strop.converter("demo::f")(lambda x: x)
    found = [registry.find("demo::f", overload).function for overload in ("Tensor", "", "Scalar")]
    assert found == [exact, default, bare]


def test_each_opset_gets_the_newest_converter_that_fits():
    new = strop.converter("demo::F", since=13)(lambda x: x)
    old = strop.converter("demo::F", since=6)(lambda x: x)
    assert registry.find("demo::F", opset=5) is None
    assert [registry.find("demo::F", opset=n).function for n in (6, 12, 20)] == [old, old, new]


def test_a_second_converter_needs_override():
    first = strop.converter("aten::relu")(lambda x: x)
    with pytest.raises(strop.StropError, match="override=True"):
        strop.converter("demo::g", "aten::relu")(lambda x: x)
    assert registry.find("aten::relu").function is first and registry.find("demo::g") is None
    second = strop.converter("aten::relu", override=True)(lambda x: x)
    assert registry.find("aten::relu").function is second


@pytest.mark.parametrize("key", ["relu", "aten::", "aten::relu now", len])
def test_a_malformed_key_is_an_error(key):
    with pytest.raises(strop.StropError, match="not an operator's key"):
        strop.converter(key)


def test_node_schema_str_gives_a_key():
    (node,) = torch.jit.trace(lambda x: x.relu(), torch.ones(1)).graph.nodes()
    assert strop.node_schema_str(node) == "aten::relu(Tensor self) -> Tensor"
    keys = [strop.node_schema_str(node) for node in custom_model().graph.node]
    assert keys == ["onnx::Sigmoid", "com.example::ScaledPow", "onnx::Add"]


def test_a_backward_cannot_come_after_the_registration(own_registry):
    with pytest.raises(strop.StropError, match=r"put @hlo\.custom_vjp below @strop\.converter"):

        @hlo.custom_vjp(lambda gradient, x: gradient)
        @strop.converter("demo::rounded")
        def rounded(x):
            return hlo.round_even(x)
