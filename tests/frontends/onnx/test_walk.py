"""Subgraphs, as a converter gets them."""

import numpy as np
import pytest

import strop
from strop.testing import assert_converts
from tests.onnx_models import parse, randn

X, W = randn(2, 9), randn(9, 9)


@pytest.fixture(autouse=True)
def _twice(own_registry):
    @strop.converter("onnx::Twice")
    def twice(x, *, body, unused=None):
        return body(*body(x))


def test_each_call_has_its_own_values_but_shares_the_weights():
    model = parse(
        """(float[2, 9] x) => (y) {
            y = Twice<body = g (a) => (c) { b = MatMul(a, w)  c = Add(b, later) }>(x)
            later = Neg(x)
        }""",
        w=W,
    )
    fast = assert_converts(model, X, expected=(X @ W - X) @ W - X)
    assert len(fast._latest()[-1].module.weights) == 1


def test_a_subgraphs_names_hide_outer_ones_and_do_not_leak():
    model = parse(
        """(float[2, 9] x) => (y) {
            a = Twice<body = g (x) => (b) { b = Add(x, x) }>(x)
            b = Neg(x)
            y = Add(a, b)
        }"""
    )
    assert_converts(model, X, expected=3 * X)


@pytest.mark.parametrize(
    ("body", "refused"),
    [
        ("y = Twice<body = g (a) => (b) { b = One(a) }>(x)", ["One"]),
        ("u = One(x)  y = Twice<body = g (a) => (b) { b = Add(a, u) }>(x)", ["One"]),
        ("u = One(x)  y = Twice<body = g (a) => (b) { b = Two(a) }>(u)", ["One", "Two"]),
        ("y = One<body = g (a) => (b) { b = Two(a) }>(x)", ["One", "Two"]),
        (
            "y = Twice<body = g (a) => (b) { b = One(a) }, unused = h () => (c) { c = Two(x) }>(x)",
            ["One", "Two"],
        ),
    ],
)
def test_only_what_is_missing_is_refused_and_only_once(body, refused):
    with pytest.raises(strop.UnsupportedError) as caught:
        strop.compile(parse(f"(float[2] x) => (y) {{ {body} }}"))
    assert [(r.schema, r.count) for r in caught.value.refusals] == [
        (f"onnx::{name}", 1) for name in refused
    ]


def test_operands_that_do_not_fit_inside_are_a_wrong_call():
    model = parse("(float[] x) => (y) { y = Twice<body = g (a) => (b) { b = Add(a, w) }>(x) }", w=W)
    with pytest.raises(strop.InputError, match="do not broadcast, at Add 'b'"):
        strop.compile(model)(X)


def test_a_subgraph_with_the_wrong_number_of_inputs():
    model = parse("(float[2] x) => (y) { y = Twice<body = g () => (b) { b = Neg(x) }>(x) }")
    with pytest.raises(strop.ModelError, match="takes 0 inputs, but must take 1, at Twice 'y'"):
        strop.compile(model)


def test_float16_is_not_rounded_between_arithmetic_operators():
    model = parse("(float16[2] x) => (y) { square = Mul(x, x)  y = Sqrt(square) }")
    x = np.float16([300, 1e-4])  # the squares overflow and underflow
    np.testing.assert_array_equal(strop.compile(model)(x), x, strict=True)


def test_a_missing_input_outside_onnxs_domain_is_named():
    model = parse("(float[2, 8] x) => (y) { y = com.microsoft.SkipLayerNormalization(x, x) }")
    model.opset_import.add(domain="com.microsoft", version=1)
    with pytest.raises(strop.ModelError, match="is missing"):
        strop.compile(model)
