"""Share memory between buffers that are not alive at the same time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

from strop.mhlo_builder.sizes import Dim, ceil_divide, max_size
from strop.mhlo_builder.tensor import Tensor

from .graph import estimate

ALIGNMENT = 64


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
    free: list[int] = []  # the latest to be freed first, as it is the likeliest to be in cache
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
            if not free:
                free.append(len(held))
                held.append({})
                room.append(0)
            slot = min(free, key=lambda s: (room[s] < need, abs(room[s] - need)))
            free.remove(slot)
            slot_of[x], room[slot] = slot, max(room[slot], need)
            held[slot][nbytes[x]] = None
        free[:0] = [slot_of[x] for x in touched if last_use[x] == number]
    return MemoryPlan(tuple(reduce(max_size, sizes) for sizes in held), slot_of)
