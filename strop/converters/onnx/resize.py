"""Resizing images, and reading them at a grid of points."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from strop import mhlo_builder as hlo
from strop.converters.registry import converter, current_node
from strop.errors import UnsupportedError
from strop.mhlo_builder import Dim, Tensor
from strop.mhlo_builder.composites.images.grid_sample import Sampler, grid_sample
from strop.mhlo_builder.composites.images.resize import (
    cubic_filter,
    linear_filter,
    sample_cubic,
    sample_filtered,
    sample_linear,
)
from strop.mhlo_builder.ops.elementwise import uniform_value
from strop.mhlo_builder.ops.movement import unstack

from .conventions import as_real, listed, one_of

_ROUNDINGS = {
    "floor": hlo.floor,
    "ceil": hlo.ceil,
    "round_prefer_floor": lambda positions: hlo.ceil(positions - 0.5),
    "round_prefer_ceil": lambda positions: hlo.floor(positions + 0.5),
}
_CROP = "tf_crop_and_resize"
_TRANSFORMATIONS = ("align_corners", "asymmetric", "half_pixel", "pytorch_half_pixel", _CROP)


@dataclass(frozen=True)
class _Axis:
    """An axis of `size` elements that gets `count`. Its scale is the fraction `new / old`."""

    number: int
    size: Dim
    count: Dim
    new: Dim
    old: Dim

    def positions(self, transformation: str, region: Sequence[Tensor]) -> Tensor:
        """Return where each element of the result lies in the input."""
        index, size, count = hlo.iota([self.count], 0, hlo.float64), self.size, self.count
        several, gaps = hlo.constant(count) > 1, hlo.max_size(count - 1, 1)
        # Dividing last keeps a position that lies halfway between two elements exactly there.
        center = (index + 0.5) * self.old / self.new
        match transformation:
            case "asymmetric":
                return index * self.old / self.new
            case "align_corners":
                return index * (size - 1) / gaps
            case "half_pixel":
                return center - 0.5
            case "pytorch_half_pixel":
                return hlo.where(several, center - 0.5, 0)
            case "tf_half_pixel_for_nn":
                return center
            case "half_pixel_symmetric":
                return ((2 * index + 1 - count) * self.old / self.new + (size - 1)) * 0.5
        start, end = (bound * (size - 1) for bound in region)
        return start + hlo.where(several, index * (end - start) / gaps, (end - start) * 0.5)


def _by_scale(number: int, size: Dim, scale: float) -> _Axis:
    if not 0 < scale < math.inf:
        raise hlo.ShapeError(f"a scale must be positive, but is {scale}")
    new, old = scale.as_integer_ratio()
    if old <= 1024:  # the product is exact, so the size can stay free
        return _Axis(number, size, size * new // old, new, old)
    count = int(np.float32(hlo.fixed(size)) * np.float32(scale))  # as onnxruntime rounds it
    return _Axis(number, size, count, new, old)


def _plan(
    x: Tensor, numbers: Sequence[int], scales: Any, counts: Sequence[Dim], policy: str
) -> list[_Axis]:
    one_of("keep_aspect_ratio_policy", policy, "stretch", "not_larger", "not_smaller")
    if bool(scales) == bool(counts) or len(scales or counts) != len(numbers):
        raise hlo.ShapeError(f"either scales or sizes must have {len(numbers)} entries")
    if scales:
        return [_by_scale(n, x.shape[n], scale) for n, scale in zip(numbers, scales, strict=True)]
    axes = [_Axis(n, x.shape[n], c, c, x.shape[n]) for n, c in zip(numbers, counts, strict=True)]
    if policy == "stretch":
        return axes
    new, old = axes[0].new, axes[0].old
    for axis in axes:
        hlo.require_at_least(axis.size, 1, "an axis whose aspect ratio is kept")
        if (axis.new * old < new * axis.old) == (policy == "not_larger"):
            new, old = axis.new, axis.old
    return [_Axis(a.number, a.size, (2 * a.size * new + old) // (2 * old), new, old) for a in axes]


def _regions(roi: Tensor | None, count: int) -> list[list[Tensor]]:
    """Return where each axis' region starts and ends, as shares of the axis."""
    if roi is None:
        raise hlo.ShapeError(f"{_CROP} needs the input roi")
    hlo.require_equal(roi.size, 2 * count, "the numbers of roi's entries and of the axes' ends")
    pairs = hlo.reshape(roi.astype(hlo.float64), [2, count])
    return [unstack(pair, 0) for pair in unstack(pairs, 1)]


def _interpolable(x: Tensor) -> Tensor:
    if x.dtype == hlo.bool_:
        raise UnsupportedError("bool cannot be interpolated")
    return as_real(x)


def _saturated(y: Tensor, dtype: hlo.DType) -> Tensor:
    """Convert to the nearest value of the type."""
    if not hlo.is_integer(dtype):
        return y.astype(dtype)
    limits, y = np.iinfo(dtype), hlo.round_even(y)
    return hlo.where(y >= limits.max, limits.max, hlo.maximum(y, limits.min).astype(dtype))


@dataclass(frozen=True)
class _Method:
    """The attributes that say how to read an axis between its elements."""

    mode: str = "nearest"
    nearest_mode: str = "round_prefer_floor"
    cubic_coeff_a: float = -0.75
    antialias: int = 0
    exclude_outside: int = 0

    def __post_init__(self) -> None:
        one_of("mode", self.mode, "nearest", "linear", "cubic")
        one_of("nearest_mode", self.nearest_mode, *_ROUNDINGS)
        if self.antialias and self.mode == "nearest":
            raise hlo.ShapeError("antialias needs the mode linear or cubic")

    def sample(self, x: Tensor, axis: _Axis, positions: Tensor) -> Tensor:
        hlo.require_at_least(axis.size, hlo.min_size(axis.count, 1), "a resized axis")
        if self.mode == "nearest":
            return hlo.take(x, _ROUNDINGS[self.nearest_mode](positions), axis.number)
        if self.antialias or (self.exclude_outside and self.mode == "cubic"):
            return self._filter(x, axis, positions)
        if self.mode == "linear":
            # On the last element, its copy's weight of 0 would make NaN of an infinity.
            positions = hlo.where(positions == axis.size - 1, positions + 0.5, positions)
            return sample_linear(x, positions, axis.number)
        return sample_cubic(x, positions, axis.number, self.cubic_coeff_a)

    def _filter(self, x: Tensor, axis: _Axis, positions: Tensor) -> Tensor:
        """Antialiasing widens the filter by as much as the axis shrinks."""
        new = hlo.max_size(axis.new, 1)
        old, new = (hlo.max_size(axis.old, new), new) if self.antialias else (1, 1)

        def weigh(distance: Tensor) -> Tensor:
            if self.mode == "linear":
                return linear_filter(distance * new / old)
            return cubic_filter(distance * new / old, self.cubic_coeff_a)

        reach = hlo.ceil_divide(old * (1 if self.mode == "linear" else 2), new)
        return sample_filtered(
            x, positions, axis.number, weigh, reach, exclude_outside=bool(self.exclude_outside)
        )


@converter("onnx::Resize", since=11)
def resize(
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | list[float] | None = None,
    sizes: Tensor | None = None,
    *,
    axes: list[int] | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    **options: Any,
) -> Tensor:
    method, transformation = _Method(**options), coordinate_transformation_mode
    rare = "half_pixel_symmetric", "tf_half_pixel_for_nn"
    one_of("coordinate_transformation_mode", transformation, *_TRANSFORMATIONS, *rare)
    numbers = hlo.normalize_axes(axes or None, x.ndim)
    plan = _plan(x, numbers, listed(scales), listed(sizes), keep_aspect_ratio_policy)
    regions = _regions(roi, len(plan)) if transformation == _CROP else [[]] * len(plan)
    y, outside = x if method.mode == "nearest" else _interpolable(x), []
    for axis, region in zip(plan, regions, strict=True):
        if axis.new == axis.old and [*map(uniform_value, region)] in ([], [0, 1]):
            continue
        positions = axis.positions(transformation, region)
        y = method.sample(y, axis, positions)
        if region:
            beyond = (positions < 0) | (positions > axis.size - 1)
            outside.append(hlo.expand_dims(beyond, range(1, x.ndim - axis.number)))
    y = y if method.mode == "nearest" else _saturated(y, x.dtype)
    for beyond in outside:
        fill = _saturated(hlo.constant(extrapolation_value, hlo.float64), x.dtype)
        y = hlo.where(beyond, fill, y)
    return y


@converter("onnx::Upsample", since=7)
@converter("onnx::Resize", since=10)
def resize_10(x: Tensor, scales: Tensor | list[float], *, mode: str = "nearest") -> Tensor:
    """These leave the positions unsaid, so they are onnxruntime's."""
    one_of("mode", mode, "nearest", "linear")
    plan = _plan(x, range(x.ndim), listed(scales), [], "stretch")
    y = x if mode == "nearest" else _interpolable(x)
    for axis in plan:
        shrinks = axis.new < axis.old
        if shrinks and current_node().schema == "onnx::Upsample":
            raise hlo.ShapeError(f"Upsample's scales must be at least 1, but are {listed(scales)}")
        if axis.new != axis.old:
            method = _Method(mode, "ceil" if shrinks else "floor")
            y = method.sample(y, axis, axis.positions("asymmetric", []))
    return y if mode == "nearest" else _saturated(y, x.dtype)


@converter("com.microsoft::GridSample")
@converter("onnx::GridSample", since=16)
def grid_sample_16(x: Tensor, grid: Tensor, *, mode: str = "bilinear", **options: Any) -> Tensor:
    one_of("mode", mode, "nearest", "bilinear", "bicubic")
    return grid_sample_20(x, grid, mode=mode.removeprefix("bi"), **options)


@converter("onnx::GridSample", since=20)
def grid_sample_20(
    x: Tensor,
    grid: Tensor,
    *,
    align_corners: int = 0,
    mode: str = "linear",
    padding_mode: str = "zeros",
) -> Tensor:
    sampler = Sampler(mode, padding_mode, bool(align_corners))
    if mode == "nearest" or hlo.is_float(x.dtype):
        return grid_sample(x, grid, sampler)
    return grid_sample(_interpolable(x), grid, sampler).astype(x.dtype)
