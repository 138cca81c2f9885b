"""The transposed convolution, as plain ones."""

from collections.abc import Sequence

from strop.mhlo_builder.core.shapes import fixed, require_at_least
from strop.mhlo_builder.core.sizes import Dim, ceil_divide, product
from strop.mhlo_builder.core.tensor import Tensor
from strop.mhlo_builder.ops.creation import full
from strop.mhlo_builder.ops.elementwise import widen
from strop.mhlo_builder.ops.movement import concatenate, flip, move_axes, narrow, reshape, swap_axes
from strop.mhlo_builder.ops.padding import pad
from strop.mhlo_builder.ops.windows import Window, check_operands, convolution, with_bias


def transposed_convolution(
    x: Tensor, weight: Tensor, bias: Tensor | None, window: Window, groups: int = 1
) -> Tensor:
    """Spread `x` with a weight of (inputs, outputs / groups, *window).

    The window's padding is cut from the result. Where it is negative, the result grows.
    """
    check_operands(x, weight, window, groups)
    inputs, outputs, *sizes = weight.shape
    grouped = swap_axes(reshape(weight, [groups, inputs // groups, outputs, *sizes]), 1, 2)
    lengths = [size for size in sizes if isinstance(size, int)]
    if lengths == sizes and set(window.dilations) == {1} and set(window.strides) != {1}:
        y = _by_phases(widen(x), widen(grouped), lengths, window)
        return with_bias(y, bias).astype(x.dtype)
    weight = flip(reshape(grouped, [groups * outputs, inputs // groups, *sizes]), range(2, x.ndim))
    padding = [
        (span - 1 - before, span - 1 - after)
        for span, (before, after) in zip(window.spans, window.padding, strict=True)
    ]
    spread = pad(x, padding, interior=[stride - 1 for stride in window.strides])
    dense = Window(sizes, [1] * len(sizes), window.dilations, [(0, 0)] * len(sizes))
    return convolution(spread, weight, bias, dense, groups)


def _by_phases(x: Tensor, grouped: Tensor, lengths: Sequence[int], window: Window) -> Tensor:
    """Multiply no zeros between the elements: a position's phase decides which taps it meets."""
    rank, strides = len(lengths), [fixed(stride) for stride in window.strides]
    taps = [
        fixed(ceil_divide(length, stride)) for length, stride in zip(lengths, strides, strict=True)
    ]
    whole = [count * stride for count, stride in zip(taps, strides, strict=True)]
    weight = pad(grouped, [(0, a - b) for a, b in zip(whole, lengths, strict=True)])
    weight = reshape(weight, [*grouped.shape[:3], *_pairs(taps, strides)])

    def phases(weight: Tensor, axis: int) -> Tensor:
        """The last phases may have one tap fewer. A zero in its place would spread a NaN."""
        if axis == rank:
            return _convolved(x, weight, taps)
        at, stride, longer = 3 + 2 * axis, strides[axis], lengths[axis] % strides[axis]
        if not longer:
            return phases(weight, axis + 1)
        shorter = narrow(narrow(weight, at + 1, longer, stride - longer), at, 0, taps[axis] - 1)
        parts = narrow(weight, at + 1, 0, longer), shorter
        return concatenate([phases(part, axis + 1) for part in parts], at)

    y = phases(weight, 0)
    sizes = [count * stride for count, stride in zip(y.shape[2::2], strides, strict=True)]
    ends = zip(window.padding, whole, lengths, strict=True)
    cut = [(-before, length - padded - after) for (before, after), padded, length in ends]
    for size, (before, after) in zip(sizes, cut, strict=True):
        require_at_least(size + before + after, 1, "the size of a transposed convolution's result")
    return pad(reshape(y, [*y.shape[:2], *sizes]), cut)


def _convolved(x: Tensor, weight: Tensor, most_taps: Sequence[int]) -> Tensor:
    """Take a weight of (groups, outputs, inputs, taps, phases, taps, ...).

    Return (batch, channels, positions, phases, positions, ...).
    """
    groups, outputs, inputs = weight.shape[:3]
    taps, phases = weight.shape[3::2], weight.shape[4::2]
    rank, batch = len(taps), x.shape[0]
    counts = [size + most - 1 for size, most in zip(x.shape[2:], most_taps, strict=True)]
    shape = [batch, groups * outputs, *_pairs(counts, phases)]
    if 0 in taps:
        return full(shape, 0, x.dtype)
    weight = move_axes(weight, range(4, weight.ndim, 2), range(1, rank + 1))
    weight = reshape(weight, [groups * product(phases) * outputs, inputs, *taps])
    weight = flip(weight, range(2, x.ndim))
    padding = [(count - 1, most - 1) for count, most in zip(taps, most_taps, strict=True)]
    y = convolution(x, weight, None, Window(taps, [1] * rank, [1] * rank, padding), fixed(groups))
    y = reshape(y, [batch, groups, *phases, outputs, *counts])
    return reshape(move_axes(y, range(2, rank + 2), range(4, y.ndim, 2)), shape)


def _pairs(first: Sequence[Dim], second: Sequence[Dim]) -> list[Dim]:
    return [size for pair in zip(first, second, strict=True) for size in pair]
