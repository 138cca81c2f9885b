"""Convolution, pooling, and windows as columns."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.mhlo_builder import Dim, Tensor
from strop.mhlo_builder.composites.patches import fold
from strop.mhlo_builder.sizes import product
from strop.mhlo_builder.windows import same_padding

Ints = Sequence[int]


def per_axis(values: Sequence[Any], rank: int) -> list[Any]:
    return list(values) * rank if len(values) == 1 else list(values)


def window_of(
    rank: int,
    sizes: Sequence[Dim],
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    ceil_mode: bool = False,
) -> hlo.Window:
    for amount in padding:
        hlo.require_at_least(amount, 0, "the padding")
    both = [(amount, amount) for amount in per_axis(padding, rank)]
    strides = per_axis(stride or sizes, rank)
    return hlo.Window(per_axis(sizes, rank), strides, per_axis(dilation, rank), both, ceil_mode)


@converter("aten::_convolution", "aten::convolution")
def convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Ints,
    padding: Ints | str,
    dilation: Ints,
    transposed: bool,
    output_padding: Ints,
    groups: int,
    *backend_options: bool,
) -> Tensor:
    rank, sizes = weight.ndim - 2, weight.shape[2:]
    if x.ndim == rank + 1:
        options = stride, padding, dilation, transposed, output_padding, groups
        return hlo.squeeze(convolution(hlo.expand_dims(x, 0), weight, bias, *options), 0)
    window = window_of(rank, sizes, stride, [0] if isinstance(padding, str) else padding, dilation)
    if isinstance(padding, str) and padding not in ("valid", "same"):
        raise hlo.ShapeError(f"there is no padding {padding!r}")
    if padding == "same":
        if any(step != 1 for step in stride):
            raise hlo.ShapeError(f"the padding 'same' needs a stride of 1, not {stride}")
        hlo.require_equal(x.ndim, weight.ndim, "the input's and the weight's ranks")
        window = replace(
            window, padding=same_padding(x.shape[2:], sizes, window.strides, window.dilations)
        )
    if not transposed:
        return hlo.convolution(x, weight, bias, window, groups)
    ends = zip(window.padding, per_axis(output_padding, rank), strict=True)
    window = replace(window, padding=[(before, after - extra) for (before, after), extra in ends])
    return hlo.transposed_convolution(x, weight, bias, window, groups)


@converter("aten::conv1d", "aten::conv2d", "aten::conv3d", "aten::_convolution_mode")
def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Ints,
    padding: Ints | str,
    dilation: Ints,
    groups: int,
) -> Tensor:
    return convolution(x, weight, bias, stride, padding, dilation, False, [0], groups)


@converter("aten::conv_transpose1d", "aten::conv_transpose2d", "aten::conv_transpose3d")
def conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Ints,
    padding: Ints,
    output_padding: Ints,
    groups: int,
    dilation: Ints,
) -> Tensor:
    return convolution(x, weight, bias, stride, padding, dilation, True, output_padding, groups)


def require_poolable(x: Tensor, window: hlo.Window) -> None:
    rank = len(window.sizes)
    if x.ndim not in (rank + 1, rank + 2):
        raise hlo.ShapeError(f"pooling over {rank} axes does not fit {x}")
    for size, (amount, _) in zip(window.sizes, window.padding, strict=True):
        hlo.require_at_least(size, 2 * amount, "a window, which is twice its padding or more,")
    for size in x.shape[-rank:]:
        hlo.require_at_least(size, 1, "a pooled size")


def _max_pool(rank: int) -> Callable[..., Tensor]:
    def convert(
        x: Tensor, sizes: Ints, stride: Ints, padding: Ints, dilation: Ints, ceil_mode: bool
    ) -> Tensor:
        window = window_of(rank, sizes, stride, padding, dilation, ceil_mode)
        require_poolable(x, window)
        return hlo.max_pool(x, window)

    return convert


def _average_pool(rank: int) -> Callable[..., Tensor]:
    def convert(
        x: Tensor,
        sizes: Ints,
        stride: Ints,
        padding: Ints,
        ceil_mode: bool,
        count_padding: bool,
        divisor: int | None = None,
    ) -> Tensor:
        window = window_of(rank, sizes, stride, padding, [1], ceil_mode)
        require_poolable(x, window)
        if divisor == 0:
            raise hlo.ShapeError("the divisor must not be 0")
        if divisor is None:
            return hlo.average_pool(x, window, count_padding=count_padding)
        return (hlo.reduce_window(hlo.widen(x), "add", window) / divisor).astype(x.dtype)

    return convert


for _rank in (1, 2, 3):
    converter(f"aten::max_pool{_rank}d")(_max_pool(_rank))
    converter(f"aten::avg_pool{_rank}d")(_average_pool(_rank))


@converter(
    "aten::adaptive_avg_pool1d",
    "aten::adaptive_avg_pool2d",
    "aten::adaptive_avg_pool3d",
    "aten::_adaptive_avg_pool2d",
    "aten::_adaptive_avg_pool3d",
)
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
    return hlo.sum(hlo.where(positions < end, picked, 0), axis + 1) / hlo.squeeze(
        end - start, 1
    ).astype(x.dtype)


@converter("aten::im2col")
def im2col(x: Tensor, sizes: Ints, dilation: Ints, padding: Ints, stride: Ints) -> Tensor:
    if x.ndim not in (3, 4):
        raise hlo.ShapeError(f"{x} is neither an image nor a batch of them")
    window = window_of(2, sizes, stride, padding, dilation)
    counts, padded = window.counts(x.shape[-2:]), hlo.pad(x, window.padding)
    places = replace(window, padding=[(0, 0)] * 2).coordinates(counts)
    patches = hlo.move_axes(hlo.gather(padded, places, [-2, -1]), range(4), [-2, -1, -4, -3])
    rows = x.shape[-3] * product(window.sizes)
    return hlo.reshape(patches, [*x.shape[:-3], rows, product(counts)])


@converter("aten::col2im")
def col2im(
    x: Tensor, output_size: Sequence[Dim], sizes: Ints, dilation: Ints, padding: Ints, stride: Ints
) -> Tensor:
    window, spatial = window_of(2, sizes, stride, padding, dilation), per_axis(output_size, 2)
    if x.ndim == 2:
        return hlo.squeeze(fold(hlo.expand_dims(x, 0), spatial, window), 0)
    return fold(x, spatial, window)
