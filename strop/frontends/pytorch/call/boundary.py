"""A call's symbolic values on their way into a graph and out of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from strop import mhlo_builder as hlo
from strop.converters.aten.numbers import Number, as_tensor, number
from strop.errors import UnsupportedError
from strop.support.tensors import to_tensor

from ..interpret.functionalize.memory import Contiguous, Memory, Reference, Storage
from ..interpret.loop_lists import without_runs
from ..ir.graph import Opaque
from ..ir.nested import CONTAINER, found, items_of, maker, mapped
from .structure import Leaf, Unusable


class Given:
    """The symbolic values of a call, and what the model has done to them."""

    def __init__(self, inputs: Sequence[hlo.Tensor], memory: Memory) -> None:
        self._inputs, self._memory = enumerate(inputs), memory
        self._tensors: dict[int, tuple[hlo.Tensor, Reference]] = {}
        self._contents: dict[int, Any] = {}
        self._arguments: Sequence[Any] = ()

    def value_of(self, part: Leaf | Unusable) -> Any:
        if isinstance(part, Unusable):
            return Opaque(*part)
        position, x = next(self._inputs)
        if part is Leaf.NUMBER:
            return number(x)
        self._tensors[position] = x, Reference(Storage(x), Contiguous.IF_INPUTS_ARE)
        return self._tensors[position][1]

    def watch(self, arguments: Sequence[Any], state: Sequence[Any]) -> None:
        self._memory.track((*arguments, *state))
        self._arguments = arguments
        self._contents = {
            id(x): self._memory.box(x).content for x in _containers([*arguments, *state])
        }

    def has_changed(self, value: Any) -> bool:
        """Return whether a list or a dict in the value has other items now."""
        return any(
            id(x) not in self._contents
            or [*map(id, _flat(self._contents[id(x)]))]
            != [*map(id, _flat(self._memory.box(x).content))]
            for x in _containers([value])
        )

    def writes(self, results: Results) -> dict[int, Output]:
        """Return the new value of each tensor that was changed, by its position."""
        if self.has_changed(tuple(self._arguments)):
            raise UnsupportedError("the model changes a list or a dict among its inputs")
        if any(reference.parent for _, reference in self._tensors.values()):
            raise UnsupportedError("the model changes the shape of an input")
        return {n: results.of(now) for n, (x, now) in self._tensors.items() if now.read() is not x}


def _containers(values: Any) -> Iterator[Any]:
    for value in values:
        if isinstance(value, list | dict):
            yield value
        if isinstance(value, CONTAINER):
            yield from _containers(items_of(value))


def _flat(items: tuple[Any, ...]) -> list[Any]:
    return [x for item in items for x in (_flat(item) if isinstance(item, tuple) else [item])]


@dataclass(frozen=True)
class Output:
    """Stands for one of the program's results."""

    position: int
    is_tensor: bool

    def pick(self, arrays: Sequence[Any]) -> Any:
        result = arrays[self.position]
        if type(result) is np.ndarray and self.is_tensor:
            return to_tensor(result)
        if isinstance(result, hlo.Tensor):  # the model is a part of a composed one
            return result if self.is_tensor else hlo.value(result)
        if isinstance(result, torch.Tensor):  # autograd follows it
            return result if self.is_tensor else result.item()
        return to_tensor(result) if self.is_tensor else np.asarray(result).item()


class Results:
    def __init__(self) -> None:
        self.tensors: list[hlo.Tensor] = []

    def of(self, value: Any) -> Any:
        """Return the value with an `Output` for all in it that the program computes."""
        for opaque in found(value, Opaque):
            raise UnsupportedError(opaque.reason)
        return mapped(without_runs(value), Reference | Number | hlo.Size, self._add)

    def _add(self, value: Any) -> Output:
        is_tensor = isinstance(value, Reference)
        self.tensors.append(value.read() if is_tensor else as_tensor(value))
        return Output(len(self.tensors) - 1, is_tensor)


def picker(template: Any) -> Callable[[Sequence[Any]], Any]:
    """Return a function that fills a copy of the template with a program's results."""
    if isinstance(template, Output):
        return template.pick
    if isinstance(template, list | tuple):
        make, parts = maker(template), [*map(picker, template)]
        return lambda arrays: make([part(arrays) for part in parts])
    return lambda arrays: mapped(template, Output, lambda output: output.pick(arrays))
