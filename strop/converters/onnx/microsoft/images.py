"""Sampling, convolution and pooling of images."""

from collections.abc import Sequence
from typing import Any

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.mhlo_builder import Dim, Tensor
from strop.mhlo_builder.composites.images.grid_sample import Sampler
from strop.mhlo_builder.core.shapes import require_rank, require_shape
from strop.mhlo_builder.ops.movement import unstack

from .. import windows
from ..conventions import listed, one_of, require_integers, with_options_of


@converter("com.microsoft::CropAndResize")
def crop_and_resize(
    x: Tensor,
    boxes: Tensor,
    images: Tensor,
    size: Tensor,
    *,
    extrapolation_value: float = 0.0,
    mode: str = "bilinear",
) -> Tensor:
    one_of("mode", mode, "bilinear", "nearest")
    require_rank(x, 4, "the input")
    require_shape(boxes.shape, [images.size, 4], "rois")
    require_integers(images, size)
    require_shape(size.shape, [2], "crop_size")
    (top, left, bottom, right), (height, width) = unstack(hlo.widen(boxes), 1), listed(size)
    rows, columns, image = hlo.broadcast(
        hlo.expand_dims(_spaced(top, bottom, height, x.shape[2] - 1), 2),
        hlo.expand_dims(_spaced(left, right, width, x.shape[3] - 1), 1),
        hlo.reshape(hlo.checked_index(images, x.shape[0], wrap=False), [images.size, 1, 1]),
    )
    inside = (rows >= 0) & (rows <= x.shape[2] - 1) & (columns >= 0) & (columns <= x.shape[3] - 1)
    if mode == "nearest":  # halves round up
        rows, columns = hlo.floor(rows + 0.5), hlo.floor(columns + 0.5)
    y = Sampler(mode.removeprefix("bi"), "border")(hlo.widen(x), image, [rows, columns])
    y = hlo.where(hlo.expand_dims(inside, -1), y, extrapolation_value)
    return hlo.move_axes(y, -1, 1).astype(x.dtype)


def _spaced(first: Tensor, last: Tensor, count: Dim, extent: Dim) -> Tensor:
    """Return `count` positions between each pair of shares of the extent. One is their middle."""
    hlo.require_at_least(count, 1, "a crop's size")
    first, last, step = hlo.expand_dims(first, 1), hlo.expand_dims(last, 1), hlo.iota([count])
    stride = (last - first) * extent / hlo.max_size(count - 1, 1)
    positions = first * extent + step.astype(first.dtype) * stride
    positions = hlo.where(step == count - 1, last * extent, positions)  # not rounded past an edge
    return hlo.where(hlo.constant(count) == 1, (first + last) * 0.5 * extent, positions)


@converter("com.microsoft::ConvTransposeWithDynamicPads")
def conv_transpose(
    x: Tensor,
    weight: Tensor,
    pads: Tensor | None,
    bias: Tensor | None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    output_padding: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Tensor:
    require_integers(pads)
    return windows.conv_transpose(
        x,
        weight,
        bias,
        auto_pad=auto_pad,
        dilations=dilations,
        group=group,
        kernel_shape=kernel_shape,
        output_padding=output_padding,
        pads=[*map(hlo.fixed, listed(pads) or ())],
        strides=strides,
    )


@converter("com.microsoft::NhwcMaxPool")
@with_options_of(windows.window_of)
def max_pool(x: Tensor, *, kernel_shape: Sequence[int], **options: Any) -> Tensor:
    x = hlo.move_axes(x, -1, 1)
    return hlo.move_axes(
        hlo.max_pool(x, windows.window_of(x.shape, kernel_shape, **options)), 1, -1
    )
