"""Alias analysis: which of a graph's values may share memory, and which operations change them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .graph import Block, Graph, Operation


class Aliases:
    """Values are in one group if they may share memory, or if one may hold the other."""

    def __init__(self, block: Block, known: Mapping[int, Any]) -> None:
        self._parent: dict[int, int] = {}
        for operation in block.walk():
            for first, *others in _linked(operation):
                for other in others:
                    self._parent[self.group(other)] = self.group(first)
        self.writers: dict[int, list[Operation]] = defaultdict(list)
        for operation in block.walk():
            for number in changed_by(operation, known):
                self.writers[self.group(number)].append(operation)

    def is_changed(self, number: int) -> bool:
        return self.group(number) in self.writers

    def group(self, number: int) -> int:
        while (parent := self._parent.get(number, number)) != number:
            self._parent[number] = number = self._parent.get(parent, parent)
        return number


def changes_inputs(graph: Graph) -> bool:
    return any(map(Aliases(graph.body, graph.known).is_changed, graph.body.inputs))


def changed_by(operation: Operation, known: Mapping[int, Any]) -> list[int]:
    """Return the values that it may change in place, with those that its schema hides."""
    numbers = [operation.inputs[n] for n in operation.traits.written]
    if places := operation.statistics:
        *running, flag = (operation.inputs[n] for n in places)
        numbers += [n for n in running if n not in known and known.get(flag, True)]
    return numbers


def _linked(operation: Operation) -> Iterator[Sequence[int]]:
    inputs, outputs, blocks = operation.inputs, operation.outputs, operation.blocks
    if operation.kind == "prim::If":
        yield from zip(outputs, *(block.outputs for block in blocks), strict=True)
    elif operation.kind == "prim::Loop":
        yield from zip(
            outputs, inputs[2:], blocks[0].inputs[1:], blocks[0].outputs[1:], strict=True
        )
    elif operation.is_arithmetic or not operation.may_share:
        return
    elif operation.schema is None:
        yield from [(*inputs, *outputs)] if inputs else []
    else:
        shared = [inputs[n] for n in operation.traits.aliased]
        yield *(shared or inputs[operation.kind == "aten::einsum" :][:1]), *outputs
