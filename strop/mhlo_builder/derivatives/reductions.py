"""The derivatives of reductions, windows and running totals."""

from collections.abc import Callable
from dataclasses import replace

from ..core.errors import NoDerivative
from ..core.opcodes import Op, Opcode
from ..core.shapes import is_zero
from ..core.sizes import Dim, product
from ..core.tensor import Tensor
from ..ops.control.loops import scan
from ..ops.creation import full, iota
from ..ops.elementwise import is_nan, where
from ..ops.indexing import gather, scatter_along_axis
from ..ops.movement import broadcast_in_dim, flip, move_axes, narrow, reshape, select
from ..ops.padding import pad
from ..ops.reduction import argmax, argmin, sum
from ..ops.sort import cumulative
from ..ops.windows import Window, reduce_window


def _reduce(g: Tensor, y: Tensor, _: int) -> Tensor:
    (x,), axes = y.operands, y.attributes["axes"]
    kept = [axis for axis in range(x.ndim) if axis not in axes]

    def spread(value: Tensor) -> Tensor:
        return broadcast_in_dim(value, x.shape, kept)

    match y.attributes["combine"]:
        case Op.ADD:
            return spread(g)
        case Op.MULTIPLY:  # without a division, as an element may be 0
            last = range(len(kept), x.ndim)
            moved = move_axes(x, axes, last)
            lines = reshape(moved, [*y.shape, product(moved.shape[len(kept) :])])
            others = _product_before(lines) * flip(_product_before(flip(lines, -1)), -1)
            return spread(g) * move_axes(reshape(others, moved.shape), last, axes)
    ties = ((x == spread(y)) | is_nan(x)).astype(g.dtype)
    return spread(g / sum(ties, axes)) * ties


def _product_before(lines: Tensor) -> Tensor:
    return cumulative(narrow(pad(lines, [(1, 0)], 1), -1, 0, lines.shape[-1]), Op.MULTIPLY, -1)


def _scan(g: Tensor, y: Tensor, _: int) -> Tensor:
    (x,), (axis,) = y.operands, y.attributes["axes"]
    match y.attributes["combine"]:
        case Op.ADD:
            return flip(cumulative(flip(g, axis), Op.ADD, axis), axis)
        case Op.MULTIPLY if is_zero(x.shape[axis]):
            return g
        case Op.MULTIPLY:
            gradients, factors = (flip(move_axes(z, axis, 0), 0) for z in (g, x))

            def step(i: Dim, later: Tensor) -> tuple[list[Tensor], list[Tensor]]:
                total = select(gradients, 0, i) + later
                return [total * select(factors, 0, i)], [total]

            (totals,) = scan(step, [full(factors.shape[1:], 0, g.dtype)], x.shape[axis])[1]
            before = move_axes(_product_before(move_axes(x, axis, -1)), -1, axis)
            return before * move_axes(flip(totals, 0), 0, axis)
    latest = cumulative(where((x == y) | is_nan(x), iota(x.shape, axis), 0), Op.MAXIMUM, axis)
    return scatter_along_axis(full(x.shape, 0, g.dtype), latest, g, axis, Op.ADD)


def _window(g: Tensor, y: Tensor, _: int) -> Tensor:
    """Of equal extremes in a window, the first gets the gradient."""
    (x,), a = y.operands, y.attributes
    rank, lead = len(a["sizes"]), x.shape[: x.ndim - len(a["sizes"])]
    window, spatial = (
        Window(a["sizes"], a["strides"], a["dilations"], [(0, 0)] * rank),
        x.shape[len(lead) :],
    )
    if a["combine"] == Op.MULTIPLY:
        raise NoDerivative("a product over windows has no derivative")
    if a["combine"] == Op.ADD:
        g = pad(g, [], interior=[stride - 1 for stride in window.strides])
        axes = zip(window.spans, spatial, g.shape[len(lead) :], strict=True)
        padding = [(span - 1, size - length) for span, size, length in axes]
        return reduce_window(g, Op.ADD, replace(window, strides=[1] * rank, padding=padding))
    counts, flat = g.shape[len(lead) :], reshape(x, [*lead, product(spatial)])
    first, *others = window.coordinates(counts)
    for size, coordinate in zip(spatial[1:], others, strict=True):
        first = first * size + coordinate
    places = reshape(first, [product(counts), product(window.sizes)])
    patches = move_axes(gather(flat, [places], [-1]), [0, 1], [-2, -1])
    best = (argmax if a["combine"] == Op.MAXIMUM else argmin)(patches, -1)
    chosen = gather(places, [iota(best.shape, -1), best], [0, 1])
    total = scatter_along_axis(
        full(flat.shape, 0, g.dtype), chosen, reshape(g, best.shape), -1, Op.ADD
    )
    return reshape(total, x.shape)


RULES: dict[Opcode, Callable[[Tensor, Tensor, int], Tensor]] = {
    Op.REDUCE: _reduce,
    Op.SCAN: _scan,
    Op.REDUCE_WINDOW: _window,
}
