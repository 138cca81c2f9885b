"""Turn the byte that holds an element of 8 bits or fewer into a number, and back.

The encodings are those of ml_dtypes. An element lies in its byte's low bits.
"""

import math
from dataclasses import dataclass
from functools import cache

import ml_dtypes
import numpy as np

from strop.mhlo_builder.core import dtypes
from strop.mhlo_builder.core.dtypes import DType, float32, float64, int32, uint8

from .code import Value, least, select

_FRACTION, _BIAS = 23, 127  # of float32
_MAGNITUDE, _INFINITY, _NAN = 0x7FFFFFFF, 0x7F800000, 0x7FC00000


@dataclass(frozen=True)
class _Format:
    """A float with a sign and subnormal numbers. The last three fields are codes."""

    fraction: int  # bits
    bias: int
    sign: int  # the bit's value
    largest: int
    overflow: int  # infinity, or else NaN, or else the largest
    nan: int  # with no NaN, that of -0

    @property
    def has_negative_zero(self) -> bool:
        return self.overflow != self.sign


@cache
def _format(dtype: DType) -> _Format:
    info = ml_dtypes.finfo(dtype)
    codes = np.array([info.max, math.inf, math.nan], float32).astype(dtype).view(uint8)
    return _Format(info.nmant, 1 - info.minexp, 1 << (info.bits - 1), *codes.tolist())


def encode(x: Value, dtype: DType) -> Value:
    """Round to the nearest float. Out of an integer's range a number wraps, as in ONNX Runtime."""
    if dtypes.is_integer(dtype):
        if dtypes.is_float(x.dtype):
            x = select(abs(x) < 2.0**31, x, 0).to(int32)
        return x.to(uint8) & (2 ** dtypes.bit_width(dtype) - 1)
    x = _rounded_to_odd(x) if x.dtype == float64 else x.to(float32)
    code = _encode_power(x) if dtype == dtypes.float8_e8m0fnu else _encode(x, _format(dtype))
    return code.to(uint8)


def decode(byte: Value, dtype: DType) -> Value:
    """Return the element in its compute type."""
    if dtypes.is_integer(dtype):
        unused = 8 - dtypes.bit_width(dtype)
        return (byte.to(dtypes.compute_type(dtype)) << unused) >> unused
    code = byte.to(int32)
    bits = _decode_power(code) if dtype == dtypes.float8_e8m0fnu else _decode(code, _format(dtype))
    return bits.bits_as(float32)


def _rounded_to_odd(x: Value) -> Value:
    """Return a float32 that is a tie in a narrower type only if the float64 is."""
    nearest = x.to(float32)
    truncated = nearest.bits_as(int32) - (abs(nearest.to(float64)) > abs(x)).to(int32)
    return (truncated | (~nearest.to(float64).equals(x)).to(int32)).bits_as(float32)


def _encode(x: Value, form: _Format) -> Value:
    bits, dropped = x.bits_as(int32), _FRACTION - form.fraction
    magnitude = least(bits & _MAGNITUDE, _INFINITY)
    nearest_even = (magnitude + (2 ** (dropped - 1) - 1) + ((magnitude >> dropped) & 1)) >> dropped
    normal = nearest_even - ((_BIAS - form.bias) << form.fraction)
    subnormal = (abs(x) * 2.0 ** (form.bias + form.fraction - 1)).instruction("roundeven")
    code = select(abs(x) < 2.0 ** (1 - form.bias), subnormal.to(int32), normal)
    code = select(x.equals(x), select(code > form.largest, form.overflow, code), form.nan)
    signed = code | ((bits >> 31) & form.sign)
    return signed if form.has_negative_zero else select(code.equals(0), 0, signed)


def _decode(code: Value, form: _Format) -> Value:
    magnitude = code & (form.sign - 1)
    normal = (magnitude << (_FRACTION - form.fraction)) + ((_BIAS - form.bias) << _FRACTION)
    subnormal = magnitude.to(float32) * 2.0 ** (1 - form.bias - form.fraction)
    bits = select(magnitude < 2**form.fraction, subnormal.bits_as(int32), normal)
    if not form.has_negative_zero:
        bits = select(code.equals(form.nan), _NAN, bits)
    elif form.overflow > form.largest:
        bits = select(magnitude > form.largest, _NAN, bits)
        if form.overflow != form.nan:
            bits = select(magnitude.equals(form.overflow), _INFINITY, bits)
    return select(code >= form.sign, bits | -(2**31), bits)


def _encode_power(x: Value) -> Value:
    """An e8m0 is a float32's exponent. It has no 0, and its least value is subnormal there."""
    bits, half = x.bits_as(int32), 2 ** (_FRACTION - 1)
    nearest = (least(bits, _INFINITY) + half) >> _FRACTION
    return select(bits > 0, select(bits < half + half // 2, 0, nearest), 0xFF)


def _decode_power(code: Value) -> Value:
    bits = select(code.equals(0), 2 ** (_FRACTION - 1), code << _FRACTION)
    return select(code.equals(0xFF), _NAN, bits)
