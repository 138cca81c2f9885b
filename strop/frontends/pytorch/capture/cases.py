"""The graphs that were traced of a model, each with the calls that it is valid for."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils._pytree import tree_unflatten

from strop.errors import UnsupportedError
from strop.support.pytree import unflatten

from ..ir.graph import Attribute, Graph
from ..ir.shape_guards import ShapeGuards
from .exported import ProgramCapture
from .modules import ModuleCapture, ambience
from .trace.speculation import DEPENDS


@dataclass(frozen=True)
class FlatInput:
    """One of a graph's flat inputs."""

    position: int
    example: Any  # a tensor with its type and rank, or 0 for an integer, or the constant it must be
    strides: bool | tuple[int, ...] = False  # those that it must have; True for contiguous


@dataclass(frozen=True)
class Case:
    graph: Graph
    arguments: Mapping[str, Any]  # nested leaves and constants
    guards: ShapeGuards
    state: Mapping[Attribute, Any] = field(default_factory=dict)  # as the arguments
    conditions: Sequence[str] = ()  # Python's expressions, with an argument as L['name']


def of(capture: ProgramCapture | ModuleCapture) -> tuple[Sequence[inspect.Parameter], list[Case]]:
    return _of_program(capture) if isinstance(capture, ProgramCapture) else _of_module(capture)


def _of_program(capture: ProgramCapture) -> tuple[Sequence[inspect.Parameter], list[Case]]:
    examples = (0 if isinstance(x, torch.SymInt) else x for x in capture._examples)
    leaves = [FlatInput(n, example) for n, example in enumerate(examples)]
    positional, keywords = tree_unflatten(leaves, capture._spec)
    named = {**dict(zip(capture._names, positional, strict=True)), **keywords}
    parameters = [inspect.Parameter(n, inspect.Parameter.POSITIONAL_OR_KEYWORD) for n in named]
    return parameters, [Case(capture.graph, named, capture._guards, {}, capture.conditions)]


def _of_module(capture: ModuleCapture) -> tuple[Sequence[inspect.Parameter], list[Case]]:
    cases, setup = [], capture.setup()
    by_kind: Any = setup.choices.copy()
    for (spec, settings, *types), choices in by_kind.items():
        # A saved model runs as under `no_grad`, so the graphs that were traced so come first.
        for choice in (
            sorted(choices, key=lambda c: c.has_gradients) if settings == ambience() else ()
        ):
            if choice.guards is None or not choice.graph.body.outputs:
                raise UnsupportedError("the model cannot be saved, as it cannot be traced")
            if choice.graph.speculates:
                raise UnsupportedError(f"the model cannot be saved, as {DEPENDS}")
            if choice.graph.commit:
                raise UnsupportedError(
                    "the model cannot be saved, as it changes an object among its arguments"
                )
            strides = iter(choice.strides or ())
            leaves = (
                FlatInput(n, 0)
                if kind is int
                else FlatInput(n, torch.empty([0] * kind[1], dtype=kind[0]), next(strides, False))
                for n, kind in enumerate(types)
            )
            named, values = unflatten(spec, [*leaves])
            named = {name.replace(" ", "_"): value for name, value in named.items()}
            state = dict[Attribute, Any](zip(setup.state, values, strict=True))
            cases.append(Case(choice.graph, named, choice.guards, state))
    return list(capture._signature.parameters.values()), cases
