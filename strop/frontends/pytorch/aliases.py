"""Which of a graph's values may share memory, and which operations change them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from . import schemas
from .ir import Block, Operation


class Aliases:
    """Values are in one group if they may share memory, or if one may hold the other."""

    def __init__(self, block: Block) -> None:
        self._parent: dict[int, int] = {}
        for operation in block.walk():
            for first, *others in _linked(operation):
                for other in others:
                    self._parent[self.group(other)] = self.group(first)
        self.writers: dict[int, list[Operation]] = defaultdict(list)
        for operation in block.walk():
            for position in schemas.written(operation):
                self.writers[self.group(operation.inputs[position])].append(operation)

    def group(self, number: int) -> int:
        while (parent := self._parent.get(number, number)) != number:
            self._parent[number] = number = self._parent.get(parent, parent)
        return number


def _linked(operation: Operation) -> Iterator[Sequence[int]]:
    inputs, outputs, blocks = operation.inputs, operation.outputs, operation.blocks
    if operation.kind == "prim::If":
        yield from zip(outputs, *(block.outputs for block in blocks), strict=True)
    elif operation.kind == "prim::Loop":
        yield from zip(
            outputs, inputs[2:], blocks[0].inputs[1:], blocks[0].outputs[1:], strict=True
        )
    elif schemas.is_arithmetic(operation) or not schemas.may_share(operation):
        return
    elif operation.schema is None:
        yield from [(*inputs, *outputs)] if inputs else []
    else:
        pairs = zip(inputs, operation.schema.arguments, strict=False)
        shared = [n for n, argument in pairs if argument.alias_info is not None]
        yield *(shared or inputs[operation.kind == "aten::einsum" :][:1]), *outputs
