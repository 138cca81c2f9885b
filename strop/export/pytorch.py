"""Describe a model from PyTorch. What its frontend checks in Python becomes forms and demands."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import torch

from strop.errors import UnsupportedError
from strop.frontends.pytorch.call import inputs, structure, trees
from strop.frontends.pytorch.call.boundary import Output
from strop.frontends.pytorch.call.effects import Effects
from strop.frontends.pytorch.call.source import Packing
from strop.frontends.pytorch.capture import cases
from strop.frontends.pytorch.capture.exported import ProgramCapture
from strop.frontends.pytorch.capture.modules import ModuleCapture
from strop.frontends.pytorch.capture.torchscript import ScriptCapture
from strop.frontends.pytorch.ir.graph import Attribute, Graph
from strop.frontends.pytorch.ir.nested import found, mapped
from strop.frontends.pytorch.ir.shape_guards import Guards
from strop.jit.variants import Variant
from strop.models.pytorch import TorchFunction
from strop.runtime.forms import Form, Leaf, Record, form_of
from strop.runtime.report import Fallback
from strop.runtime.value_guards import ValueGuard
from strop.support.tensors import sharing, to_array

from .signature import Description

_BY_NAME = torch.device | torch.dtype


def of_torch(model: TorchFunction) -> Description:
    parts, described = model._for_inference(), _Description()
    capture, present = parts.capture, parts.present()
    segments = {graph: each for graph, each in parts.segments.copy().items() if graph in present}
    if splits := [segment.split for segment in segments.values() if segment.split]:
        leaves = (leaf for split in splits for leaf in split.leaves())
        schemas = dict.fromkeys(leaf.schema for leaf in leaves if isinstance(leaf, Fallback))
        raise _refusal(f"it has fallbacks, which PyTorch runs ({', '.join(schemas)})")
    parameters: Sequence[inspect.Parameter]
    graphs: Sequence[tuple[Graph, cases.Case | None]]
    if isinstance(capture, ScriptCapture):
        parameters, graphs = [*capture._signature.parameters.values()], [(present[0], None)]
    elif isinstance(capture, ProgramCapture | ModuleCapture):
        parameters, exported = cases.of(capture)
        graphs = [(case.graph, case) for case in exported]
    else:
        raise UnsupportedError("a graph from torch.compile cannot be saved")
    described.declare(parameters)
    for graph, case in graphs:
        for variant in segments[graph].variants.current() if graph in segments else ():
            described.add_variant(variant, graph, case, isinstance(capture, ProgramCapture))
    return described


def effects_of(variant: Variant) -> Effects:
    return variant.changes if isinstance(variant.changes, Effects) else Effects({}, {}, False)


def template_of(variant: Variant) -> Sequence[Any]:
    assert isinstance(variant.pack, Packing)
    return variant.pack.template


def _refusal(reason: str) -> UnsupportedError:
    return UnsupportedError(f"the model can be saved only with to_torchscript(), as {reason}")


class _Description(Description):
    def __init__(self) -> None:
        super().__init__()
        self._keys: dict[Attribute, str] = {}

    def add_variant(
        self, variant: Variant, graph: Graph, case: cases.Case | None, is_program: bool
    ) -> None:
        parts: Any = variant.structure
        positions, effects = count(), effects_of(variant)
        values = [structure.filled(part, partial(_leaf, positions)) for part in parts]
        state = dict(zip(graph.state, values[len(graph.parameters) :], strict=True))
        arguments = {p.name: value for p, value in zip(graph.parameters, values, strict=False)}
        contiguous, limits = effects.needs_contiguous, []
        if case is not None:
            given: list[cases.Leaf] = []

            def substituted(leaf: cases.Leaf) -> Any:
                given.append(leaf)
                return values[leaf.position]

            # An exported program finds a dict's items by key, whatever their order.
            arguments = _rebuilt(case.arguments, substituted, Record if is_program else dict)
            fixed = [(values[x.position], x.example) for x in given if type(x.example) is float]
            variant, limits = _demanding(variant, fixed), list(_limits(case, given, state))
            if any(isinstance(leaf.strides, tuple) for leaf in given):
                raise _refusal("it depends on the strides of an input that is not contiguous")
            contiguous = contiguous or any(leaf.strides for leaf in given)
        if effects.writes and sharing(found([a.get() for a in graph.state], torch.Tensor)):
            raise UnsupportedError("the model cannot be saved, as its state shares memory")
        try:
            result = graph.pack(_outputs(template_of(variant)))
        except TypeError as error:
            raise UnsupportedError(f"a saved model cannot give this result: {error}") from None
        self.add(
            variant,
            {name: _form(value) for name, value in arguments.items()},
            _form(result),
            {self._key(a): _form(value) for a, value in state.items()},
            {self._key(a): _form(_outputs(value)) for a, value in effects.assignments.items()},
            {n: output.position for n, output in effects.writes.items()},
            contiguous,
            limits,
        )

    def _key(self, attribute: Attribute) -> str:
        """Name an attribute, and keep its present value."""
        if attribute not in self._keys:
            names = (f"self.{attribute.name}" + f"_{n}" * (n > 1) for n in count(1))
            key = self._keys[attribute] = next(name for name in names if name not in self.state)
            self.state[key] = _form(mapped(attribute.get(), torch.Tensor, self._kept))
        return self._keys[attribute]

    def _kept(self, x: torch.Tensor) -> Leaf:
        self.arrays.append(to_array(x).copy())
        return Leaf(len(self.arrays) - 1)


def _leaf(positions: Iterator[int], part: structure.Leaf | structure.Unusable) -> Leaf:
    if isinstance(part, structure.Unusable):
        raise UnsupportedError(f"the model cannot be saved, as {part.reason}")
    return Leaf(next(positions), part is structure.Leaf.TENSOR)


def _fields(value: Any) -> Mapping[str, Any] | None:
    return vars(value) if trees.is_record(value) and not callable(value) else None


def _form(value: Any) -> Form:
    return form_of(value, lambda x: str(x) if isinstance(x, _BY_NAME) else _fields(x))


def _outputs(template: Any) -> Any:
    return mapped(template, Output, lambda output: Leaf(output.position, output.is_tensor))


def _rebuilt(value: Any, substitute: Any, kind: type) -> Any:
    """Return a copy with other leaves, with dicts of the `kind` and with objects as records."""
    if isinstance(value, cases.Leaf):
        return substitute(value)
    if isinstance(value, list | tuple):
        items = [_rebuilt(x, substitute, kind) for x in value]
        return items if isinstance(value, list) else tuple(items)
    if (fields := value if isinstance(value, Mapping) else _fields(value)) is None:
        return value
    make = kind if fields is value else Record
    return make({key: _rebuilt(x, substitute, kind) for key, x in fields.items()})


def _limits(
    case: cases.Case, given: Sequence[cases.Leaf], state: dict[Attribute, Any]
) -> Iterator[list[Any]]:
    """Yield what the trace assumed of the state's sizes and integers. No program checks those."""
    positions = count(len(inputs.sizes([leaf.example for leaf in given])))
    for attribute, value in case.state.items():
        exported, own = found(value, cases.Leaf), found(state.setdefault(attribute, value), Leaf)
        if len(own) != len(exported):
            raise _refusal(f"its calls depend on what {attribute.name!r} holds")
        for leaf, ours in zip(exported, own, strict=True):
            for axis in range(leaf.example.ndim) if ours.is_tensor else [None]:
                if (bounds := _bounds(case.guards, next(positions))) is None:
                    raise _refusal(f"its calls depend on the size of {attribute.name!r}")
                yield [ours.position, axis, *bounds]


def _bounds(guards: Guards, position: int) -> tuple[int, int] | None:
    """Return the least and the most that a size may be, if the guards say no more of it."""
    size, *others = *guards.expected[position:], *guards.expected[:position]
    if size.is_Integer:
        return int(size), int(size)
    if not size.is_Symbol or any(size in other.free_symbols for other in others):
        return None
    least, most = -(2**63), 2**63 - 1
    for condition in (c for c in guards.conditions if size in c.free_symbols):
        if getattr(condition, "rel_op", None) not in (">", ">=", "<", "<="):
            return None
        gap = condition.gts - condition.lts - int("=" not in condition.rel_op)  # at least 0
        slope = gap.coeff(size)
        if not (slope and slope.is_Integer and (offset := gap - slope * size).is_Integer):
            return None
        if slope > 0:
            least = max(least, -(int(offset) // int(slope)))
        else:
            most = min(most, int(offset) // -int(slope))
    return least, most


def _demanding(variant: Variant, fixed: Sequence[tuple[Any, Any]]) -> Variant:
    """Return the variant for only these values of its numbers."""
    demands = {leaf.position: ValueGuard(np.array(value)) for leaf, value in fixed}
    return replace(variant, demands={**demands, **variant.demands}) if demands else variant
