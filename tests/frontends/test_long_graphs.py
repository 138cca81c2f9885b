"""A frontend's work grows with a graph's length, and its stack does not."""

import cProfile
import pstats
import sys
from inspect import stack

import pytest
import torch

from strop.frontends.pytorch.capture import result_views
from strop.testing import assert_converts
from tests.converters.aten.checks import scripted
from tests.frontends import long_graphs
from tests.frontends.long_graphs import X, convert, graph, program, script

CASES = [
    *((script, name) for name in long_graphs.SCRIPTS),
    *((graph, name) for name in long_graphs.GRAPHS),
    *(pytest.param(program, name, marks=pytest.mark.slow) for name in long_graphs.EXPORTS),
]


def calls(model):
    with cProfile.Profile() as profile:
        convert(model)
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize(("make", "name"), CASES)
def test_the_number_of_calls_is_linear(make, name):
    convert(make(name, 2))  # it fills caches
    short, middle, long = (calls(make(name, n)) for n in (10, 26, 42))
    assert long - middle < 1.03 * (middle - short)


@pytest.mark.parametrize("name", ["views", "written views", "written reshapes", "parts"])
def test_long_chains_of_views_are_right(name):
    assert_converts(script(name, 21), (X,))


def test_a_chain_of_views_needs_no_stack():
    model, before = script("views", 200), sys.getrecursionlimit()
    convert(script("views", 1))
    sys.setrecursionlimit(len(stack(0)) + 100)
    try:
        assert len(convert(model).results) == 2
    finally:
        sys.setrecursionlimit(before)


def test_a_long_chain_of_slices_is_written_through():
    body = "y = z = x + 1\n" + "z = z[1:].t().mul_(2)\n" * 7 + "return y, z"
    assert_converts(scripted(body), (torch.randn(6, 7),))


def test_dynamos_result_may_be_an_input_that_was_changed_often():
    graph = torch.fx.Graph()
    node = graph.placeholder("x")
    for _ in range(2000):
        node.meta["val"] = X
        node = graph.call_function(torch.ops.aten.neg_.default, (node,))
    node.meta["val"] = X
    graph.output((node,))
    assert result_views.split_off(graph)([X], [])[0] is X


def test_nested_loops_are_not_traced_again_and_again():
    def nested(depth):
        lines = [f"{'  ' * n}for _{n} in range(17):" for n in range(depth)]
        return scripted("\n".join([*lines, "  " * depth + "x = x.sin()", "return x"]))

    assert calls(nested(8)) < 8 * calls(nested(4))
