"""The compiler's work grows with a graph's length, and its code does not."""

import cProfile
import pstats

import numpy as np
import onnxruntime
import pytest

import strop
from benchmarks.compiling import GRAPHS, cost, model
from tests.building import assert_close, randn


def _functions(kind, count):
    listing = strop.compile(model(kind, count)).ir("schedule")
    return len({line for line in listing.splitlines() if line.strip().startswith("kernel ")})


@pytest.mark.parametrize("kind", ["fan", "slices", "widths", "inputs", "branches"])
def test_more_nodes_need_no_more_functions(kind):
    assert _functions(kind, 120) == _functions(kind, 150)


@pytest.mark.parametrize("kind", GRAPHS)
def test_the_graphs_are_compiled_rightly(kind):
    source = model(kind, 80)
    feeds = {x.name: randn(3, 16, seed=n) for n, x in enumerate(source.graph.input)}
    (expected,) = onnxruntime.InferenceSession(source.SerializeToString()).run(None, feeds)
    assert_close(np.asarray(strop.compile(source)(*feeds.values())), expected)


@pytest.mark.slow
@pytest.mark.parametrize("kind", GRAPHS)
def test_the_number_of_calls_is_linear(kind):
    def calls(count):
        source = model(kind, count)
        with cProfile.Profile() as profile:
            strop.compile(source)
        return pstats.Stats(profile).total_calls

    calls(10)  # it imports the compiler
    assert calls(3000) < 6.6 * calls(500)


@pytest.mark.slow
@pytest.mark.parametrize("kind", GRAPHS)
def test_ten_thousand_nodes_take_under_forty_seconds(kind):
    few, many = cost(kind, 1000), cost(kind, 10_000)
    assert many.cpu_seconds < 40 and many.megabytes < 12 * few.megabytes
