"""What is beyond strop's limits is refused, with the limit."""

import pytest
import torch
from torch import randn

import strop
from strop.support import limits
from strop.testing import assert_converts
from tests.converters.aten.checks import exported, scripted
from tests.frontends.long_graphs import X, program, script
from tests.onnx_models import parse


def assert_refused(model, inputs, reason):
    with pytest.raises(strop.UnsupportedError, match=reason):
        strop.compile(model, inputs, fallback=False)


def nested(header, depth, innermost):
    lines = [" " * n + header.format(n=n) for n in range(depth)]
    return scripted("\n".join([*lines, " " * depth + innermost, "return x"]))


def wrapped(value, depth):
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize("make", [script, program])
def test_too_many_nodes(make, monkeypatch):
    monkeypatch.setattr(limits, "NODES", 10)
    assert_refused(make("chain", 6), (X,), "nodes is over strop's limit of 10")


def test_blocks_nest_up_to_the_limit():
    test = "if bool(x.sum() > -{n}):"
    assert_converts(nested(test, limits.NESTING, "x = -x"), (X,))
    assert_refused(nested(test, limits.NESTING + 1, "x = -x"), (X,), "33 deep")


def test_short_loops_that_multiply_are_generated(monkeypatch):
    monkeypatch.setattr(limits, "NODES", 100)
    assert_converts(nested("for _{n} in range(4):", 6, "x = x + 1"), (X,))


def test_a_loop_that_would_unroll_too_far():
    body = "sizes = [0]\nfor i in range({}):\n  sizes.append(i)\n{}return x + len(sizes)"
    assert_refused(scripted(body.format(10**9, "")), (X,), "more than 10000 times")
    assert_refused(scripted(body.format(9000, "  x = x + 1\n" * 30)), (X,), "unrolls to")


def test_an_onnx_loop_that_would_unroll_too_far(monkeypatch):
    model = parse(
        """(float[1] x) => (y) {
            y = Loop<body = g (i, c, a) => (c, b) { b = Unsqueeze(a, zero) }>(n, , x)
        }""",
        n=20,
        zero=[0],
    )
    monkeypatch.setattr(limits, "NODES", 10)
    with pytest.raises(strop.UnsupportedError, match="unrolls to"):
        strop.compile(model)


@pytest.mark.filterwarnings("ignore:PyTorch will run")
@pytest.mark.parametrize("fallback", [False, True])
@pytest.mark.parametrize("is_endless", [False, True])
def test_an_argument_that_is_nested_too_deep(fallback, is_endless):
    value = wrapped(X, 5000)
    if is_endless:
        (value := [X]).append(value)
    f = scripted("x + 1", "x, y: Any")
    with pytest.raises(strop.UnsupportedError, match="contains itself, or is nested deeper"):
        strop.compile(f, (X, value), fallback=fallback)
    with pytest.raises(strop.InputError, match="exported as"):
        strop.compile(exported(lambda x, y: x + 1, X, None))(X, value)
    if fallback:
        assert strop.compile(lambda x, y: x + 1, (X, value))(X, value).equal(X + 1)
    else:
        assert_refused(lambda x, y: x + 1, (X, value), "contains itself, or is nested deeper")


def test_containers_nest_up_to_the_limit():
    deep = wrapped(X, limits.NESTING)
    assert strop.compile(scripted("-x", "x, y: Any"), fallback=False)(X, deep).equal(-X)
    assert strop.compile(lambda x, y: -x, fallback=False)(X, deep).equal(-X)


def test_a_result_that_is_nested_too_deep():
    assert_refused(lambda x: wrapped(x, 5000), (X,), "nested deeper")


@pytest.mark.parametrize("rank", [33, 65])
@pytest.mark.parametrize("f", [scripted("-x"), torch.neg], ids=["scripted", "exported"])
def test_an_input_of_too_high_a_rank(f, rank):
    with pytest.raises(strop.UnsupportedError, match=f"rank {rank}"):
        strop.compile(f, fallback=False)(torch.zeros([1] * rank))


def test_too_many_graphs(monkeypatch):
    monkeypatch.setattr(limits, "VARIANTS", 1)
    fast = strop.compile(lambda x, name: x * len(name), (randn(2), "a"), fallback=False)
    with pytest.raises(strop.UnsupportedError, match=r"more than 1 graphs.* differ in 'name'"):
        fast(randn(2), "bc")
