"""Lists that a loop has appended to, so that their length is a size."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from strop.errors import UnsupportedError
from strop.mhlo_builder.core.errors import ShapeError
from strop.mhlo_builder.core.shapes import is_zero, normalize_axis
from strop.mhlo_builder.core.sizes import Dim
from strop.mhlo_builder.core.tensor import Tensor
from strop.mhlo_builder.ops.movement import concatenate, expand_dims, merge_axes, move_axes, unstack


@dataclass(frozen=True, eq=False)
class Run:
    """Stands in a list for many items of one shape."""

    stack: Any  # of them along axis 0; None inside the loop, for those from before the iteration

    @property
    def rows(self) -> Any:
        if self.stack is None:
            raise UnsupportedError("a loop on data reads the list that it appends to")
        return self.stack


EARLIER = Run(None)
Items = Sequence[Tensor | Run]


def length(items: Items) -> Dim:
    return sum(item.rows.shape[0] if isinstance(item, Run) else 1 for item in items)


def expanded(items: Items) -> list[Tensor]:
    """Return the tensors one by one. The program is then specialized on their number."""
    tensors: list[Tensor] = []
    for item in items:
        tensors += unstack(item.rows, 0) if isinstance(item, Run) else [item]
    return tensors


def _stack_of(item: Tensor | Run) -> Tensor:
    return item.rows if isinstance(item, Run) else expand_dims(item, 0)


def pieces(items: Items, axis: int, *, new_axis: bool) -> list[Tensor]:
    """Return what to concatenate along the axis, in order to stack or to concatenate the items."""
    if is_zero(length(items)):
        raise ShapeError("there is nothing to concatenate")
    parts = []
    for stack in map(_stack_of, items):
        a = normalize_axis(axis, stack.ndim - (not new_axis))
        x = move_axes(stack, 0, a)
        parts.append(x if new_axis else merge_axes(x, a, a + 1))
    return parts


def appended(items: Items, is_inner: Callable[..., bool]) -> Tensor:
    """Return what an iteration has appended as one stack. `is_inner` tells the loop's sizes."""
    if len(items) < 2 or items[0] is not EARLIER:
        raise UnsupportedError("a loop on data does more to a list than to append to it")
    stacks = [_stack_of(item) for item in items[1:]]
    used = [size for x in stacks for size in x.shape]
    if len({(x.shape[1:], x.dtype) for x in stacks}) > 1 or is_inner(*used):
        raise UnsupportedError("a loop on data appends tensors of different shapes")
    return concatenate(stacks, 0)


def flattened(stacks: Tensor) -> Tensor:
    """Return the stacks of all iterations as one."""
    return merge_axes(stacks, 0, 1)
