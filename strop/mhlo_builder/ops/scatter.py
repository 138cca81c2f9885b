"""Writing into a tensor at positions that other tensors give."""

from collections.abc import Sequence

from ..core import dtypes
from ..core.builder import current, emit
from ..core.errors import ShapeError
from ..core.opcodes import COMBINERS, Combiner, Op, combiner
from ..core.shapes import normalize_axis, require_at_least
from ..core.sizes import product
from ..core.tensor import Tensor
from .creation import iota
from .indexing import as_points
from .movement import broadcast_to, move_axes, reshape, stack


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
    points, axes = as_points(x, indices, axes)
    kept = [size for axis, size in enumerate(x.shape) if axis not in axes]
    updates, count = broadcast_to(updates, [*points.shape[:-1], *kept]), product(points.shape[:-1])
    flat = reshape(points, [count, len(axes)]), reshape(updates, [count, *kept])
    return scatter_points(x, *flat, axes, (), combine, unique)


def scatter_along_axis(
    x: Tensor, index: Tensor, updates: Tensor, axis: int, combine: Combiner | None = None
) -> Tensor:
    """Like `scatter`, where `take_along_axis` would read."""
    axis, facts = normalize_axis(axis, x.ndim), current().facts
    if index.ndim != x.ndim:
        raise ShapeError(f"the index has rank {index.ndim}, but the tensor has rank {x.ndim}")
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
