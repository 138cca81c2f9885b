"""Interpolation: the operators behind `F.interpolate` and `F.grid_sample`."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from strop import mhlo_builder as hlo
from strop.converters.registry import converter, for_each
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
from strop.mhlo_builder.core.dtypes import compute_type
from strop.mhlo_builder.core.shapes import require_rank
from strop.mhlo_builder.ops.custom_gradients import straight_through
from strop.mhlo_builder.ops.movement import repeat_each

from .conventions import require_same_type

_KINDS = {  # each operator's mode, and how many axes it resizes
    **{f"upsample_nearest{rank}d": ("nearest", rank) for rank in (1, 2, 3)},
    **{f"_upsample_nearest_exact{rank}d": ("nearest-exact", rank) for rank in (1, 2, 3)},
    "upsample_linear1d": ("linear", 1),
    "upsample_bilinear2d": ("bilinear", 2),
    "upsample_trilinear3d": ("trilinear", 3),
    "upsample_bicubic2d": ("bicubic", 2),
    "_upsample_bilinear2d_aa": ("antialiased bilinear", 2),
    "_upsample_bicubic2d_aa": ("antialiased bicubic", 2),
}
_FILTERS: dict[str, tuple[Callable[[Tensor], Tensor], int]] = {  # and how far they reach
    "antialiased bilinear": (linear_filter, 1),
    "antialiased bicubic": (partial(cubic_filter, a=-0.5), 2),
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
            return repeat_each(x, axis, factor)
    # PyTorch's float32 rounding decides which element a position on a border falls to.
    step = _step(size, count, scale, hlo.float32)
    positions = (hlo.iota([count], 0, hlo.float32) + offset) * step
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
        return sample_cubic(x, positions, axis)
    return sample_linear(x, hlo.maximum(positions, 0), axis)


def _antialiased(
    x: Tensor, axis: int, count: Dim, scale: float | None, corners: bool, mode: str
) -> Tensor:
    """Shrinking stretches the filter, so that every element counts."""
    size, (weigh, reach) = x.shape[axis], _FILTERS[mode]
    if hlo.same_size(count, size):
        return x
    if corners:
        span = (size - 1) * hlo.min_size(count - 1, 1)
        step = _step(span, hlo.max_size(count - 1, 1), None, x.dtype)
    else:
        step = _step(size, count, scale, x.dtype)
    longest = (
        math.ceil(1 / scale)
        if scale and not corners
        else hlo.ceil_divide(size, hlo.max_size(count - corners, 1))
    )
    positions, stretch = (hlo.iota([count], 0, x.dtype) + 0.5) * step - 0.5, hlo.maximum(step, 1)
    return sample_filtered(
        x, positions, axis, lambda d: weigh(d / stretch), reach * longest, exclude_outside=True
    )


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
        elif mode in _FILTERS:
            y = _antialiased(y, axis, count, scale, corners, mode)
        else:
            y = _smooth(y, axis, count, scale, corners, mode == "bicubic")
    return y.astype(x.dtype)


@for_each({(f"aten::{name}.default", f"aten::{name}.vec"): kind for name, kind in _KINDS.items()})
def upsample(kind: tuple[str, int], x: Tensor, sizes: Sequence[Dim] | None, *rest: Any) -> Tensor:
    mode, rank = kind
    require_rank(x, rank + 2, "the input")
    corners, scales = (False, rest) if "nearest" in mode else (rest[0], rest[1:])
    is_listed = len(scales) == 1 and not isinstance(scales[0], float)
    return _resize(x, mode, sizes, scales[0] if is_listed else scales, corners)


@converter("aten::grid_sampler", "aten::grid_sampler_2d", "aten::grid_sampler_3d")
def grid_sampler(x: Tensor, grid: Tensor, mode: int, padding: int, corners: bool) -> Tensor:
    require_same_type(x, grid)
    how, edge = ("linear", "nearest", "cubic")[mode], ("zeros", "border", "reflection")[padding]
    y = grid_sample(x, grid, Sampler(how, edge, corners))
    if edge != "reflection" or how == "cubic":
        return y
    # PyTorch reflects first, which decides ties, and on which side of an element a slope is taken.
    grid = hlo.widen(grid)
    grid = hlo.where(abs(grid) <= 1, grid, 1 - abs((grid + 1) % 4 - 2))
    reflected = grid_sample(x, grid, Sampler(how, "border", corners))
    return reflected if how == "nearest" else straight_through(y, reflected)


@converter("aten::affine_grid_generator")
def affine_grid(theta: Tensor, size: Sequence[Dim], corners: bool) -> Tensor:
    if theta.ndim != 3 or len(size) not in (4, 5):
        raise hlo.ShapeError(f"{theta} cannot make a grid of the size {list(size)}")
    spatial, dtype = size[2:], compute_type(theta.dtype)
    hlo.require_equal(theta.shape[0], size[0], "the numbers of matrices and of images")
    hlo.require_equal(theta.shape[1], len(spatial), "a matrix's height and the number of axes")
    shares = [
        (2 * hlo.iota(spatial, axis, dtype) + (1 - length)) / hlo.max_size(length - corners, 1)
        for axis, length in enumerate(spatial)
    ]
    points = hlo.stack([*shares[::-1], hlo.full(spatial, 1, dtype)], -1)
    grid = hlo.dot_general(hlo.widen(theta), points, ([2], [-1]))
    return hlo.move_axes(grid, 1, -1).astype(theta.dtype)
