import json
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, note, seed, settings

from conformance.outcomes import Status
from fuzzing.graphs.checking import FAULTS, check, judge
from fuzzing.graphs.graph import Graph, Rounding, Step
from fuzzing.graphs.pytorch import PyTorch
from fuzzing.graphs.recipes import TARGETS, Recipe, recipes
from fuzzing.graphs.reference import Reference, difference
from strop import converter

PLAIN = Recipe("trace", "avx2", "float32", [33], False, "normal", [], 0)
X = np.linspace(1, 2, 33, dtype=np.float32)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("forms", [["trace", "script"], ["onnx"]], ids=["torch", "onnx"])
def test_random_graphs_agree_with_their_frameworks(forms, target):
    statuses = Counter()

    @seed(f"{forms}{target}")
    @settings(
        max_examples=10,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(recipes(forms, [target]))
    def agrees(recipe):
        note(f"python -m fuzzing.graphs --replay '{json.dumps(recipe)}'")
        outcome = check(recipe)
        assert outcome.status not in FAULTS, outcome.detail
        statuses[outcome.status] += 1

    agrees()
    assert statuses[Status.PASS] >= 5


def graph_of(*codes):
    steps = [Step((f"v{n}",), code, Rounding.RELATIVE) for n, code in enumerate(codes, 1)]
    return Graph([{"x0": X}], {}, steps, steps[-1].results)


def verdict(graph, change):
    framework, (call,) = PyTorch("trace"), graph.calls
    expected = Reference(framework).answer(graph, call)
    return difference(framework, graph, call, [change(expected[0]), X], expected)


def test_rounding_is_excused_and_little_more():
    graph = graph_of("x0.exp()")
    assert not verdict(graph, lambda y: np.nextafter(y, np.inf))
    assert "33 of 33 elements" in verdict(graph, lambda y: y * 1.00002)


def test_data_that_is_only_moved_must_be_equal():
    graph = Graph([{"x0": X}], {}, [Step(("v1",), "x0.flip(0)")], ["v1"])
    assert "33 of 33 elements" in verdict(graph, lambda y: np.nextafter(y, np.inf))
    assert "is float64[33], not float32[33]" in verdict(graph, lambda y: y.astype(float))


def test_only_the_elements_next_to_a_threshold_are_excused():
    assert "31 of 33 elements" in verdict(graph_of("x0 > 1.5", "v1 ^ (x0 > 1.25)"), np.invert)


def test_a_wrong_converter_is_found_and_its_graph_shrunk(own_registry):
    recipe = PLAIN._replace(operators=["unary", "positions", "cut"])
    assert check(recipe).status == Status.PASS
    converter("aten::add.Tensor")(lambda x, y, *, alpha=1: x - y)
    outcome = check(recipe)
    assert outcome.status == Status.DIFFERENT
    assert [
        line
        for line in outcome.detail.splitlines()
        if line.startswith("v") and " = " in line and "+" not in line
    ] == []


def test_a_graph_outside_its_domain_is_not_counted():
    graph = Graph([{"x0": X}], {}, [Step(("v1",), "-x0", domain=lambda x: False)], ["v1"])
    assert judge(PLAIN, graph).status == Status.UNREPEATABLE


@pytest.mark.slow
def test_the_command_counts_the_graphs_that_agree():
    command = [sys.executable, "-m", "fuzzing.graphs", "--count", "300"]
    table = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert table.splitlines()[-1].split()[:2] == ["all", "300"]
