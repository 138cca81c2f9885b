"""Constants, shapes, ranges and changes of type."""

from typing import Any

import numpy as np

from strop import mhlo_builder as hlo
from strop.converters.registry import converter, current_node
from strop.errors import ModelError, UnsupportedError
from strop.mhlo_builder import Tensor
from strop.mhlo_builder.composites.quantized import quantization
from strop.mhlo_builder.core import dtypes
from strop.mhlo_builder.core.opcodes import Op
from strop.mhlo_builder.core.shapes import is_zero, require_rank
from strop.mhlo_builder.ops.creation import above_diagonal

from .conventions import NO_STRINGS, element_type, listed, one_of, scalar

_EXACT = 2**24  # float32 holds every integer below this


@converter("onnx::Constant")
def constant(**attributes: Any) -> Tensor:
    if len(attributes) != 1:
        raise ModelError(f"a constant needs exactly one attribute, but has {list(attributes)}")
    ((name, value),) = attributes.items()
    if name.startswith("value_string"):
        raise UnsupportedError(NO_STRINGS)
    return hlo.constant(value, hlo.int64 if name.startswith("value_int") else None)


@converter("onnx::ConstantOfShape", since=9)
def constant_of_shape(shape: Tensor, *, value: np.ndarray | None = None) -> Tensor:
    fill = hlo.constant(0.0 if value is None else value)
    return hlo.broadcast_to(hlo.reshape(fill, []), listed(shape))


@converter("onnx::Shape")
def shape(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return hlo.constant(x.shape[start:end], hlo.int64)


@converter("onnx::Size")
def size(x: Tensor) -> Tensor:
    return hlo.constant(x.size, hlo.int64)


@converter("onnx::Range", since=11)
def range_(start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: int = 1) -> Tensor:
    """The elements are computed in 64 bits, which is as precise as any `stash_type` asks for."""
    first, step = scalar(start), scalar(delta)
    # A float range up to a size is counted in integers, so that the size stays free.
    is_whole = limit.op == Op.CONVERT and limit.operands[0].dtype == hlo.int64
    if is_whole and limit.dtype in (hlo.float32, hlo.float64) and first % 1 == step % 1 == 0:
        last = scalar(limit.operands[0])
        room = hlo.max_size(_EXACT - hlo.max_size(last, -last), 0)
        if isinstance(last, hlo.Size) and not is_zero(room):
            return hlo.arange(int(first), last, int(step), start.dtype)
    return hlo.arange(first, scalar(limit), step, start.dtype)


@converter("onnx::Cast", since=6)
def cast(x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return _cast(x, element_type(to), saturate, round_mode)


@converter("onnx::CastLike", since=15)
def cast_like(x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return _cast(x, like.dtype, saturate, round_mode)


def _cast(x: Tensor, dtype: hlo.DType, saturate: int, round_mode: str) -> Tensor:
    if dtype == dtypes.float8_e8m0fnu:
        return _power_of_two(x, saturate, round_mode)
    if saturate and dtype in dtypes.NARROW and hlo.is_float(dtype):
        return quantization.saturate(x, dtype)
    return x.astype(dtype)


def _power_of_two(x: Tensor, saturate: int, round_mode: str) -> Tensor:
    """Round to an e8m0, which is an exponent alone. Every one is a normal float64."""
    carries = {"up": 2**52 - 1, "nearest": 2**51, "down": 0}
    one_of("round_mode", round_mode, *carries)
    magnitude, nan = abs(x.astype(hlo.float64)), 255
    bits = hlo.bitcast(magnitude, hlo.int64) + carries[round_mode]
    code = hlo.shift_right(bits, 52) - (1023 - 127)
    in_range = (magnitude >= 2.0**-127) & (magnitude <= 2.0**127)
    is_number = ~hlo.is_nan(magnitude) if saturate else in_range
    code = hlo.where(is_number, hlo.clamp(code, 0, nan - 1), nan)
    return hlo.bitcast(code.astype(hlo.uint8), dtypes.float8_e8m0fnu)


@converter("onnx::EyeLike", since=9)
def eye_like(x: Tensor, *, dtype: int | None = None, k: int = 0) -> Tensor:
    require_rank(x, 2, "the input")
    diagonal = above_diagonal(x.shape) == k
    return diagonal.astype(x.dtype if dtype is None else element_type(dtype))


@converter("onnx::OneHot", since=9)
def one_hot(indices: Tensor, depth: Tensor, values: Tensor, *, axis: int = -1) -> Tensor:
    count, axis = scalar(depth.astype(hlo.int64)), hlo.normalize_axis(axis, indices.ndim + 1)
    hlo.require_at_least(count, 1, "the depth")
    index = hlo.expand_dims(indices.astype(hlo.int64), axis)
    if (current_node().opset or 0) >= 11:
        index = hlo.where(index < 0, index + count, index)
    off, on = (hlo.reshape(value, []) for value in hlo.split(values, [1, 1], 0))
    shape = [*indices.shape[:axis], count, *indices.shape[axis:]]
    return hlo.where(index == hlo.iota(shape, axis), on, off)
