"""Reductions over sliding windows, and their gradient."""

from collections.abc import Sequence
from typing import Any

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.mhlo_builder import Dim, Tensor, Window
from strop.mhlo_builder.core.opcodes import Op
from strop.mhlo_builder.core.sizes import product
from strop.mhlo_builder.ops.movement import strided_slice

from .conventions import Dims, Ints, Stated, custom_call, or_ones, pairs
from .formulas import Computation, Formula, folded
from .indexing import scatter_combining
from .reductions import is_identity, split, with_start
from .shapes import sizes_of


@converter("stablehlo::reduce_window")
def reduce_window(
    *arguments: Any,
    window_dimensions: Dims,
    window_strides: Ints | None = None,
    base_dilations: Ints | None = None,
    window_dilations: Ints | None = None,
    padding: Any = None,
    shape: Stated,
) -> list[Tensor]:
    operands, starts, formula = split(arguments)
    if 0 in shape and None not in shape:
        return [hlo.broadcast_to(start, shape) for start in starts]
    rank, combiners = len(window_dimensions), formula.combiners()
    steps = or_ones(window_strides, rank), or_ones(window_dilations, rank)
    gaps, ends = [step - 1 for step in or_ones(base_dilations, rank)], pairs(padding, rank)
    window = Window(window_dimensions, *steps, ends)
    spread = [hlo.pad(x, [], start, gaps) for x, start in zip(operands, starts, strict=True)]
    if combiners:
        return [_combined(*each, window) for each in zip(spread, starts, combiners, strict=True)]
    return _through_windows(formula, starts, spread, window)


@converter(custom_call("stablehlo.dynamic_reduce_window"))
def dynamic_reduce_window(*arguments: Any, shape: Stated) -> list[Tensor]:
    *operands, lengths, strides, base_dilations, window_dilations, padding, region = arguments
    for length in sizes_of(lengths):
        hlo.require_at_least(length, 1, "a window's size")
    return reduce_window(
        *operands,
        region,
        window_dimensions=sizes_of(lengths),
        window_strides=[*map(hlo.fixed, sizes_of(strides))],
        base_dilations=[*map(hlo.fixed, sizes_of(base_dilations))],
        window_dilations=[*map(hlo.fixed, sizes_of(window_dilations))],
        padding=sizes_of(padding),
        shape=shape,
    )


def _combined(x: Tensor, start: Tensor, combine: Op, window: Window) -> Tensor:
    fields = window.sizes, window.strides, window.dilations, window.padding
    axes = dict(enumerate(zip(*fields, strict=True)))
    axes = {axis: own for axis, own in axes.items() if own != (1, 1, 1, (0, 0))}
    if len(axes) == 1 and is_identity(start, combine):
        ((axis, own),) = axes.items()
        size = x.shape[axis]  # a running total is a window as long as its axis
        if own == (size, 1, 1, (size - 1, 0)):
            return hlo.cumulative(x, combine, axis)
        if own == (size, 1, 1, (0, size - 1)):
            return hlo.flip(hlo.cumulative(hlo.flip(x, axis), combine, axis), axis)
    if axes:
        last, (sizes, strides, dilations, ends) = (
            range(-len(axes), 0),
            zip(*axes.values(), strict=True),
        )
        x = hlo.pad(hlo.move_axes(x, axes, last), ends, start)
        x = hlo.reduce_window(x, combine, Window(sizes, strides, dilations, [(0, 0)] * len(axes)))
        x = hlo.move_axes(x, last, axes)
    return with_start(x, start, combine)


def _through_windows(
    step: Any, starts: Sequence[Tensor], operands: Sequence[Tensor], window: Window
) -> list[Tensor]:
    """Fold all windows at once, an element at a time. The starts also serve as padding."""
    counts = window.counts(operands[0].shape)
    padded = [hlo.pad(x, window.padding, start) for x, start in zip(operands, starts, strict=True)]

    def elements(i: Dim) -> list[Tensor]:
        first, limits = [], []
        for axis, (count, stride) in enumerate(zip(counts, window.strides, strict=True)):
            offset = i // product(window.sizes[axis + 1 :]) % window.sizes[axis]
            first.append(offset * window.dilations[axis])
            limits.append(first[-1] + (count - 1) * stride + 1)
        return [strided_slice(x, first, limits, window.strides) for x in padded]

    return folded(step, starts, product(window.sizes), elements, counts)


@converter("stablehlo::select_and_scatter")
def select_and_scatter(
    x: Tensor,
    source: Tensor,
    start: Tensor,
    select: Computation,
    scatter: Computation,
    *,
    window_dimensions: Ints,
    window_strides: Ints | None = None,
    padding: Any = None,
) -> Tensor:
    keeps, formula = Formula(select), Formula(scatter)
    steps = or_ones(window_strides, x.ndim), [1] * x.ndim
    window = Window(window_dimensions, *steps, pairs(padding, x.ndim))

    def step(best: Tensor, at: Tensor, new: Tensor, place: Tensor) -> list[Tensor]:
        stays = (place < 0) | ((at >= 0) & keeps(best, new)[0])
        return [hlo.where(stays, best, new), hlo.where(stays, at, place)]

    places, nowhere = hlo.reshape(hlo.iota([x.size]), x.shape), hlo.constant(-1)
    _, chosen = _through_windows(step, [hlo.constant(0, x.dtype), nowhere], [x, places], window)
    blank = hlo.full([x.size], start, formula.results[0].dtype)
    (result,) = scatter_combining([blank], [chosen], [0], [source], formula, unique=False)
    return hlo.reshape(result, x.shape)
