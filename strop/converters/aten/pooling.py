"""Max pooling that also says where each maximum was, and its inverse."""

from collections.abc import Callable, Sequence
from typing import Any

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.mhlo_builder import Dim, Tensor
from strop.mhlo_builder.hooks import straight_through
from strop.mhlo_builder.reduction import identity
from strop.mhlo_builder.scattering import scatter_along_axis
from strop.mhlo_builder.sizes import product

from .movement import flatten
from .windows import Ints, per_axis, require_poolable, window_of

Pair = tuple[Tensor, Tensor]


def _largest(x: Tensor, coordinates: Sequence[Tensor]) -> Pair:
    """Return each window's maximum, and its first place in the flattened image or the last NaN's.

    The coordinates end in the axes (*windows, *elements). Those outside of the image are skipped.
    """
    rank, place, inside = len(coordinates), hlo.constant(0), hlo.constant(True)
    for coordinate, size in zip(coordinates, x.shape[-rank:], strict=True):
        place, inside = place * size + coordinate, inside & (coordinate >= 0) & (coordinate < size)
    shape, within = [*x.shape[:-rank], *place.shape[-2 * rank :]], range(-rank, 0)
    rows = flatten(hlo.broadcast_to(place, shape), -2 * rank, -1)
    seen = hlo.reshape(hlo.take_along_axis(flatten(x, -rank, -1), rows, -1), shape)
    best = hlo.amax(hlo.where(inside, seen, identity("maximum", x.dtype)), within, keepdims=True)
    first = hlo.amin(hlo.where(inside & (seen == best), place, x.size), within)
    last_nan = hlo.amax(hlo.where(inside & hlo.is_nan(seen), place, -1), within)
    places = hlo.where(last_nan < 0, first, last_nan)
    chosen = hlo.take_along_axis(flatten(x, -rank, -1), flatten(places, -rank, -1), -1)
    return straight_through(hlo.squeeze(best, within), hlo.reshape(chosen, places.shape)), places


def _require_images(x: Tensor, rank: int) -> None:
    require_poolable(x, window_of(rank, [1], [1], [0], [1]))


def _max_pool(rank: int) -> Callable[..., Pair]:
    def convert(x: Tensor, *options: Any) -> Pair:
        window = window_of(rank, *options)
        require_poolable(x, window)
        values = hlo.max_pool(x, window)
        return values, _largest(x, window.coordinates(values.shape[-rank:]))[1]

    return convert


def _adaptive_max_pool(rank: int) -> Callable[..., Pair]:
    def convert(x: Tensor, output_size: Sequence[Dim]) -> Pair:
        _require_images(x, rank)
        counts, coordinates = per_axis(output_size, rank), []
        hlo.require_equal(len(counts), rank, "the numbers of output sizes and of pooled axes")
        for axis, (size, count) in enumerate(zip(x.shape[-rank:], counts, strict=True)):
            parts = hlo.max_size(count, 1)
            longest = size // parts + hlo.min_size(size % parts, 2)
            number = _along(count, axis, rank)
            start, end = number * size / parts, ((number + 1) * size + (parts - 1)) / parts
            coordinates.append(hlo.minimum(start + _along(longest, rank + axis, rank), end - 1))
        return _largest(x, coordinates)

    return convert


def _along(size: Dim, axis: int, rank: int) -> Tensor:
    return hlo.iota([size if other == axis else 1 for other in range(2 * rank)], axis)


for _rank in (1, 2, 3):
    converter(f"aten::max_pool{_rank}d_with_indices")(_max_pool(_rank))
    converter(f"aten::adaptive_max_pool{_rank}d")(_adaptive_max_pool(_rank))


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
        number = _along(count, axis, rank)
        moved = hlo.trunc((number.astype(step.dtype) + sample) * step) - hlo.trunc(sample * step)
        start = hlo.where(number == count - 1, size - span, moved.astype(hlo.int64))
        coordinates.append(start + _along(span, rank + axis, rank))
    return _largest(x, coordinates)


@converter("aten::max_unpool2d", "aten::max_unpool3d")
def max_unpool(x: Tensor, indices: Tensor, output_size: Sequence[Dim], *window: Ints) -> Tensor:
    rank, area = len(output_size), product(output_size)
    _require_images(x, rank)
    hlo.require_equal(indices.ndim, x.ndim, "the indices' and the input's ranks")
    for given, needed in zip(indices.shape, x.shape, strict=True):
        hlo.require_equal(given, needed, "the indices' and the input's sizes")
    places = hlo.checked_index(flatten(indices, -rank, -1), area, wrap=False)
    blank = hlo.full([*x.shape[:-rank], area], 0, x.dtype)
    y = scatter_along_axis(blank, places, flatten(x, -rank, -1), -1)
    return hlo.reshape(y, [*x.shape[:-rank], *output_size])
