"""The derivatives of the primitives that move elements.

Each takes the result's gradient `g`, the result `y` and an operand's position.
"""

from collections.abc import Callable
from typing import TypeAlias

from ..core import dtypes
from ..core.builder import current
from ..core.opcodes import Op, Opcode
from ..core.sizes import Dim, max_size, min_size
from ..core.tensor import Tensor
from ..ops.creation import constant, full, iota
from ..ops.custom_gradients import no_derivative
from ..ops.elementwise import clamp, where
from ..ops.indexing import gather, scatter, scatter_points
from ..ops.movement import (
    broadcast_in_dim,
    flip,
    move_axes,
    narrow,
    reshape,
    strided_slice,
    unstack,
)
from ..ops.padding import pad
from ..ops.reduction import amin, sum
from .products import transposed

# Adds a gradient to the total so far, which is cheaper where it has few elements of the whole.
Addition: TypeAlias = Callable[[Tensor], Tensor]


def _broadcast(g: Tensor, y: Tensor, _: int) -> Tensor:
    (x,), axes = y.operands, y.attributes["axes"]
    kept = [axis for axis, size in zip(axes, x.shape, strict=True) if size != 1]
    return reshape(sum(g, [axis for axis in range(g.ndim) if axis not in kept]), x.shape)


def _slice(g: Tensor, y: Tensor, _: int) -> Tensor | Addition:
    (x,), starts, strides = y.operands, y.attributes["starts"], y.attributes["strides"]
    cut = [axis for axis in range(x.ndim) if x.shape[axis] != g.shape[axis]]
    if len(cut) == 1 and current().facts.needs_data(starts[cut[0]]):  # a loop's step, perhaps
        places = iota([g.shape[cut[0]]]) * strides[cut[0]] + constant(starts[cut[0]])
        return lambda total: scatter(
            total, [places], cut, move_axes(g, cut, 0), Op.ADD, unique=True
        )
    spread = pad(g, [], interior=[stride - 1 for stride in strides])
    ends = zip(starts, x.shape, spread.shape, strict=True)
    return pad(spread, [(start, size - start - length) for start, size, length in ends])


def _pad(g: Tensor, y: Tensor, position: int) -> Tensor:
    x, a = y.operands[0], y.attributes
    padding = list(zip(a["low"], a["high"], strict=True))
    if position == 1:
        return sum(
            where(pad(full(x.shape, True, dtypes.bool_), padding, False, a["interior"]), 0, g)
        )
    g = pad(g, [(max_size(-low, 0), max_size(-high, 0)) for low, high in padding])
    limits: list[Dim] = [n + min_size(-high, 0) for n, high in zip(g.shape, a["high"], strict=True)]
    starts = [max_size(low, 0) for low in a["low"]]
    return reshape(strided_slice(g, starts, limits, [gap + 1 for gap in a["interior"]]), x.shape)


def _concatenate(g: Tensor, y: Tensor, position: int) -> Tensor:
    axis, start = y.attributes["axis"], 0
    for x in y.operands[:position]:
        start += x.shape[axis]
    return narrow(g, axis, start, y.operands[position].shape[axis])


def _gather(g: Tensor, y: Tensor, _: int) -> Addition:
    (x, points), axes = y.operands, y.attributes["axes"]
    places = [
        clamp(index, 0, x.shape[axis] - 1)
        for index, axis in zip(unstack(points, -1), axes, strict=True)
    ]
    return lambda total: scatter(total, places, axes, g, Op.ADD)


def _scatter(g: Tensor, y: Tensor, position: int) -> Tensor:
    """Updates that overwrite each other all get the gradient, as in PyTorch."""
    (x, points, updates), a = y.operands, y.attributes

    def written(base: Tensor, values: Tensor, combine: Op | None) -> Tensor:
        return scatter_points(base, points, values, a["axes"], a["batch"], combine, a["unique"])

    def read(whole: Tensor) -> Tensor:
        lines = [iota(points.shape[:-1], n) for n in range(len(a["batch"]))]
        return gather(whole, [*lines, *unstack(points, -1)], [*a["batch"], *a["axes"]])

    fits = (points >= 0) & (points < constant([x.shape[axis] for axis in a["axes"]]))
    is_used = broadcast_in_dim(amin(fits, -1), updates.shape, range(points.ndim - 1))
    match a["combine"]:
        case None if position == 0:
            return written(g, full(updates.shape, 0, g.dtype), None)
        case None | Op.ADD:
            return where(is_used, read(g), 0) if position else g
        case Op.MULTIPLY if position == 0:
            return written(g, updates, Op.MULTIPLY)
        case Op.MULTIPLY:  # the product of the other factors, of which some may be 0
            is_zero, factors = updates == 0, where(updates == 0, 1, updates)
            zeros = read(written(full(x.shape, 0, g.dtype), is_zero.astype(g.dtype), Op.ADD))
            others = read(written(x, factors, Op.MULTIPLY)) / factors
            others = where(is_used & (zeros == is_zero.astype(g.dtype)), others, 0)
            return read(g) * no_derivative(others, x, updates)
    kept, won = x == y, is_used & (updates == read(y))
    share = g / written(kept.astype(g.dtype), won.astype(g.dtype), Op.ADD)
    return where(won, read(share), 0) if position else where(kept, share, 0)


RULES: dict[Opcode, Callable[[Tensor, Tensor, int], Tensor | Addition]] = {
    Op.BROADCAST: _broadcast,
    Op.RESHAPE: lambda g, y, _: reshape(g, y.operands[0].shape),
    Op.TRANSPOSE: lambda g, y, _: transposed(g, [*map(y.attributes["order"].index, range(g.ndim))]),
    Op.REVERSE: lambda g, y, _: flip(g, y.attributes["axes"]),
    Op.SLICE: _slice,
    Op.PAD: _pad,
    Op.CONCATENATE: _concatenate,
    Op.GATHER: _gather,
    Op.SCATTER: _scatter,
}
