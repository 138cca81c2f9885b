"""How long a graph gets as its loops are unrolled, known ahead where their counts are."""

from collections.abc import Mapping
from typing import Any

from strop.errors import UnsupportedError
from strop.support import limits

from ..ir.graph import Block, Operation

UNROLLED = 16  # iterations of a loop, before the rest become generated code if they can
_MOST_ITERATIONS = 10_000  # of a loop that cannot


class UnrollBudget:
    def __init__(self, known: Mapping[int, Any]) -> None:
        self._known, self._count = known, 0
        self._unrolled: dict[Block, int] = {}

    def add(self, block: Block) -> None:
        """Count a block that is being converted."""
        self._count += len(block.operations)

    def is_too_long(self, body: Block, limit: int) -> bool:
        """Return whether a loop had better be generated, as short loops in it multiply."""
        return limit > 1 and limit * self._length(body) > limits.NODES // 10

    def require_room(self, body: Block, step: int, limit: Any) -> None:
        """Refuse before an iteration if it, and those that are sure to follow, are too many."""
        is_sure = isinstance(limit, int) and self._never_breaks(body)
        left = limit - step if is_sure else 1
        if step + left > _MOST_ITERATIONS:
            raise UnsupportedError(f"it runs more than {_MOST_ITERATIONS} times")
        least = self._count + left * len(body.operations)
        limits.require(least, limits.NODES, "a graph that unrolls to {} nodes or more")

    def _never_breaks(self, body: Block) -> bool:
        return self._known.get(body.outputs[0]) is True

    def _length(self, block: Block) -> int:
        if block not in self._unrolled:
            self._unrolled[block] = sum(
                1 + self._times(op) * max(map(self._length, op.blocks), default=0)
                for op in block.operations
            )
        return self._unrolled[block]

    def _times(self, operation: Operation) -> int:
        limit = self._known.get(operation.inputs[0]) if operation.kind == "prim::Loop" else None
        return limit if isinstance(limit, int) and 0 <= limit <= UNROLLED else 1
