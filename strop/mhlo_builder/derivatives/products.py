"""The derivatives of matrix products and convolutions."""

from collections.abc import Callable, Sequence

from ..composites.images.transposed_convolution import transposed_convolution
from ..core.opcodes import Op, Opcode
from ..core.tensor import Tensor
from ..ops.contraction import dot_general
from ..ops.movement import narrow, reshape, swap_axes, transpose
from ..ops.windows import Window, convolution


def transposed(x: Tensor, order: Sequence[int]) -> Tensor:
    """Like `transpose`. A product's operands swap instead, if that keeps its last axis last."""
    if x.op != Op.DOT_GENERAL:
        return transpose(x, order)
    (a, b), batch, depth = x.operands, x.attributes["batch"], x.attributes["contract"]
    first, middle = len(batch[0]), a.ndim - len(depth[0])
    if not order or order[-1] != middle - 1 or not first < middle < x.ndim:
        return transpose(x, order)
    swapped = [*range(first), *range(middle, x.ndim), *range(first, middle)]
    return transpose(dot_general(b, a, depth[::-1], batch[::-1]), [*map(swapped.index, order)])


def _dot(g: Tensor, y: Tensor, own: int) -> Tensor:
    batch, depth, other = y.attributes["batch"], y.attributes["contract"], 1 - own
    free = [
        [axis for axis in range(x.ndim) if axis not in batch[side] + depth[side]]
        for side, x in enumerate(y.operands)
    ]
    count = len(batch[0])
    start = count + len(free[0]) * other
    summed = range(start, start + len(free[other])), free[other]
    result = dot_general(g, y.operands[other], summed, (range(count), batch[other]))
    paired = [mine for _, mine in sorted(zip(depth[other], depth[own], strict=True))]
    axes = [*batch[own], *free[own], *paired]
    return transposed(result, [*map(axes.index, range(len(axes)))])


def _convolution(g: Tensor, y: Tensor, position: int) -> Tensor:
    (x, weight), a = y.operands, y.attributes
    groups, lengths, none = a["groups"], weight.shape[2:], [(0, 0)] * (x.ndim - 2)
    if position == 0:
        spans = Window(lengths, a["strides"], a["dilations"], none).spans
        axes = zip(x.shape[2:], g.shape[2:], a["strides"], spans, strict=True)
        unread = [(0, (count - 1) * stride + span - size) for size, count, stride, span in axes]
        window = Window(lengths, a["strides"], a["dilations"], unread)
        return reshape(transposed_convolution(g, weight, None, window, groups), x.shape)
    # The batch and the channels swap roles, and so do the strides and the dilations.
    batch, inputs, spatial = x.shape[0], weight.shape[1], x.shape[2:]
    x = swap_axes(reshape(x, [batch, groups, inputs, *spatial]), 0, 2)
    window = Window(g.shape[2:], a["dilations"], a["strides"], none)
    x = reshape(x, [inputs, groups * batch, *spatial])
    result = swap_axes(convolution(x, swap_axes(g, 0, 1), None, window, groups), 0, 1)
    for axis, length in enumerate(lengths, 2):
        result = narrow(result, axis, 0, length)
    return result


RULES: dict[Opcode, Callable[[Tensor, Tensor, int], Tensor]] = {
    Op.DOT_GENERAL: _dot,
    Op.CONVOLUTION: _convolution,
}
