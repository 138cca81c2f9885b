"""Operations on the bits of elements."""

import ml_dtypes
import numpy as np

from strop import mhlo_builder as hlo
from strop.converters.registry import converter, for_each
from strop.errors import UnsupportedError
from strop.mhlo_builder import DType, Tensor
from strop.mhlo_builder.core.dtypes import NARROW, bit_width
from strop.mhlo_builder.ops.custom_gradients import straight_through


def _integer(kind: str, like: DType) -> DType:
    if like == hlo.bool_ or bit_width(like) == 6:
        raise UnsupportedError(f"it reads the bits of {like}")
    return np.dtype(f"{kind}{bit_width(like)}")


def _bits(x: Tensor, kind: str = "uint") -> Tensor:
    return hlo.bitcast(x, _integer(kind, x.dtype))


@for_each({"stablehlo::shift_right_logical": "uint", "stablehlo::shift_right_arithmetic": "int"})
def shift_right(kind: str, x: Tensor, amount: Tensor) -> Tensor:
    return hlo.bitcast(hlo.shift_right(_bits(x, kind), _bits(amount, kind)), x.dtype)


def _shifted(x: Tensor, step: int = 1) -> Tensor:
    """Return the bits shifted right by each multiple of `step`, along a new last axis."""
    bits = hlo.widen(_bits(x))
    amounts = hlo.arange(0, bit_width(x.dtype), step, bits.dtype)
    return hlo.shift_right(hlo.expand_dims(bits, -1), amounts)


@converter("stablehlo::popcnt")
def count_ones(x: Tensor) -> Tensor:
    return hlo.sum(_shifted(x) & 1, -1).astype(x.dtype)


@converter("stablehlo::count_leading_zeros")
def count_leading_zeros(x: Tensor) -> Tensor:
    return hlo.sum((_shifted(x) == 0).astype(x.dtype), -1)


@converter("stablehlo::bitcast_convert")
def bitcast_convert(x: Tensor, *, dtype: DType) -> Tensor:
    """The narrower type has a last axis for the parts, the least significant one first."""
    old, new = bit_width(x.dtype), bit_width(dtype)
    if x.dtype == dtype or (old == new and hlo.bool_ not in (x.dtype, dtype)):
        return hlo.bitcast(x, dtype)
    unsigned = _integer("uint", dtype)
    if old > new:
        return hlo.bitcast(_shifted(x, new).astype(unsigned), dtype)
    parts = hlo.shift_left(_bits(x).astype(unsigned), hlo.arange(0, new, old, unsigned))
    return hlo.bitcast(hlo.sum(parts, -1), dtype)


@converter("stablehlo::reduce_precision")
def reduce_precision(x: Tensor, *, exponent_bits: int, mantissa_bits: int) -> Tensor:
    """Round to the nearest even. What would be subnormal in the smaller format becomes 0."""
    own = ml_dtypes.finfo(x.dtype)
    if exponent_bits >= own.nexp and mantissa_bits >= own.nmant:
        return x
    if x.dtype in NARROW:
        raise UnsupportedError(f"it reduces the precision of {x.dtype}")
    sign = _bits(x) & (1 << own.bits - 1)
    size = _bits(x) ^ sign
    if (dropped := own.nmant - mantissa_bits) > 0:
        size += (hlo.shift_right(size, dropped) & 1) + ((1 << dropped - 1) - 1)
        size = hlo.shift_left(hlo.shift_right(size, dropped), dropped)
    if exponent_bits < own.nexp:
        bias, reach = 2 ** (own.nexp - 1) - 1, 2 ** (exponent_bits - 1) - 1
        exponent, infinity = hlo.shift_right(size, own.nmant), (2 * bias + 1) << own.nmant
        size = hlo.where(exponent <= bias - reach, 0, size)
        size = hlo.where(exponent > bias + reach, infinity, size)
    return straight_through(hlo.where(hlo.is_nan(x), x, hlo.bitcast(sign | size, x.dtype)), x)
