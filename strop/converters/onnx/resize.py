"""Resize."""

import math
from typing import Any

import numpy as np

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.errors import UnsupportedError
from strop.mhlo_builder import Dim, Tensor

from .conventions import listed

_ROUNDINGS = {
    "floor": hlo.floor,
    "ceil": hlo.ceil,
    "round_prefer_floor": lambda positions: hlo.ceil(positions - 0.5),
    "round_prefer_ceil": lambda positions: hlo.floor(positions + 0.5),
}


def _scaled(size: Dim, scale: float) -> Dim:
    if not 0 < scale < math.inf:
        raise hlo.ShapeError(f"a scale must be positive, but is {scale}")
    numerator, denominator = scale.as_integer_ratio()
    if denominator <= 1024:  # the product is exact, so the size can stay free
        return size * numerator // denominator
    return int(np.float32(hlo.fixed(size)) * np.float32(scale))  # as onnxruntime rounds it


def _positions(size: Dim, count: Dim, scale: float | None, mode: str) -> Tensor:
    """Return where each element of the result lies in the input."""
    number = hlo.iota([count], 0, hlo.float64)
    # Dividing last keeps a position that lies halfway between two elements exactly there.
    old, new = (size, count) if scale is None else (1, scale)
    match mode:
        case "asymmetric":
            return number * old / new
        case "align_corners":
            return number * (size - 1) / hlo.max_size(count - 1, 1)
        case "half_pixel":
            return (number + 0.5) * old / new - 0.5
        case "pytorch_half_pixel":
            centered = _positions(size, count, scale, "half_pixel")
            return hlo.where(hlo.constant(count) > 1, centered, 0)
    raise UnsupportedError(f"the coordinate transformation {mode!r} is not supported")


@converter("onnx::Resize", since=11)
def resize(
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
    *,
    antialias: int = 0,
    axes: list[int] | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Tensor:
    if mode not in ("nearest", "linear", "cubic") or nearest_mode not in _ROUNDINGS:
        raise hlo.ShapeError(f"there is no mode {mode!r} with the rounding {nearest_mode!r}")
    if antialias or (exclude_outside and mode == "cubic"):
        raise UnsupportedError("antialias and exclude_outside are not supported")
    if mode != "nearest" and not hlo.is_float(x.dtype):
        raise UnsupportedError(f"{mode} interpolation of {x.dtype} is not supported")
    resized = hlo.normalize_axes(axes, x.ndim)
    factors: Any = listed(scales)
    counts = listed(sizes)
    if bool(factors) == bool(counts) or len(factors or counts) != len(resized):
        raise hlo.ShapeError(f"either scales or sizes must have {len(resized)} entries")
    if counts and keep_aspect_ratio_policy != "stretch":
        raise UnsupportedError(f"the policy {keep_aspect_ratio_policy!r} is not supported")
    y = x if mode == "nearest" else hlo.widen(x)
    for number, axis in enumerate(resized):
        size, scale = x.shape[axis], factors[number] if factors else None
        count = counts[number] if scale is None else _scaled(size, scale)
        positions = _positions(size, count, scale, coordinate_transformation_mode)
        if count == size and scale in (None, 1):
            continue
        hlo.require_at_least(size, hlo.min_size(count, 1), "a resized axis")
        if mode == "nearest":
            y = hlo.take(y, _ROUNDINGS[nearest_mode](positions).astype(hlo.int64), axis)
        elif mode == "linear":
            y = hlo.sample_linear(y, positions, axis)
        else:
            y = hlo.sample_cubic(y, positions, axis, cubic_coeff_a)
    return y.astype(x.dtype)
