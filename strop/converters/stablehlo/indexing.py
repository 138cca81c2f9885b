"""Gathers and scatters, and the slices whose place is data."""

from collections.abc import Mapping, Sequence
from typing import Any

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.errors import UnsupportedError
from strop.mhlo_builder import Dim, Tensor
from strop.mhlo_builder.core.folding import known
from strop.mhlo_builder.core.opcodes import Op
from strop.mhlo_builder.ops.movement import unstack

from .conventions import Dims, Ints, others
from .formulas import Formula
from .shapes import sizes_of

_FAR = 2**62  # beyond any axis, with room to add an offset


def _position(x: Tensor) -> Tensor:
    return (hlo.minimum(x, _FAR) if x.dtype == hlo.uint64 else x).astype(hlo.int64)


def _clamped(start: Tensor, size: Dim, length: Dim) -> Tensor:
    """Move a slice's start so that all of it is inside the axis."""
    hlo.require_at_least(size, length, "the size of a sliced axis")
    return hlo.minimum(hlo.maximum(_position(start), 0), size - length)


def window_at(x: Tensor, starts: Sequence[Tensor], lengths: Dims) -> Tensor:
    for axis, (start, length) in enumerate(zip(starts, lengths, strict=True)):
        if length != x.shape[axis]:
            first = _clamped(start, x.shape[axis], length)
            if (place := known(first)) is None:
                x = hlo.take(x, first + hlo.iota([length]), axis)
            else:
                x = hlo.narrow(x, axis, place.item(), length)
    return x


@converter("stablehlo::dynamic_slice")
def dynamic_slice(x: Tensor, *starts: Tensor, slice_sizes: Ints) -> Tensor:
    return window_at(x, starts, slice_sizes)


@converter("stablehlo::dynamic_update_slice")
def dynamic_update_slice(x: Tensor, update: Tensor, *starts: Tensor) -> Tensor:
    if not (axes := [a for a in range(x.ndim) if update.shape[a] != x.shape[a]]):
        return update
    grid = [update.shape[a] for a in axes]
    indices = [
        _clamped(starts[a], x.shape[a], update.shape[a]) + hlo.iota(grid, n)
        for n, a in enumerate(axes)
    ]
    return hlo.scatter(x, indices, axes, hlo.move_axes(update, axes, range(len(axes))), unique=True)


def _starts(
    indices: Tensor, vector_axis: int, axes: Ints, batching: Ints, their_batching: Ints
) -> tuple[Dims, dict[int, Tensor]]:
    """Return the shape of the batch of slices, and where they start on some of the axes."""
    if vector_axis == indices.ndim:
        indices = hlo.expand_dims(indices, -1)
    batch = [size for axis, size in enumerate(indices.shape) if axis != vector_axis]
    starts = dict(zip(axes, map(_position, unstack(indices, vector_axis)), strict=True))
    for axis, theirs in zip(batching, their_batching, strict=True):
        starts[axis] = hlo.iota(batch, theirs - (theirs > vector_axis))
    return batch, starts


def _coordinates(
    batch: Dims, starts: Mapping[int, Tensor], windows: Mapping[int, Dim]
) -> list[Tensor]:
    """Return a position per axis of `starts`, in a grid of the batch and then the windows."""
    grid = [*batch, *windows.values()]
    offsets = {axis: hlo.iota(grid, n) for n, axis in enumerate(windows, len(batch))}
    return [
        hlo.broadcast_in_dim(start, grid, range(start.ndim)) + offsets.get(axis, 0)
        for axis, start in starts.items()
    ]


def _places(rank: int, window_dims: Ints, axes: Ints, windows: Mapping[int, Dim]) -> list[int]:
    """Return where StableHLO has the axes of the builder's slices.

    Those are the batch, the windows, and then the rest of the slice's `axes`, which are whole.
    """
    place = dict(zip(axes, window_dims, strict=True))
    inner = [*windows, *(axis for axis in axes if axis not in windows)]
    return [*others(rank, window_dims), *(place[axis] for axis in inner)]


@converter("stablehlo::gather")
def gather(
    x: Tensor,
    indices: Tensor,
    *,
    offset_dims: Ints,
    collapsed_slice_dims: Ints,
    operand_batching_dims: Ints,
    start_indices_batching_dims: Ints,
    start_index_map: Ints,
    index_vector_dim: int,
    slice_sizes: Dims,
    indices_are_sorted: bool = False,
) -> Tensor:
    batching = operand_batching_dims, start_indices_batching_dims
    batch, given = _starts(indices, index_vector_dim, start_index_map, *batching)
    axes, origin = others(x.ndim, collapsed_slice_dims, operand_batching_dims), hlo.constant(0)
    windows = {a: slice_sizes[a] for a in axes if slice_sizes[a] != x.shape[a]}
    starts = {a: given.get(a, origin) for a in others(x.ndim, axes)}  # the builder clamps these
    starts |= {a: _clamped(given.get(a, origin), x.shape[a], n) for a, n in windows.items()}
    if starts:
        slices = hlo.gather(x, _coordinates(batch, starts, windows), list(starts))
    else:
        slices = hlo.broadcast_to(x, [*batch, *x.shape])
    places = _places(slices.ndim, offset_dims, axes, windows)
    return hlo.move_axes(slices, range(slices.ndim), places)


@converter("stablehlo::dynamic_gather")
def dynamic_gather(x: Tensor, indices: Tensor, lengths: Tensor, **numbers: Any) -> Tensor:
    return gather(x, indices, slice_sizes=sizes_of(lengths), **numbers)


@converter("stablehlo::scatter")
def scatter(
    *arguments: Any,
    update_window_dims: Ints,
    inserted_window_dims: Ints,
    input_batching_dims: Ints,
    scatter_indices_batching_dims: Ints,
    scattered_dims_to_operand_dims: Ints,
    index_vector_dim: int,
    indices_are_sorted: bool = False,
    unique_indices: bool = False,
) -> list[Tensor]:
    count, formula = len(arguments) // 2 - 1, Formula(arguments[-1])
    operands, indices, updates = arguments[:count], arguments[count], arguments[count + 1 : -1]
    x, batching = operands[0], (input_batching_dims, scatter_indices_batching_dims)
    batch, given = _starts(indices, index_vector_dim, scattered_dims_to_operand_dims, *batching)
    axes = others(x.ndim, inserted_window_dims, input_batching_dims)
    lengths = {a: updates[0].shape[n] for a, n in zip(axes, update_window_dims, strict=True)}
    windows = {a: n for a, n in lengths.items() if a in given or n != x.shape[a]}
    starts = {a: given.get(a, hlo.constant(0)) for a in (*others(x.ndim, axes), *windows)}
    places = _places(updates[0].ndim, update_window_dims, axes, windows)
    slices = [hlo.transpose(update, places) for update in updates]
    if starts:
        where = _coordinates(batch, starts, windows), list(starts)
        return scatter_combining(operands, *where, slices, formula, unique=unique_indices)
    # Each update is the whole operand. A new axis gives the builder something to index.
    stacked, zeros = [hlo.expand_dims(x, 0) for x in operands], hlo.full(batch, 0, hlo.int64)
    results = scatter_combining(stacked, [zeros], [0], slices, formula, unique=unique_indices)
    return [hlo.squeeze(y, 0) for y in results]


def scatter_combining(
    operands: Sequence[Tensor],
    indices: Sequence[Tensor],
    axes: Ints,
    updates: Sequence[Tensor],
    formula: Formula,
    *,
    unique: bool,
) -> list[Tensor]:
    """Like the builder's `scatter`, with a region to combine the old and the new elements."""
    operands, updates, results = formula.promoted(operands), formula.promoted(updates), []
    for n, (x, update) in enumerate(zip(operands, updates, strict=True)):
        result, (old, new), combine = formula.results[n], formula.pair(n), formula.combiner(n)
        if x.dtype != hlo.bool_ and result is old - new:
            update, combine = -update, Op.ADD
        elif not combine and result is not new:
            if not unique:
                raise UnsupportedError(
                    "its indices may repeat, and its region does not replace, add, subtract, "
                    "multiply or take an extreme"
                )
            update = formula(*(hlo.gather(y, indices, axes) for y in operands), *updates)[n]
        results.append(hlo.scatter(x, indices, axes, update, combine, unique=unique))
    return results
