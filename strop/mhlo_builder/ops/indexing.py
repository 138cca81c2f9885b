"""Reading and writing a tensor at positions that other tensors give."""

from collections.abc import Sequence

from ..core import dtypes
from ..core.builder import current, emit
from ..core.errors import ShapeError
from ..core.folding import is_literal, known
from ..core.opcodes import COMBINERS, Combiner, Op, combiner
from ..core.shapes import normalize_axes, normalize_axis, require_at_least
from ..core.sizes import Dim, nonnegative, product
from ..core.tensor import Tensor
from .checks import check
from .creation import iota
from .elementwise import where
from .movement import broadcast, broadcast_in_dim, broadcast_to, move_axes, reshape, select, stack


def checked_index(index: Tensor, size: Dim, *, wrap: bool) -> Tensor:
    """Return positions in `range(size)`, and make the call raise for any other.

    With `wrap`, negative positions count from the end.
    """
    if not dtypes.is_integer(index.dtype):
        raise ShapeError(f"an index must be an integer, not {index.dtype}")
    index = index.astype(dtypes.int64)
    if index.ndim == 0 and is_literal(index):  # most pick a size from a shape
        position = index.attributes["value"].item()
        if position >= 0 and nonnegative(size - 1 - position):
            return index
    inside = (index >= (-size if wrap else 0)) & (index < size)
    check(inside, "index {} is out of range for an axis of size {}", index, size)
    return where(index < 0, index + size, index) if wrap else index


def _as_points(
    x: Tensor, indices: Sequence[Tensor], axes: Sequence[int]
) -> tuple[Tensor, list[int]]:
    """Stack the indices of `x` on a new last axis. Return that, and their axes, both ascending."""
    by_axis = dict(zip(normalize_axes(axes, x.ndim), indices, strict=True))
    ascending = sorted(by_axis)
    return stack(broadcast(*(by_axis[a].astype(dtypes.int64) for a in ascending)), -1), ascending


def gather_points(x: Tensor, points: Tensor, axes: Sequence[int]) -> Tensor:
    """StableHLO's gather of whole slices. The last axis of `points` has a position per axis."""
    kept = [size for axis, size in enumerate(x.shape) if axis not in axes]
    return emit(Op.GATHER, [x, points], [*points.shape[:-1], *kept], x.dtype, axes=tuple(axes))


def gather(x: Tensor, indices: Sequence[Tensor], axes: Sequence[int]) -> Tensor:
    """Index several axes at once. Positions out of range are clamped: see `checked_index`.

    The result has the indices' broadcast shape, followed by the other axes of `x`.
    """
    return gather_points(x, *_as_points(x, indices, axes))


def take(x: Tensor, index: Tensor, axis: int) -> Tensor:
    """Replace an axis by the axes of `index`, as `numpy.take` does. Positions are clamped."""
    axis = normalize_axis(axis, x.ndim)
    if index.ndim == 0 and (values := known(index)) is not None:
        position, assume = values.item(), current().facts.assume
        room = x.shape[axis] - 1 - position
        may_assume = isinstance(position, int) and not current().facts.needs_data(room)
        if nonnegative(position) and (nonnegative(room) or (may_assume and assume(room))):
            return select(x, axis, position)
    return move_axes(gather(x, [index], [axis]), range(index.ndim), range(axis, axis + index.ndim))


def _indexed_axis(x: Tensor, index: Tensor, axis: int) -> int:
    axis = normalize_axis(axis, x.ndim)
    if index.ndim != x.ndim:
        raise ShapeError(f"the index has rank {index.ndim}, but the tensor has rank {x.ndim}")
    return axis


def take_along_axis(x: Tensor, index: Tensor, axis: int) -> Tensor:
    """Return `x[i, index[i, j, k], k]`, here for axis 1. Positions are clamped."""
    axis, indices = _indexed_axis(x, index, axis), []
    for other, size in enumerate(index.shape):
        if other != axis:
            require_at_least(x.shape[other], size, f"the size of axis {other}")
        positions = broadcast_in_dim(iota([size]), index.shape, [other])
        indices.append(index if other == axis else positions)
    return gather(x, indices, range(x.ndim))


def frames(x: Tensor, axis: int, length: Dim, step: Dim) -> Tensor:
    """Replace an axis by two: each whole window that starts at a step, and its elements."""
    size = x.shape[normalize_axis(axis, x.ndim)]
    require_at_least(size, length, "the size of the axis that a window slides along")
    require_at_least(step, 1, "a window's step")
    grid = [(size - length) // step + 1, length]
    return take(x, iota(grid, 0) * step + iota(grid, 1), axis)


def scatter_points(
    x: Tensor,
    points: Tensor,
    updates: Tensor,
    axes: Sequence[int],
    batch: Sequence[int],
    combine: Combiner | None,
    unique: bool,
) -> Tensor:
    """StableHLO's scatter of whole slices.

    `points` is (*batch, writes, a position per axis), and `updates` (*batch, writes, *other axes).
    """
    if x.dtype != updates.dtype or (combine is not None and combine not in COMBINERS):
        raise ShapeError(f"cannot write {updates} into {x} with the combination {combine!r}")
    combine = None if combine is None else combiner(combine)
    attributes = {"axes": tuple(axes), "batch": tuple(batch), "combine": combine, "unique": unique}
    return emit(Op.SCATTER, [x, points, updates], x.shape, x.dtype, **attributes)


def scatter(
    x: Tensor,
    indices: Sequence[Tensor],
    axes: Sequence[int],
    updates: Tensor,
    combine: Combiner | None = None,
    *,
    unique: bool = False,
) -> Tensor:
    """Return `x` with `updates` where `gather` would read. Positions out of range are dropped.

    Updates apply in order. They replace an element, or `combine` with it by "add", "multiply",
    "maximum" or "minimum". `unique` promises that no position repeats, and frees the order.
    """
    points, axes = _as_points(x, indices, axes)
    kept = [size for axis, size in enumerate(x.shape) if axis not in axes]
    updates, count = broadcast_to(updates, [*points.shape[:-1], *kept]), product(points.shape[:-1])
    flat = reshape(points, [count, len(axes)]), reshape(updates, [count, *kept])
    return scatter_points(x, *flat, axes, (), combine, unique)


def scatter_along_axis(
    x: Tensor, index: Tensor, updates: Tensor, axis: int, combine: Combiner | None = None
) -> Tensor:
    """Like `scatter`, where `take_along_axis` would read."""
    axis, facts = _indexed_axis(x, index, axis), current().facts
    others = [other for other in range(x.ndim) if other != axis]
    updates = broadcast_to(updates, index.shape)
    pairs = [(x.shape[other], index.shape[other]) for other in others]
    if all(a == b or (not facts.needs_data(a, b) and facts.assume_equal(a, b)) for a, b in pairs):
        points = stack([move_axes(index.astype(dtypes.int64), axis, -1)], -1)
        return scatter_points(
            x, points, move_axes(updates, axis, -1), [axis], others, combine, False
        )
    for other, (size, least) in zip(others, pairs, strict=True):
        require_at_least(size, least, f"the size of axis {other}")
    indices = [index if a == axis else iota(index.shape, a) for a in range(x.ndim)]
    return scatter(x, indices, range(x.ndim), updates, combine)
