"""Pooling, and the inverse of max pooling."""

from collections.abc import Sequence
from typing import Any

from strop import mhlo_builder as hlo
from strop.converters.registry import converter, for_each
from strop.mhlo_builder import Dim, Tensor
from strop.mhlo_builder.core.opcodes import Op, identity
from strop.mhlo_builder.core.shapes import require_shape
from strop.mhlo_builder.core.sizes import product
from strop.mhlo_builder.ops.creation import iota_along
from strop.mhlo_builder.ops.custom_gradients import straight_through
from strop.mhlo_builder.ops.indexing import scatter_along_axis
from strop.mhlo_builder.ops.movement import merge_axes
from strop.mhlo_builder.ops.windows import flat_places

from .conventions import Pair
from .convolution import Ints, per_axis, window_of


def _ranks(key: str) -> dict[str, int]:
    return {key.format(rank): rank for rank in (1, 2, 3)}


def _pooling_window(x: Tensor, rank: int, *options: Any) -> hlo.Window:
    """Take what `window_of` does, and require that the window fits `x`."""
    window = window_of(rank, *options)
    rank = len(window.sizes)
    if x.ndim not in (rank + 1, rank + 2):
        raise hlo.ShapeError(f"pooling over {rank} axes does not fit {x}")
    for size, (amount, _) in zip(window.sizes, window.padding, strict=True):
        hlo.require_at_least(size, 2 * amount, "a window, which is twice its padding or more,")
    for size in x.shape[-rank:]:
        hlo.require_at_least(size, 1, "a pooled size")
    return window


@for_each(_ranks("aten::max_pool{}d"))
def max_pool(rank: int, x: Tensor, *options: Any) -> Tensor:
    return hlo.max_pool(x, _pooling_window(x, rank, *options))


@for_each(_ranks("aten::avg_pool{}d"))
def average_pool(
    rank: int,
    x: Tensor,
    sizes: Ints,
    stride: Ints,
    padding: Ints,
    ceil_mode: bool,
    count_padding: bool,
    divisor: int | None = None,
) -> Tensor:
    window = _pooling_window(x, rank, sizes, stride, padding, [1], ceil_mode)
    if divisor == 0:
        raise hlo.ShapeError("the divisor must not be 0")
    if divisor is None:
        return hlo.average_pool(x, window, count_padding=count_padding)
    return (hlo.reduce_window(hlo.widen(x), "add", window) / divisor).astype(x.dtype)


@converter(*_ranks("aten::adaptive_avg_pool{}d"))
@converter("aten::_adaptive_avg_pool2d", "aten::_adaptive_avg_pool3d")
def adaptive_average_pool(x: Tensor, output_size: Sequence[Dim]) -> Tensor:
    axes = hlo.normalize_axes(range(-len(output_size), 0), x.ndim)
    for axis in axes:
        hlo.require_at_least(x.shape[axis], 1, "a pooled size")
    whole = [axis for axis, count in zip(axes, output_size, strict=True) if count == 1]
    y = hlo.mean(hlo.widen(x), whole, keepdims=True)
    for axis, count in zip(axes, output_size, strict=True):
        y = _adaptive_mean(y, axis, count)
    return y.astype(x.dtype)


def _adaptive_mean(x: Tensor, axis: int, count: Dim) -> Tensor:
    """Average from floor(i * size / count) to ceil((i + 1) * size / count), for each `i`."""
    before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    if count == 0 or size % count == 0:
        kept = x if count != 0 else hlo.narrow(x, axis, 0, 0)
        return hlo.mean(hlo.reshape(kept, [*before, count, size // (count or 1), *after]), axis + 1)
    number = hlo.iota([count, 1, *[1] * len(after)])
    start, end = number * size / count, ((number + 1) * size + (count - 1)) / count
    positions = start + hlo.iota([1, size // count + 2, *[1] * len(after)], 1)
    picked = hlo.take(x, hlo.reshape(positions, positions.shape[:2]), axis)
    totals = hlo.sum(hlo.where(positions < end, picked, 0), axis + 1)
    return totals / hlo.squeeze(end - start, 1).astype(x.dtype)


def _largest(x: Tensor, coordinates: Sequence[Tensor]) -> Pair:
    """Return each window's maximum, and its first place in the flattened image or the last NaN's.

    The coordinates end in the axes (*windows, *elements). Those outside of the image are skipped.
    """
    rank = len(coordinates)
    place, inside = flat_places(coordinates, x.shape[-rank:])
    shape, within = [*x.shape[:-rank], *place.shape[-2 * rank :]], range(-rank, 0)
    rows = merge_axes(hlo.broadcast_to(place, shape), -2 * rank, -1)
    seen = hlo.reshape(hlo.take_along_axis(merge_axes(x, -rank, -1), rows, -1), shape)
    best = hlo.amax(hlo.where(inside, seen, identity(Op.MAXIMUM, x.dtype)), within, keepdims=True)
    first = hlo.amin(hlo.where(inside & (seen == best), place, x.size), within)
    last_nan = hlo.amax(hlo.where(inside & hlo.is_nan(seen), place, -1), within)
    places = hlo.where(last_nan < 0, first, last_nan)
    chosen = hlo.take_along_axis(merge_axes(x, -rank, -1), merge_axes(places, -rank, -1), -1)
    return straight_through(hlo.squeeze(best, within), hlo.reshape(chosen, places.shape)), places


def _require_images(x: Tensor, rank: int) -> None:
    _pooling_window(x, rank, [1], [1], [0], [1])


@for_each(_ranks("aten::max_pool{}d_with_indices"))
def max_pool_with_places(rank: int, x: Tensor, *options: Any) -> Pair:
    window = _pooling_window(x, rank, *options)
    values = hlo.max_pool(x, window)
    return values, _largest(x, window.coordinates(values.shape[-rank:]))[1]


@for_each(_ranks("aten::adaptive_max_pool{}d"))
def adaptive_max_pool(rank: int, x: Tensor, output_size: Sequence[Dim]) -> Pair:
    _require_images(x, rank)
    counts, coordinates = per_axis(output_size, rank), []
    hlo.require_equal(len(counts), rank, "the numbers of output sizes and of pooled axes")
    for axis, (size, count) in enumerate(zip(x.shape[-rank:], counts, strict=True)):
        parts = hlo.max_size(count, 1)
        longest = size // parts + hlo.min_size(size % parts, 2)
        number = iota_along(count, axis, 2 * rank)
        start, end = number * size / parts, ((number + 1) * size + (parts - 1)) / parts
        coordinates.append(hlo.minimum(start + iota_along(longest, rank + axis, 2 * rank), end - 1))
    return _largest(x, coordinates)


@converter("aten::fractional_max_pool2d", "aten::fractional_max_pool3d")
def fractional_max_pool(x: Tensor, sizes: Ints, counts: Sequence[Dim], samples: Tensor) -> Pair:
    rank, coordinates = len(sizes), []
    _require_images(x, rank)
    samples = hlo.reshape(hlo.widen(samples), [*x.shape[:-rank], *[1] * (2 * rank - 1), rank])
    for axis, (size, span, count) in enumerate(zip(x.shape[-rank:], sizes, counts, strict=True)):
        hlo.require_at_least(size, count + span - 1, "a pooled size")
        # In two dimensions, PyTorch has the width's sample first.
        sample = hlo.narrow(samples, -1, 1 - axis if rank == 2 else axis, 1)
        step = hlo.constant(size - span, sample.dtype) / hlo.max_size(count - 1, 1)
        number = iota_along(count, axis, 2 * rank)
        moved = hlo.trunc((number.astype(step.dtype) + sample) * step) - hlo.trunc(sample * step)
        start = hlo.where(number == count - 1, size - span, moved.astype(hlo.int64))
        coordinates.append(start + iota_along(span, rank + axis, 2 * rank))
    return _largest(x, coordinates)


@converter("aten::max_unpool2d", "aten::max_unpool3d")
def max_unpool(x: Tensor, indices: Tensor, output_size: Sequence[Dim], *window: Ints) -> Tensor:
    rank, area = len(output_size), product(output_size)
    _require_images(x, rank)
    require_shape(indices.shape, x.shape, "the tensor of indices")
    places = hlo.checked_index(merge_axes(indices, -rank, -1), area, wrap=False)
    blank = hlo.full([*x.shape[:-rank], area], 0, x.dtype)
    y = scatter_along_axis(blank, places, merge_axes(x, -rank, -1), -1)
    return hlo.reshape(y, [*x.shape[:-rank], *output_size])
