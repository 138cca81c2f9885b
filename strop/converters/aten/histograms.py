"""Distinct values, bins, and searches in sorted data."""

from collections.abc import Sequence
from typing import Any

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.errors import UnsupportedError
from strop.mhlo_builder import Dim, Operand, Tensor
from strop.mhlo_builder.composites.search import search_sorted
from strop.mhlo_builder.core.shapes import require_rank, require_shape
from strop.mhlo_builder.ops.custom_gradients import no_derivative
from strop.mhlo_builder.ops.movement import ravel
from strop.mhlo_builder.ops.sort import Distinct, distinct, runs

from .conventions import Pair, cast, promoted, require_same_type
from .ranges import spaced

Triple = tuple[Tensor, Tensor, Tensor]


def _kept(x: Tensor, positions: Tensor, dim: int) -> Tensor:
    """Nothing says which of several equal elements a gradient belongs to."""
    return no_derivative(hlo.take(x, positions, dim), x)


def _elements(x: Tensor, groups: Distinct, with_inverse: bool, with_counts: bool) -> Triple:
    nothing = hlo.full([0], 0, hlo.int64)
    return (
        _kept(ravel(x), groups.first, 0),
        hlo.reshape(groups.inverse, x.shape) if with_inverse else nothing,
        groups.counts if with_counts else nothing,
    )


@converter("aten::_unique2")
def unique(x: Tensor, is_sorted: bool, with_inverse: bool, with_counts: bool) -> Triple:
    return _elements(x, distinct(ravel(x), equal_nan=False), with_inverse, with_counts)


@converter("aten::unique_dim")
def unique_slices(x: Tensor, dim: int, *options: bool) -> Triple:
    """PyTorch sorts and gives all three results, whatever the options say."""
    first, inverse, counts = distinct(hlo.move_axes(x, dim, 0), equal_nan=False)
    return _kept(x, first, dim), inverse, counts


@converter("aten::unique_consecutive")
def unique_consecutive(x: Tensor, with_inverse: bool, with_counts: bool, dim: int | None) -> Triple:
    if dim is None or (dim == 0 and x.ndim == 1):
        return _elements(x, runs(ravel(x)), with_inverse, with_counts)
    first, inverse, counts = runs(hlo.move_axes(x, dim, 0))
    return _kept(x, first, dim), inverse, counts


@converter("aten::searchsorted")
def searchsorted(
    rows: Tensor,
    values: Operand,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    if side not in (None, "right", "right" if right else "left"):
        raise hlo.ShapeError(f"the side {side!r} does not fit right={right}")
    rows, values = promoted(rows, values)
    size = rows.shape[hlo.normalize_axis(-1, rows.ndim)]
    if rows.ndim > 1:
        require_rank(values, rows.ndim, "the tensor of values")
        require_shape(values.shape, [*rows.shape[:-1], values.shape[-1]], "the tensor of values")
    if sorter is not None:
        hlo.require_equal(sorter.size, rows.size, "the sorter's and the boundaries' sizes")
        rows = hlo.take_along_axis(rows, hlo.checked_index(sorter, size, wrap=False), -1)
    places = search_sorted(rows, values, right=right or side == "right")
    return places.astype(hlo.int32 if out_int32 else hlo.int64)


@converter("aten::bucketize")
def bucketize(values: Operand, boundaries: Tensor, *, out_int32: bool, right: bool) -> Tensor:
    require_rank(boundaries, 1, "the tensor of boundaries")
    return searchsorted(boundaries, values, out_int32=out_int32, right=right)


@converter("aten::isin")
def isin(x: Operand, wanted: Operand, *, assume_unique: bool, invert: bool) -> Tensor:
    x, wanted = promoted(x, wanted)
    found = hlo.amax(hlo.expand_dims(x, -1) == ravel(wanted), -1)
    return ~found if invert else found


@converter("aten::bincount")
def bincount(x: Tensor, weights: Tensor | None, minlength: Dim) -> Tensor:
    if x.ndim != 1 or not hlo.is_integer(x.dtype):
        raise hlo.ShapeError(f"only a vector of integers can be counted, not {x}")
    hlo.require_at_least(minlength, 0, "the least length")
    x = x.astype(hlo.int64)
    hlo.check(x >= 0, "cannot count {}, which is negative", x)
    if weights is not None:
        hlo.require_equal(weights.size, x.size, "the numbers of weights and of values")
    if weights is None or x.size == 0:
        weights = hlo.constant(1)
    elif weights.dtype != hlo.float32:
        weights = weights.astype(hlo.float64)
    length = hlo.size_from(hlo.maximum(hlo.amax(x + 1), minlength))
    return hlo.scatter(hlo.full([length], 0, weights.dtype), [x], [0], weights, "add")


def _extremes(x: Tensor) -> Pair:
    is_empty = hlo.constant(x.size) == 0
    return hlo.where(is_empty, 0, hlo.amin(x)), hlo.where(is_empty, 1, hlo.amax(x))


def _widened(low: Tensor, high: Tensor, margin: float) -> Pair:
    hlo.check((low <= high) & (low - low == high - high), "the range must be finite and ascending")
    return hlo.where(low == high, low - margin, low), hlo.where(low == high, high + margin, high)


@converter("aten::histc")
def histc(x: Tensor, bins: Dim, low: Operand, high: Operand) -> Tensor:
    if not hlo.is_float(x.dtype):
        raise UnsupportedError(f"a histogram of {x.dtype} is not supported")
    hlo.require_at_least(bins, 1, "the number of bins")
    values = ravel(x)
    low, high = cast(low, values.dtype), cast(high, values.dtype)
    (least, greatest), is_open = _extremes(values), low == high
    low, high = _widened(hlo.where(is_open, least, low), hlo.where(is_open, greatest, high), 1)
    places = hlo.minimum(((values - low) * bins / (high - low)).astype(hlo.int64), bins - 1)
    places = hlo.where((values >= low) & (values <= high), places, -1)
    counts = hlo.scatter(hlo.full([bins], 0, hlo.int64), [places], [0], hlo.constant(1), "add")
    return counts.astype(x.dtype)


@converter("aten::histogram.bins_tensor")
def histogram(x: Tensor, edges: Tensor, *, weight: Tensor | None, density: bool) -> Pair:
    require_same_type(x, edges, weight)
    require_rank(edges, 1, "the tensor of edges")
    hlo.require_at_least(edges.size, 2, "the number of edges")
    values, bins = ravel(x), edges.size - 1
    places = search_sorted(edges, values, right=True) - 1
    places = hlo.where(values == hlo.narrow(edges, 0, bins, 1), bins - 1, places)
    shares = hlo.constant(1, x.dtype) if weight is None else hlo.reshape(weight, values.shape)
    totals = hlo.scatter(hlo.full([bins], 0, x.dtype), [places], [0], shares, "add")
    widths = hlo.narrow(edges, 0, 1, bins) - hlo.narrow(edges, 0, 0, bins)
    return totals / hlo.sum(totals) / widths if density else totals, edges


@converter("aten::histogram.bin_ct")
def even_histogram(x: Tensor, bins: Dim, *, range: Sequence[float] | None, **options: Any) -> Pair:
    low, high = _extremes(x) if range is None else (cast(end, x.dtype) for end in range)
    return histogram(x, spaced(*_widened(low, high, 0.5), bins + 1, x.dtype), **options)


@converter("aten::repeat_interleave.Tensor")
def repeated_positions(counts: Tensor, *, output_size: Dim | None = None) -> Tensor:
    if counts.ndim != 1 or counts.dtype not in (hlo.int32, hlo.int64):
        raise hlo.ShapeError(f"the counts must be a vector of int32 or int64, not {counts}")
    hlo.check(counts >= 0, "cannot repeat {} times", counts)
    wide = counts.astype(hlo.int64)
    total = hlo.sum(wide)
    length = hlo.size_from(total) if output_size is None else output_size
    hlo.check(total == length, "the counts add up to {}, not to {}", total, length)
    ends = hlo.cumulative(wide, "add", 0)
    return search_sorted(ends, hlo.iota([length]), right=True).astype(counts.dtype)


@converter("aten::repeat_interleave.self_Tensor")
def repeat_by_counts(
    x: Tensor, counts: Tensor, dim: int | None, *, output_size: Dim | None = None
) -> Tensor:
    x, axis = (ravel(x), 0) if dim is None else (x, hlo.normalize_axis(dim, x.ndim))
    counts = hlo.broadcast_to(counts, [x.shape[axis]])
    return hlo.take(x, repeated_positions(counts, output_size=output_size), axis)
