"""Convolution and pooling."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from strop import mhlo_builder as hlo
from strop.converters.registry import converter, current_node
from strop.mhlo_builder import Dim, Tensor


def _window(
    x: Tensor,
    kernel_shape: Sequence[Dim],
    *,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> hlo.Window:
    rank = len(kernel_shape)
    hlo.require_equal(x.ndim, rank + 2, "the input's rank and the window's plus 2")
    pads = pads if pads and auto_pad == "NOTSET" else [0] * 2 * rank
    padding = list(zip(pads[: len(pads) // 2], pads[len(pads) // 2 :], strict=False))
    rounds_up = bool(ceil_mode) and auto_pad == "NOTSET"
    window = hlo.Window(
        kernel_shape, strides or [1] * rank, dilations or [1] * rank, padding, rounds_up
    )
    if auto_pad in ("NOTSET", "VALID"):
        return window
    if auto_pad not in ("SAME_UPPER", "SAME_LOWER"):
        raise hlo.ShapeError(f"there is no auto_pad {auto_pad!r}")
    same = hlo.same_padding(x.shape[2:], kernel_shape, window.strides, window.dilations)
    return replace(window, padding=same if auto_pad == "SAME_UPPER" else [(b, a) for a, b in same])


@converter("onnx::Conv")
def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    *,
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    **options: Any,
) -> Tensor:
    return hlo.convolution(
        x, weight, bias, _window(x, kernel_shape or weight.shape[2:], **options), group
    )


@converter("onnx::ConvTranspose")
def conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    *,
    auto_pad: str = "NOTSET",
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    output_padding: Sequence[int] = (),
    output_shape: Sequence[int] = (),
    **options: Any,
) -> Tensor:
    window = _window(x, kernel_shape or weight.shape[2:], **options)
    padding = []
    for axis, (size, stride, span) in enumerate(
        zip(x.shape[2:], window.strides, window.spans, strict=True)
    ):
        before, after = window.padding[axis]
        extra = output_padding[axis] if output_padding else 0
        if output_shape or auto_pad.startswith("SAME"):
            wanted = output_shape[axis - len(window.spans)] if output_shape else size * stride
            total = (size - 1) * stride + span + extra - wanted
            cut = hlo.max_size(total, 0)  # an output that is too small grows at its end
            before = cut // 2 if auto_pad == "SAME_UPPER" else cut - cut // 2
            after = total - before
        padding.append((before, after - extra))
    return hlo.transposed_convolution(x, weight, bias, replace(window, padding=padding), group)


@converter("onnx::MaxPool")
def max_pool(
    x: Tensor, *, storage_order: int = 0, **options: Any
) -> Tensor | tuple[Tensor, Tensor]:
    window = _window(x, **options)
    y = hlo.max_pool(x, window)
    return y if current_node().outputs == 1 else (y, _positions(x, y, window, bool(storage_order)))


def _positions(x: Tensor, largest: Tensor, window: hlo.Window, column_major: bool) -> Tensor:
    """Return where in the flattened input each window first has its largest element."""
    rank, spatial = len(window.sizes), x.shape[2:]
    grid = [*largest.shape[2:], *window.sizes]
    coordinates = [
        hlo.iota(grid, axis) * window.strides[axis]
        + hlo.iota(grid, rank + axis) * window.dilations[axis]
        - window.padding[axis][0]
        for axis in range(rank)
    ]
    candidates = hlo.move_axes(hlo.gather(x, coordinates, range(2, x.ndim)), [-2, -1], [0, 1])
    found = (candidates == hlo.expand_dims(largest, range(-rank, 0))) | hlo.is_nan(candidates)
    position = hlo.constant(0)
    for coordinate, size in zip(coordinates, spatial, strict=True):
        found &= (coordinate >= 0) & (coordinate < size)
        position = position * size + coordinate
    first = hlo.amin(hlo.where(found, position, hlo.product(spatial)), range(-rank, 0))
    if column_major:
        parts = (
            first / hlo.product(spatial[a + 1 :]) % spatial[a] * hlo.product(spatial[:a])
            for a in range(rank)
        )
        first = sum(parts, hlo.constant(0))
    plane = hlo.iota(largest.shape, 0) * x.shape[1] + hlo.iota(largest.shape, 1)
    return plane * hlo.product(spatial) + first


@converter("onnx::AveragePool")
def average_pool(x: Tensor, *, count_include_pad: int = 0, **options: Any) -> Tensor:
    return hlo.average_pool(x, _window(x, **options), count_padding=bool(count_include_pad))


@converter("onnx::GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    return hlo.mean(x, range(2, x.ndim), keepdims=True)


@converter("onnx::GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return hlo.amax(x, range(2, x.ndim), keepdims=True)
