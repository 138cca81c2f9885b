"""Convolution, and windows as columns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.mhlo_builder import Dim, Tensor
from strop.mhlo_builder.composites.images.patches import fold
from strop.mhlo_builder.core.sizes import product
from strop.mhlo_builder.ops.windows import same_padding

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
