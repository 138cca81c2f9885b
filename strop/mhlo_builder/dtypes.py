"""Element types, which are numpy's."""

from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

from strop.errors import UnsupportedError

DType: TypeAlias = np.dtype[Any]

bool_: DType = np.dtype(np.bool_)
int8: DType = np.dtype(np.int8)
int16: DType = np.dtype(np.int16)
int32: DType = np.dtype(np.int32)
int64: DType = np.dtype(np.int64)
uint8: DType = np.dtype(np.uint8)
uint16: DType = np.dtype(np.uint16)
uint32: DType = np.dtype(np.uint32)
uint64: DType = np.dtype(np.uint64)
float16: DType = np.dtype(np.float16)
bfloat16: DType = np.dtype(ml_dtypes.bfloat16)
float32: DType = np.dtype(np.float32)
float64: DType = np.dtype(np.float64)

MLIR_NAMES = {
    bool_: "i1",
    **{dtype: f"i{8 * dtype.itemsize}" for dtype in (int8, int16, int32, int64)},
    **{dtype: f"ui{8 * dtype.itemsize}" for dtype in (uint8, uint16, uint32, uint64)},
    **{dtype: f"f{8 * dtype.itemsize}" for dtype in (float16, float32, float64)},
    bfloat16: "bf16",
}


def supported(dtype: Any) -> DType:
    """Return the element type, or refuse one that strop lacks."""
    if (dtype := np.dtype(dtype)) not in MLIR_NAMES:
        raise UnsupportedError(f"the element type {dtype} is not supported")
    return dtype


def is_float(dtype: DType) -> bool:
    return dtype.kind == "f" or dtype == bfloat16


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "iu"


def compute_type(dtype: DType) -> DType:
    """Return the type to compute in: floats narrower than float32 are only for storage."""
    return float32 if is_float(dtype) and dtype.itemsize < 4 else dtype


def extremes(dtype: DType) -> tuple[Any, Any]:
    """Return the type's least and greatest values, infinities included."""
    if is_integer(dtype):
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (False, True) if dtype == bool_ else (-np.inf, np.inf)
