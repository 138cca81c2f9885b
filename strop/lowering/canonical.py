"""Reduce products, convolutions and pooling to two operations: `contract` and `reduce`.

A window is a view, so a convolution needs no im2col, and pooling is a reduction like any other.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from strop import mhlo_builder as hlo
from strop.mhlo_builder import reduction
from strop.mhlo_builder.builder import Function, emit
from strop.mhlo_builder.dtypes import compute_type
from strop.mhlo_builder.sizes import Dim, ceil_divide, product
from strop.mhlo_builder.tensor import Tensor

from . import graph, ranges, winograd
from .words import Word, choose_word, packed

# Below this depth rounding gains nothing, and operands may be positions that need all bits.
_SHALLOW = 8
_MANY = 192  # rows and columns, from which packing the first operand pays


@dataclass(frozen=True)
class Packing:
    """How the target wants a product's operands."""

    width: Callable[[Dim, hlo.DType], int]  # of a panel, from the number of columns
    precision: hlo.DType | None  # what float32 operands may be rounded to
    # Both in the types to store, given that precision.
    narrowed: Callable[[Tensor, Tensor, hlo.DType | None], tuple[Tensor, Tensor]]
    words: frozenset[Word]  # the packed operands that it multiplies at once
    winograd: bool  # whether to trade a convolution's multiplications for additions
    rows: int | None = None  # in a block of a transposed first operand, if that is packed too


def canonicalize(function: Function, packing: Packing) -> Function:
    def rule(x: Tensor) -> Tensor:
        if (filled := _without_empty(x)) is not None:
            return filled
        match x.op:
            case "dot_general":
                return _dot(x, packing)
            case "convolution" if packing.winograd and winograd.suits(x):
                return winograd.convolve(x, partial(_multiply, groups=2, depth=1, packing=packing))
            case "convolution":
                return _convolution(x, packing)
            case "reduce_window":
                return _pool(x)
            case "exponential":
                return ranges.bounded(x)
            case "sort":
                return _sort(x)
        return x

    return graph.rebuild(function, rule)


def _without_empty(x: Tensor) -> Tensor | None:
    """Return a fill for an operation on no elements, so that no index divides by a size of 0."""
    if not x.operands or x.op in ("check", *graph.CONTROL):
        return None
    if all(0 not in y.shape for y in (x, *x.operands)):
        return None
    if x.op == "scatter":
        return x.operands[0]
    if x.op == "pad":
        return hlo.broadcast_to(x.operands[1], x.shape)
    if x.op == "concatenate" and 0 not in x.shape:
        return hlo.concatenate(x.operands, x.attributes["axis"])
    return hlo.full(
        x.shape, reduction.identity(x.attributes.get("combine", "add"), x.dtype), x.dtype
    )


def _multiply(
    x: Tensor, y: Tensor, groups: int, depth: int, packing: Packing, word: Word | None = None
) -> Tensor:
    """Multiply (*groups, *rows, *depth) by (*groups, *depth, *columns), packing the second.

    `word` is what both are packed in already.
    """
    lead, columns = y.shape[:groups], y.shape[groups + depth :]
    rows, count = x.shape[: x.ndim - depth], product(columns)
    # A register tile would be nearly empty, or packing would cost more than the product.
    if word is None and (count == 1 or (y.varies and product(rows[groups:]) == 1)):
        shape, summed = [*x.shape, *columns], range(len(rows), x.ndim)
        y = hlo.broadcast_in_dim(y, shape, [*range(groups), *range(len(rows), len(shape))])
        return hlo.sum(hlo.broadcast_in_dim(x, shape, range(x.ndim)) * y, summed)
    if graph.estimate(product(x.shape[len(rows) :])) < _SHALLOW:
        packing = replace(packing, precision=None)
    if word is None:
        x, y, word = _in_words(x, x.ndim - 1, y, groups + depth - 1, packing)
        x, y = (x, y) if word else packing.narrowed(x, y, packing.precision)
    dtype = hlo.float32 if word is Word.BFLOAT16 else compute_type(x.dtype)
    y = hlo.reshape(y, [*lead, product(x.shape[len(rows) :]), count])
    panels = graph.copy(_in_panels(y, packing.width(count, dtype)), row_major=True)
    return hlo.reshape(graph.contract(x, panels, depth, count, dtype, word), [*rows, *columns])


def _in_panels(x: Tensor, width: int) -> Tensor:
    """Turn (..., depth, columns) into (..., panel, depth, width)."""
    count = ceil_divide(x.shape[-1], width)
    x = hlo.pad(x, [(0, count * width - x.shape[-1])])
    return hlo.swap_axes(hlo.reshape(x, [*x.shape[:-1], count, width]), -3, -2)


def _in_words(
    x: Tensor, x_axis: int, y: Tensor, y_axis: int, packing: Packing
) -> tuple[Tensor, Tensor, Word | None]:
    word = choose_word(x, y, packing.words - (set() if packing.precision else {Word.BFLOAT16}))
    return (packed(x, x_axis, word), packed(y, y_axis, word), word) if word else (x, y, None)


def _dot(dot: Tensor, packing: Packing) -> Tensor:
    (x, y), batch, depth = dot.operands, dot.attributes["batch"], dot.attributes["contract"]

    def others(z: Tensor, side: int) -> list[int]:
        return [axis for axis in range(z.ndim) if axis not in batch[side] + depth[side]]

    x = hlo.transpose(x, [*batch[0], *others(x, 0), *depth[0]])
    y = hlo.transpose(y, [*batch[1], *depth[1], *others(y, 1)])
    rows, columns = (
        x.shape[len(batch[0]) : x.ndim - len(depth[0])],
        y.shape[len(batch[0]) + len(depth[0]) :],
    )
    is_large = min(graph.estimate(product(sizes)) for sizes in (rows, columns)) >= _MANY
    if (
        packing.rows
        and is_large
        and x.varies
        and others(dot.operands[0], 0)[-1:] == [x.ndim - 1]
        and depth[0]
    ):
        x = _blocked(x, len(batch[0]), len(rows), packing.rows)
    return _multiply(x, y, len(batch[0]), len(depth[0]), packing)


def _blocked(x: Tensor, groups: int, rows: int, block: int) -> Tensor:
    """Copy a first operand whose rows are its last axis. Each step would read a new cache line."""
    lead, count, depth = (
        x.shape[:groups],
        product(x.shape[groups : groups + rows]),
        product(x.shape[groups + rows :]),
    )
    blocks = _in_panels(hlo.swap_axes(hlo.reshape(x, [*lead, count, depth]), -2, -1), block)
    blocks = hlo.swap_axes(graph.copy(blocks, row_major=True), -2, -1)
    whole = hlo.reshape(blocks, [*lead, blocks.shape[-3] * block, depth])
    return hlo.reshape(hlo.narrow(whole, -2, 0, count), x.shape)


def _convolution(convolution: Tensor, packing: Packing) -> Tensor:
    (x, weight), a = convolution.operands, convolution.attributes
    groups, (outputs, inputs, *lengths) = a["groups"], weight.shape
    rank, word = len(lengths), None
    unfold = partial(graph.unfold, lengths=lengths, strides=a["strides"], dilations=a["dilations"])
    if inputs == 1 and groups > 1:
        return _depthwise(unfold(x), weight, convolution.shape)
    if groups == 1 and outputs != 1:  # before the windows repeat each element
        x, weight, word = _in_words(x, 1, weight, 1, packing)
    x, inputs = unfold(x), weight.shape[1]
    x = hlo.reshape(x, [x.shape[0], groups, inputs, *x.shape[2:]])
    weight = hlo.reshape(weight, [groups, outputs // groups, inputs, *lengths])
    positions, window = range(3, 3 + rank), range(3 + rank, 3 + 2 * rank)

    def depth(window_axes: Sequence[int]) -> list[int]:
        """Put the channels innermost, unless there are too few of them to loop over."""
        return [*window_axes, 2] if graph.estimate(inputs) >= 8 else [2, *window_axes]

    x = hlo.transpose(x, [1, 0, *positions, *depth(window)])
    weight = hlo.transpose(weight, [0, *depth(positions), 1])
    y = _multiply(x, weight, 1, rank + 1, packing, word)
    return hlo.reshape(hlo.transpose(y, [1, 0, rank + 2, *range(2, rank + 2)]), convolution.shape)


def _depthwise(x: Tensor, weight: Tensor, shape: Sequence[Dim]) -> Tensor:
    (batch, channels, *rest), rank = x.shape, weight.ndim - 2
    repeats, lengths = weight.shape[0] // channels, weight.shape[2:]
    spread = [batch, *rest, channels, repeats]
    x = hlo.broadcast_in_dim(hlo.move_axes(x, 1, -1), spread, range(x.ndim))
    weight = hlo.move_axes(hlo.reshape(weight, [channels, repeats, *lengths]), [0, 1], [-2, -1])
    y = hlo.sum(x * weight, range(rank + 1, 2 * rank + 1))
    return hlo.reshape(hlo.move_axes(y, [-2, -1], [1, 2]), shape)


def _pool(pool: Tensor) -> Tensor:
    a = pool.attributes
    x = graph.unfold(pool.operands[0], a["sizes"], a["strides"], a["dilations"])
    return reduction.reduce(x, a["combine"], range(pool.ndim, x.ndim))


def _sort(sort: Tensor) -> Tensor:
    """A merge sort moves each line to a second one and back, and reads its keys at random."""
    *lines, length = sort.shape
    keys = graph.copy(sort.operands[0])
    both = emit("sort", [keys], [*lines, 2, length], sort.dtype, **sort.attributes)
    return hlo.reshape(hlo.narrow(both, -2, 0, 1), sort.shape)
