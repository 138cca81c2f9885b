"""The hot float32 functions as branch-free vector code, each good to a few units in the last place.

The coefficients are fits for the least greatest relative error.
"""

import math
from collections.abc import Sequence

from strop.mhlo_builder.dtypes import float32, int32

from .code import Value, greatest, least, select

_LN2_HIGH = 0.693359375  # nine bits, so that its multiples are exact
_LN2_LOW = math.log(2) - _LN2_HIGH
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in the low bits

_EXP = (1, 1, 0.49999988, 0.16666518, 0.041669536, 0.008368948, 0.0013751314)
_ERF = (
    (1.1283791, 0.18966793, 0.052668232, 0.0037383942, 0.00028506343, 2.0664668e-06),
    (1.0, 0.50142163, 0.11381941, 0.014914373, 0.0011573881, 3.8270016e-05),
)
_TANH = (
    (1.0, 0.13381025, 0.0034955868, 2.0609064e-05, 1.3354639e-08),
    (1.0, 0.46714342, 0.025876977, 0.0003285633, 7.7765486e-07),
)


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total = x * coefficients[-1] + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        total = total * x + coefficient
    return total


def _saturating(x: Value, limit: float, fit: tuple[Sequence[float], Sequence[float]]) -> Value:
    """Evaluate an odd rational function that reaches 1 at `limit`, and stay at 1 beyond it."""
    # Past the limit the numerator keeps growing with x, and the last clamp makes that exactly 1.
    square = least(x * x, limit * limit)
    y = x * _polynomial(square, fit[0]) / _polynomial(square, fit[1])
    return least(greatest(y, -1.0), 1.0)


def erf(x: Value) -> Value:
    return _saturating(x, 3.9, _ERF)


def tanh(x: Value) -> Value:
    return _saturating(x, 9.0, _TANH)


def exp(x: Value) -> Value:
    # At -176 both scales below are exactly 0, so a masked score costs no slow underflow.
    x = least(greatest(x, -176.0), 89.0)
    shifted = x * math.log2(math.e) + _ROUNDER
    whole = shifted - _ROUNDER
    rest = whole * -_LN2_LOW + (whole * -_LN2_HIGH + x)
    # 2**whole in two factors, so that overflow and subnormal results come out right.
    biased = shifted.bits_as(int32) - (0x4B400000 - 2 * 127)
    half = biased >> 1
    first, second = ((exponent << 23).bits_as(float32) for exponent in (half, biased - half))
    return _polynomial(rest, _EXP) * first * second


def log(x: Value) -> Value:
    subnormal = x < 2.0**-126
    bits = select(subnormal, x * 2.0**23, x).bits_as(int32)
    exponent = (bits - 0x3F3504F3) >> 23  # leaves a mantissa between sqrt(1/2) and sqrt(2)
    mantissa = (bits - (exponent << 23)).bits_as(float32)
    whole = select(subnormal, exponent - 23, exponent).to(float32)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)  # log(m) is 2 atanh(ratio)
    series = ratio * _polynomial(ratio * ratio, [2 / n for n in (1, 3, 5, 7, 9)])
    y = whole * _LN2_HIGH + (whole * _LN2_LOW + series)
    special = select(x.equals(0.0), -math.inf, select(x < 0.0, math.nan, x))
    return select((x > 0.0) & (x < math.inf), y, special)
