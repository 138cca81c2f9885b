"""Writing at positions that tensors give. Negative positions count from the end."""

from collections.abc import Callable

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.mhlo_builder import Tensor
from strop.mhlo_builder.core.shapes import require_rank
from strop.mhlo_builder.ops.indexing import scatter_along_axis
from strop.mhlo_builder.ops.movement import select

from .conventions import one_of
from .indexing import checked_positions

_COMBINERS = {"none": None, "add": "add", "mul": "multiply", "max": "maximum", "min": "minimum"}


def _reduced(
    write: Callable[[Tensor, Tensor, str | None], Tensor],
    x: Tensor,
    updates: Tensor,
    reduction: str,
) -> Tensor:
    one_of("reduction", reduction, *_COMBINERS, "mean")
    if reduction != "mean":
        return write(x, updates, _COMBINERS[reduction])
    if x.dtype == hlo.bool_:
        raise hlo.ShapeError("there is no mean of bool")
    counts = write(hlo.full(x.shape, 1, hlo.int64), hlo.full(updates.shape, 1, hlo.int64), "add")
    wide = (
        hlo.float64 if hlo.is_float(x.dtype) else hlo.int64 if x.dtype.kind == "i" else hlo.uint64
    )
    total, count = write(x.astype(wide), updates.astype(wide), "add"), counts.astype(wide)
    return (total / count if hlo.is_float(wide) else total // count).astype(x.dtype)


@converter("onnx::Scatter", since=9)
@converter("onnx::ScatterElements", since=11)
def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none"
) -> Tensor:
    hlo.require_equal(indices.size, updates.size, "the numbers of indices and of updates")
    index = checked_positions(x, indices, axis)
    return _reduced(
        lambda x, y, how: scatter_along_axis(x, index, y, axis, how), x, updates, reduction
    )


@converter("onnx::ScatterND", since=11)
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    hlo.require_at_least(indices.ndim, 1, "the indices' rank")
    axes = hlo.normalize_axes(range(hlo.fixed(indices.shape[-1])), x.ndim)
    require_rank(updates, indices.ndim - 1 + x.ndim - len(axes), "the tensor of updates")
    if not axes:  # each index is the whole tensor
        index = hlo.full([*indices.shape[:-1], 1], 0, hlo.int64)
        return hlo.squeeze(
            scatter_nd(hlo.expand_dims(x, 0), index, updates, reduction=reduction), 0
        )
    positions = [checked_positions(x, select(indices, -1, a), a) for a in axes]
    return _reduced(
        lambda x, y, how: hlo.scatter(x, positions, axes, y, how), x, updates, reduction
    )


@converter("onnx::TensorScatter", since=24)
def tensor_scatter(
    cache: Tensor, update: Tensor, starts: Tensor | None, *, axis: int = -2, mode: str = "linear"
) -> Tensor:
    one_of("mode", mode, "linear", "circular")
    axis = hlo.normalize_axis(axis, cache.ndim)
    hlo.require_at_least(axis, 1, "the sequence axis")
    hlo.require_equal(update.ndim, cache.ndim, "the ranks of the update and the cache")
    grid, room = [update.shape[0], update.shape[axis]], cache.shape[axis]
    hlo.require_equal(grid[0], cache.shape[0], "the batch sizes")
    hlo.require_at_least(room, grid[1], "the cache's length")
    places = hlo.iota(grid, 1) + (0 if starts is None else hlo.reshape(starts, [grid[0], 1]))
    places = places % room if mode == "circular" else hlo.checked_index(places, room, wrap=False)
    return hlo.scatter(
        cache, [hlo.iota(grid, 0), places], [0, axis], hlo.move_axes(update, axis, 1), unique=True
    )
