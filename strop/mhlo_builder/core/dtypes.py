"""Element types, which are numpy's and those of ml_dtypes."""

from functools import cache
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

from strop.errors import UnsupportedError

DType: TypeAlias = np.dtype[Any]
"""A tensor's element type, which is a numpy dtype."""

bool_: DType = np.dtype(np.bool_)
"""True or false, in one byte."""
int8: DType = np.dtype(np.int8)
"""Signed integers of 8 bits."""
int16: DType = np.dtype(np.int16)
"""Signed integers of 16 bits."""
int32: DType = np.dtype(np.int32)
"""Signed integers of 32 bits."""
int64: DType = np.dtype(np.int64)
"""Signed integers of 64 bits."""
uint8: DType = np.dtype(np.uint8)
"""Unsigned integers of 8 bits."""
uint16: DType = np.dtype(np.uint16)
"""Unsigned integers of 16 bits."""
uint32: DType = np.dtype(np.uint32)
"""Unsigned integers of 32 bits."""
uint64: DType = np.dtype(np.uint64)
"""Unsigned integers of 64 bits."""
float16: DType = np.dtype(np.float16)
"""IEEE floats of 16 bits."""
bfloat16: DType = np.dtype(ml_dtypes.bfloat16)
"""Floats of 16 bits that have the range of float32."""
float32: DType = np.dtype(np.float32)
"""IEEE floats of 32 bits."""
float64: DType = np.dtype(np.float64)
"""IEEE floats of 64 bits."""
float8_e8m0fnu: DType = np.dtype(ml_dtypes.float8_e8m0fnu)

# Types of 8 bits or fewer, stored one element per byte. Their `kind` says nothing useful.
_NARROW_FLOATS = {
    np.dtype(ml_dtypes.float8_e4m3fn): "f8E4M3FN",
    np.dtype(ml_dtypes.float8_e4m3fnuz): "f8E4M3FNUZ",
    np.dtype(ml_dtypes.float8_e5m2): "f8E5M2",
    np.dtype(ml_dtypes.float8_e5m2fnuz): "f8E5M2FNUZ",
    float8_e8m0fnu: "f8E8M0FNU",
    np.dtype(ml_dtypes.float6_e2m3fn): "f6E2M3FN",
    np.dtype(ml_dtypes.float6_e3m2fn): "f6E3M2FN",
    np.dtype(ml_dtypes.float4_e2m1fn): "f4E2M1FN",
}
_NARROW_SIGNED = {np.dtype(ml_dtypes.int4): "i4", np.dtype(ml_dtypes.int2): "i2"}
_NARROW_UNSIGNED = {np.dtype(ml_dtypes.uint4): "ui4", np.dtype(ml_dtypes.uint2): "ui2"}
NARROW: dict[DType, str] = _NARROW_FLOATS | _NARROW_SIGNED | _NARROW_UNSIGNED

MLIR_NAMES = {
    bool_: "i1",
    **{dtype: f"i{8 * dtype.itemsize}" for dtype in (int8, int16, int32, int64)},
    **{dtype: f"ui{8 * dtype.itemsize}" for dtype in (uint8, uint16, uint32, uint64)},
    **{dtype: f"f{8 * dtype.itemsize}" for dtype in (float16, float32, float64)},
    bfloat16: "bf16",
    **NARROW,
}


def supported(dtype: Any) -> DType:
    """Return the element type, or refuse one that strop lacks."""
    if (dtype := np.dtype(dtype)) not in MLIR_NAMES:
        raise UnsupportedError(f"the element type {dtype} is not supported")
    return dtype


@cache
def is_float(dtype: DType) -> bool:
    """Return whether it is a floating-point type, of any width."""
    return dtype.kind == "f" or dtype == bfloat16 or dtype in _NARROW_FLOATS


def is_integer(dtype: DType) -> bool:
    """Return whether it is a signed or unsigned integer type. Bool is neither."""
    return dtype.kind == "i" or dtype in _NARROW_SIGNED or is_unsigned(dtype)


def is_unsigned(dtype: DType) -> bool:
    return dtype.kind == "u" or dtype in _NARROW_UNSIGNED


def bit_width(dtype: DType) -> int:
    """Return how many bits of an element's bytes count. All 8 of a bool's do."""
    if dtype not in NARROW:
        return 8 * dtype.itemsize
    return (ml_dtypes.finfo if is_float(dtype) else ml_dtypes.iinfo)(dtype).bits


def compute_type(dtype: DType) -> DType:
    """Return the type to compute in: those below float32 and int8 are only for storage."""
    if is_float(dtype):
        return float32 if dtype.itemsize < 4 else dtype
    return int8 if dtype in _NARROW_SIGNED else uint8 if dtype in _NARROW_UNSIGNED else dtype


@cache
def extremes(dtype: DType) -> tuple[Any, Any]:
    """Return the type's least and greatest values, infinities included."""
    if is_integer(dtype):
        return ml_dtypes.iinfo(dtype).min, ml_dtypes.iinfo(dtype).max
    return (False, True) if dtype == bool_ else (-np.inf, np.inf)
