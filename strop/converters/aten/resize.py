"""Interpolation: the operators behind `F.interpolate`."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.errors import UnsupportedError
from strop.mhlo_builder import Dim, Tensor

from .movement import repeat_interleave

_OPERATORS = {  # their mode, and how many axes they resize
    **{f"upsample_nearest{rank}d": ("nearest", rank) for rank in (1, 2, 3)},
    **{f"_upsample_nearest_exact{rank}d": ("nearest-exact", rank) for rank in (1, 2, 3)},
    "upsample_linear1d": ("linear", 1),
    "upsample_bilinear2d": ("bilinear", 2),
    "upsample_trilinear3d": ("trilinear", 3),
    "upsample_bicubic2d": ("bicubic", 2),
}


def _scaled(size: Dim, scale: float) -> Dim:
    numerator, denominator = float(scale).as_integer_ratio()
    if denominator <= 1024:  # the product is exact, so the size can stay free
        return size * numerator // denominator
    return math.floor(hlo.fixed(size) * scale)


def _step(size: Dim, count: Dim, scale: float | None, dtype: hlo.DType) -> Tensor:
    """Return the distance between samples. A given scale counts, not the rounded sizes."""
    if scale and scale > 0:
        return hlo.constant(1 / scale, dtype)
    return hlo.constant(size, dtype) / hlo.constant(count, dtype)


def _nearest(x: Tensor, axis: int, count: Dim, scale: float | None, offset: float) -> Tensor:
    size = x.shape[axis]
    for factor in (1, 2, 4, 8):
        if count == size * factor and scale in (None, factor):
            return repeat_interleave(x, factor, axis)
    # PyTorch's float32 rounding decides which element a position on a border falls to.
    positions = (hlo.iota([count], 0, hlo.float32) + offset) * _step(
        size, count, scale, hlo.float32
    )
    return hlo.take(x, positions.astype(hlo.int64), axis)


def _ignores_scale(size: Dim, count: Dim, scale: float, counts: Sequence[Dim]) -> bool:
    """PyTorch's kernel for small images goes by the sizes, if they stay or double."""
    return (
        len(counts) == 2
        and 1 < scale < 3
        and scale != 2
        and (hlo.same_size(count, size) or hlo.same_size(count, 2 * size))
        and counts[0] + counts[1] <= 128
    )


def _smooth(
    x: Tensor, axis: int, count: Dim, scale: float | None, corners: bool, cubic: bool
) -> Tensor:
    size, number = x.shape[axis], hlo.iota([count], 0, x.dtype)
    if not cubic and (count == size or (scale and scale != 1 and hlo.same_size(count, size))):
        return x
    if corners:
        positions = number * _step(size - 1, hlo.max_size(count - 1, 1), None, x.dtype)
    else:
        positions = (number + 0.5) * _step(size, count, scale, x.dtype) - 0.5
    if cubic:
        return hlo.sample_cubic(x, positions, axis)
    return hlo.sample_linear(x, hlo.maximum(positions, 0), axis)


def _resize(
    x: Tensor,
    mode: str,
    sizes: Sequence[Dim] | None,
    scales: Sequence[float | None] | None,
    corners: bool,
) -> Tensor:
    given: Any = scales if sizes is None else sizes
    if given is None or len(given) != x.ndim - 2:
        raise hlo.ShapeError(f"cannot resize {x} by {given} in the mode {mode!r}")
    is_nearest = mode.startswith("nearest")
    if not is_nearest and not hlo.is_float(x.dtype):
        raise UnsupportedError(f"{mode} interpolation of {x.dtype} is not supported")
    y = x if is_nearest else hlo.widen(x)
    counts = list(map(_scaled, x.shape[2:], given)) if sizes is None else sizes
    for axis, count in reversed(list(enumerate(counts, 2))):
        hlo.require_at_least(x.shape[axis], 1, "a resized axis")
        hlo.require_at_least(count, 1, "the size to resize to")
        scale = scales[axis - 2] if scales else None
        if mode == "nearest" and scale and _ignores_scale(x.shape[axis], count, scale, counts):
            scale = None
        if is_nearest:
            y = _nearest(y, axis, count, scale, 0 if mode == "nearest" else 0.5)
        else:
            y = _smooth(y, axis, count, scale, corners, mode == "bicubic")
    return y.astype(x.dtype)


def _upsample(mode: str, rank: int) -> Callable[..., Tensor]:
    def convert(x: Tensor, sizes: Sequence[Dim] | None, *options: Any) -> Tensor:
        hlo.require_equal(x.ndim, rank + 2, f"the input's rank and {rank + 2}")
        corners, scales = (False, options) if "nearest" in mode else (options[0], options[1:])
        is_listed = len(scales) == 1 and not isinstance(scales[0], float)
        return _resize(x, mode, sizes, scales[0] if is_listed else scales, corners)

    return convert


for _name, (_mode, _rank) in _OPERATORS.items():
    converter(f"aten::{_name}.default", f"aten::{_name}.vec")(_upsample(_mode, _rank))
