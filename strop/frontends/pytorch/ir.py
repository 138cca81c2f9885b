"""A PyTorch graph as plain Python values. Each value has a number.

Constants are spelled as in TorchScript: an element type, a layout and a memory format are integers,
and a device is text.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from strop.converters.registry import Node

from ..axes import Axes
from ..source import Parameter
from .traits import Traits, traits_of


@dataclass(frozen=True, eq=False)
class Weight:
    name: str
    array: np.ndarray


@dataclass(frozen=True, eq=False)
class Opaque:
    """A value that only PyTorch can work with."""

    value: Any
    reason: str


@dataclass(frozen=True, eq=False)
class Attribute:
    """State of a module. It is the first input of a `prim::GetAttr` or a `prim::SetAttr`."""

    owner: Any
    name: str

    def get(self) -> Any:
        return getattr(self.owner, self.name)

    def set(self, value: Any) -> None:
        setattr(self.owner, self.name, value)


@dataclass(frozen=True, eq=False)
class Operation:
    node: Node
    kind: str  # "aten::add"
    overload: str  # "Tensor", or "" for the default one
    schema: Any  # a torch.FunctionSchema, or None
    inputs: tuple[int, ...]  # one for each argument of the schema
    outputs: tuple[int, ...]
    blocks: tuple[Block, ...] = ()
    function: Callable[..., Any] | None = None  # what it does, if that is plain Python
    is_detached: bool = False  # it runs under `torch.no_grad()`
    number_type: str = ""  # "int" or "float", where it has no schema and a trace has shown that

    @cached_property
    def traits(self) -> Traits:
        return Traits() if self.schema is None else traits_of(self.schema)

    def walk(self) -> Iterator[Operation]:
        yield self
        for block in self.blocks:
            yield from block.walk()

    @cached_property
    def reads(self) -> tuple[int, ...]:
        """Its inputs, and the outer values that its blocks use."""
        return (*self.inputs, *(number for block in self.blocks for number in block.reads))


@dataclass(frozen=True, eq=False)
class Block:
    inputs: tuple[int, ...]
    operations: tuple[Operation, ...]
    outputs: tuple[int, ...]

    def walk(self) -> Iterator[Operation]:
        for operation in self.operations:
            yield from operation.walk()

    @cached_property
    def reads(self) -> tuple[int, ...]:
        """The outer values that it uses."""
        own = {*self.inputs, *(n for operation in self.operations for n in operation.outputs)}
        used = [*(n for operation in self.operations for n in operation.reads), *self.outputs]
        return tuple(number for number in dict.fromkeys(used) if number not in own)


@dataclass(frozen=True, eq=False)
class Graph:
    body: Block
    known: Mapping[int, Any]  # constants, which may hold a `Weight` or an `Opaque`, and attributes
    parameters: Sequence[Parameter]  # one for each of the body's inputs
    # Checks the arguments, symbolic or real, and converts them as a call would.
    accept: Callable[[Sequence[Any]], Sequence[Any]] = list
    pack: Callable[[Sequence[Any]], Any] = list  # from the body's outputs to what a call returns
    axes: Sequence[Axes] = ()  # what the `dynamic` option says of the parameters
    is_whole_model: bool = False  # so that the capture's original can stand in for it

    @cached_property
    def state(self) -> list[Attribute]:
        used = (self.known[number] for number in self.body.reads)
        return [value for value in used if isinstance(value, Attribute)]
