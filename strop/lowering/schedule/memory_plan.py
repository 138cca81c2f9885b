"""Share memory between buffers that are not alive at the same time."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from strop.mhlo_builder.core.sizes import Dim, ceil_divide, estimate, largest
from strop.mhlo_builder.core.tensor import Tensor
from strop.runtime.program import ALIGNMENT


def aligned(size: Dim) -> Dim:
    return ceil_divide(size, ALIGNMENT) * ALIGNMENT


@dataclass(frozen=True)
class MemoryPlan:
    """Slots that lie one after the other. Each is as large as the largest buffer that it holds."""

    sizes: tuple[Dim, ...]  # bytes
    slot_of: Mapping[Tensor, int]

    @cached_property
    def slots(self) -> tuple[Dim, ...]:
        """The sizes, rounded up so that each slot is aligned."""
        return tuple(map(aligned, self.sizes))


class _FreeSlots:
    def __init__(self) -> None:
        self._rooms: list[int] = []  # ascending
        self._slots: list[int] = []

    def give(self, slot: int, room: int) -> None:
        position = bisect_left(self._rooms, room)  # the latest goes first, as it may be in cache
        self._rooms.insert(position, room)
        self._slots.insert(position, slot)

    def take(self, need: int) -> int | None:
        """Return the smallest slot that is large enough, or else the largest."""
        if not self._rooms:
            return None
        position = bisect_left(self._rooms, min(need, self._rooms[-1]))
        del self._rooms[position]
        return self._slots.pop(position)


def plan_memory(
    steps: Sequence[Sequence[Tensor]],
    nbytes: Mapping[Tensor, Dim],
    overwrites: Mapping[Tensor, Sequence[Tensor]],
) -> MemoryPlan:
    """Place the buffers in `nbytes`, given the buffers that each step touches.

    A buffer takes the place of one that it may overwrite, if its step is the last to read that.
    """
    last_use = {x: number for number, step in enumerate(steps) for x in step}
    held: list[dict[Dim, None]] = []
    room: list[int] = []
    free = _FreeSlots()
    slot_of: dict[Tensor, int] = {}
    for number, step in enumerate(steps):
        touched = [x for x in dict.fromkeys(step) if x in nbytes]
        for x in touched:
            if x in slot_of:
                continue
            dying = [y for y in overwrites.get(x, ()) if y in slot_of and last_use[y] == number]
            if dying:
                slot_of[x] = slot_of[dying[0]]
                last_use[dying[0]] = -1  # its slot stays taken
                continue
            need = estimate(nbytes[x])
            if (slot := free.take(need)) is None:
                slot = len(held)
                held.append({})
                room.append(0)
            slot_of[x], room[slot] = slot, max(room[slot], need)
            held[slot][nbytes[x]] = None
        for x in reversed(touched):
            if last_use[x] == number:
                free.give(slot_of[x], room[slot_of[x]])
    return MemoryPlan(tuple(largest([*sizes]) for sizes in held), slot_of)
