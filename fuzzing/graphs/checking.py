"""Build a recipe's graph, compile it, and compare the two."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from hashlib import sha256
from typing import Any
from unittest.mock import patch

import numpy as np

import strop
from conformance.outcomes import Outcome, Status, classify
from fuzzing.guards import guarded
from fuzzing.spirv import validated
from strop.lowering import target
from strop.lowering.cpu import schedule
from strop.lowering.passes.packed_operands import PackedType
from strop.testing import emulate

from .data import Filling
from .draft import Dim, Draft, most
from .gradients import GRADIENT, compare_gradients
from .graph import Graph, operands
from .onnx import Onnx
from .operators import OPERATORS
from .pytorch import PyTorch
from .recipes import ON_DRIVERS, Recipe
from .reference import Framework, Model, Reference, Undefined, difference
from .schedules import unusual_schedules

FAULTS = (Status.DIFFERENT, Status.ERROR)
_EMULATED = {"sm_90a": "cuda", "gfx942": "rocm"}


def check(recipe: Recipe) -> Outcome:
    """A pass comes with the graph's digest, and a fault with a smaller graph that shows it."""
    with warnings.catch_warnings(action="ignore"):
        graph = build(recipe)
        outcome = judge(recipe, graph)
        if outcome.status in FAULTS:
            graph, outcome = _shrunk(recipe, graph, outcome)
            return Outcome(outcome.status, f"{outcome.detail}\n{graph}")
    if outcome.status == Status.PASS:
        return Outcome(Status.PASS, sha256(str(graph).encode()).hexdigest())
    return outcome


def build(recipe: Recipe) -> Graph:
    limit = 30_000 if recipe.target in _EMULATED else 150_000
    calls = 3 if recipe.is_free else 2 if {"branch", "loop"} & {*recipe.operators} else 1
    form, filling = recipe.form, Filling(recipe.filling)
    if is_smooth := form == GRADIENT:
        form, filling = "trace", Filling.NORMAL
    g = Draft(_framework(recipe), form, filling, calls, limit, recipe.seed, only_float64=is_smooth)
    free = [n for n in range(len(recipe.shape)) if recipe.is_free and g.chance()] or [0]
    shape: list[Dim] = [
        g.free(n) if axis in free and recipe.is_free else n for axis, n in enumerate(recipe.shape)
    ]
    while most(*shape) > limit // 2:
        shape[g.rng.randrange(len(shape))] = g.size(8)
    if shape and most(*shape) and g.chance(0.15):  # enough for several tasks, and for stitching
        axis = g.one(0, g.rng.randrange(len(shape)))
        size = g.rng.randint(limit // 8, limit // 2) // most(*shape[:axis], *shape[axis + 1 :])
        shape[axis] = size if isinstance(shape[axis], int) else (g.size(size), size, size // 3)
    g.values.append(g.input(shape, g.known(recipe.dtype)))
    for name in recipe.operators:
        g.attempt(OPERATORS[name])
    return g.finish()


def judge(recipe: Recipe, graph: Graph) -> Outcome:
    def attempt() -> Outcome:
        try:
            return _compare(recipe, graph)
        except Undefined as error:
            return Outcome(Status.UNREPEATABLE, " ".join(str(error).split()))

    with validated(), ExitStack() as stack:
        if tiling := target.TILINGS.get(recipe.target):
            machine = replace(target.host(), tiling=tiling)
            stack.enter_context(patch.object(target, "host", lambda: machine))
            stack.enter_context(guarded(apart=recipe.seed % 3 == 0, seed=recipe.seed))
        if _precision(recipe):  # with its operands in pairs, whatever this CPU has
            kinds = schedule.supported_packed_types(machine.features) | {PackedType.BFLOAT16}
            stack.enter_context(patch.object(schedule, "supported_packed_types", lambda _: kinds))
        if recipe.seed % 2:
            stack.enter_context(unusual_schedules(recipe.seed))
        return classify(attempt)


def _framework(recipe: Recipe) -> Framework:
    return Onnx() if recipe.form == "onnx" else PyTorch(recipe.form.replace(GRADIENT, "trace"))


def _precision(recipe: Recipe) -> str | None:
    is_rounded = recipe.seed % 7 == 0 and recipe.filling != Filling.SPECIAL
    return (
        "bfloat16"
        if is_rounded and recipe.target in target.TILINGS and recipe.form != GRADIENT
        else None
    )


def _compare(recipe: Recipe, graph: Graph) -> Outcome:
    if not (graph.outputs and graph.calls[0]):
        raise Undefined("the graph is empty")
    framework = _framework(recipe)
    answers = [Reference(framework).answer(graph, call) for call in graph.calls]
    source = framework.source(graph)
    if recipe.form == GRADIENT:
        return compare_gradients(graph, source, _compiled(source, graph, recipe))
    model = framework.called(_compiled(source, graph, recipe))
    for number, (call, expected) in enumerate(zip(graph.calls, answers, strict=True)):
        compare = partial(difference, framework, graph, call, is_coarse=bool(_precision(recipe)))
        try:
            actual = model(call)
        except strop.InputError as error:
            arbiters = list(framework.arbiters(source))
            if arbiters and not any(True for _ in _answers(iter(arbiters), call)):
                raise Undefined(f"the framework rejects its own model too: {error}") from None
            raise
        if found := compare(actual, expected):
            for other in _answers(framework.arbiters(source), call):
                if _shapes(other) == _shapes(actual) and not compare(actual, other):
                    raise Undefined(f"the framework disagrees with itself: {found}")
            return Outcome(Status.DIFFERENT, f"in call {number}, {found}")
    return Outcome(Status.PASS)


def _answers(models: Iterator[Model], call: Any) -> Iterator[list[np.ndarray]]:
    for model in models:
        with suppress(Exception), np.errstate(all="ignore"):  # then it has no opinion
            yield model(call)


def _shapes(arrays: Sequence[np.ndarray]) -> list[tuple[int, ...]]:
    return [x.shape for x in arrays]


def _compiled(source: Any, graph: Graph, recipe: Recipe) -> Any:
    options: dict[str, Any] = {"fallback": False, "threads": [1, 1, 7, 2, 3][recipe.seed % 5]}
    if recipe.form != "onnx":
        options["dynamic"] = [
            {axis: size for axis, size in enumerate(graph.shape(name)) if isinstance(size, str)}
            for name in graph.calls[0]
        ]
    if recipe.target in _EMULATED:
        options |= {
            "target": _EMULATED[recipe.target],
            "arch": recipe.target,
            "precision": "float32",
        }
        return emulate(strop.compile(source, **options))
    options |= ON_DRIVERS.get(recipe.target, {"target": "cpu"})
    return strop.compile(source, precision=_precision(recipe) or "float32", **options)


def _shrunk(recipe: Recipe, graph: Graph, outcome: Outcome) -> tuple[Graph, Outcome]:
    for smaller in _smaller(_framework(recipe), graph):
        if (found := judge(recipe, smaller.pruned())).status == outcome.status:
            return _shrunk(recipe, smaller.pruned(), found)
    return graph, outcome


def _smaller(framework: Framework, graph: Graph) -> Iterator[Graph]:
    """Yield the graph without a step, whose results become inputs, or without an output."""
    values = [Reference(framework).values(graph, call) for call in graph.calls]
    for step in reversed(graph.steps):
        steps = [other for other in graph.steps if other is not step]
        read, made = set(operands(steps)), [x for other in steps for x in other.results]
        outputs = [x for x in made if x in graph.outputs or x not in read]
        calls = [
            {**call, **{name: framework.array(tensors[name]) for name in step.results}}
            for call, tensors in zip(graph.calls, values, strict=True)
        ]
        yield Graph(calls, graph.weights, steps, outputs)
    for output in graph.outputs:
        yield replace(graph, outputs=[name for name in graph.outputs if name != output])
