"""Our own versions of what a CPU gets from its C library, so that a GPU needs no vendor's.

They compute in float64, and round once.
"""

import math
from functools import cache

from strop.mhlo_builder.core.dtypes import float32, float64, int64

from .code import Value, Variable, from_lanes, greatest, least, loop, select
from .float_math import exp, format_of, log, polynomial

_PIECE = 26  # bits, so that a piece times half of a float64 is exact


@cache
def _turns_per_radian(pieces: int) -> list[int]:
    """Return the leading bits of 1 / 2π in pieces, by Machin's formula."""
    bits = _PIECE * pieces
    one = 1 << (bits + 64)

    def arccot(n: int) -> int:
        return sum(
            (-1) ** k * (one // n ** (2 * k + 1) // (2 * k + 1)) for k in range(bits // 4 + 16)
        )

    whole = (one << bits) // (32 * arccot(5) - 8 * arccot(239))
    return [whole >> shift & (1 << _PIECE) - 1 for shift in range(bits - _PIECE, -1, -_PIECE)]


def _fraction(x: Value) -> Value:
    return x - x.instruction("roundeven")


def _reduced(x: Value) -> tuple[Value, Value]:
    """Return the quadrant and the angle within it, for an angle of any size."""
    wide = x.to(float64)
    upper = (wide.bits_as(int64) & -(1 << 27)).bits_as(float64)
    parts, pieces = ([wide], 8) if x.dtype == float32 else ([upper, wide - upper], 44)
    high = low = wide * 0.0  # x / 2π without its whole turns, as a sum of two floats
    for number, piece in enumerate(_turns_per_radian(pieces), 1):
        scale = 400 * (number > 20)  # keeps the late pieces from underflowing
        for part in parts:
            term = _fraction(part * 2.0**-scale * math.ldexp(piece, scale - _PIECE * number))
            total = high + term
            taken = total - high
            low += (high - (total - taken)) + (term - taken)
            high = _fraction(total)
    quadrant = (high * 4.0).instruction("roundeven")
    angle = ((high - quadrant * 0.25) + low) * math.tau
    return quadrant.to(int64), select(abs(wide) < 0.5, wide, angle)


def _sine(quadrant: Value, angle: Value) -> Value:
    sine, cosine = (
        polynomial(angle * angle, [(-1) ** n / math.factorial(2 * n + odd) for n in range(9)])
        for odd in (1, 0)
    )
    y = select((quadrant & 1).equals(0), sine * angle, cosine)
    return select((quadrant & 2).equals(0), y, -y)


def sin(x: Value) -> Value:
    return _sine(*_reduced(x)).to(x.dtype)


def cos(x: Value) -> Value:
    quadrant, angle = _reduced(x)
    return _sine(quadrant + 1, angle).to(x.dtype)


def tan(x: Value) -> Value:
    quadrant, angle = _reduced(x)
    return (_sine(quadrant, angle) / _sine(quadrant + 1, angle)).to(x.dtype)


def _is_negative(x: Value) -> Value:
    """Unlike `x < 0`, this tells -0 from 0."""
    return x.bits_as(format_of(x)[0]) < 0


def atan2(y: Value, x: Value) -> Value:
    a, b = abs(y.to(float64)), abs(x.to(float64))
    slope = select(a > b, b / a, a / b)
    slope = select(a.equals(0.0) & b.equals(b), 0.0, select(a.equals(b), 1.0, slope))
    for _ in range(2):  # halve the angle
        slope = slope / ((slope * slope + 1.0).instruction("sqrt") + 1.0)
    angle = slope * polynomial(slope * slope, [4 * (-1) ** n / (2 * n + 1) for n in range(12)])
    angle = select(a > b, math.pi / 2 - angle, angle)
    angle = select(_is_negative(x), math.pi - angle, angle)
    return select(_is_negative(y), -angle, angle).to(x.dtype)


def power(base: Value, exponent: Value) -> Value:
    x, y = base.to(float64), exponent.to(float64)
    logarithm = y * log(abs(x))
    result = exp(logarithm)
    # An exact power such as 4 ** 1.5 must survive truncation, so take an integer within the error.
    error = result * (abs(logarithm) + 1.0) * 2.0**-51
    result = select(abs(_fraction(result)) < error, result.instruction("roundeven"), result)
    is_whole = y.instruction("floor").equals(y)
    is_odd = is_whole & ~(y * 0.5).instruction("floor").equals(y * 0.5)
    result = select(abs(x).equals(1.0) & y.equals(y), 1.0, result)
    result = select(_is_negative(x) & is_odd, -result, result)
    result = select((x < 0.0) & (x > -math.inf) & ~is_whole, math.nan, result)
    return select(y.equals(0.0) | x.equals(1.0), 1.0, result).to(base.dtype)


def fmod(x: Value, y: Value) -> Value:
    return from_lanes([_fmod(x.lane(lane), y.lane(lane)) for lane in range(x.lanes)])


def _fmod(x: Value, y: Value) -> Value:
    """Long division, one bit at a time. Each subtraction is exact."""
    integer, mantissa, _ = format_of(x)
    top, bottom = ((abs(z).bits_as(integer) >> mantissa).to(int64) for z in (x, y))
    steps = greatest(top - bottom, 0) + select(least(top, bottom).equals(0), mantissa + 1, 1)
    rest, step = Variable(abs(x)), Variable(abs(y))
    for _ in loop(0, steps):
        doubled = step.get() * 2.0
        step.set(select(doubled <= abs(x), doubled, step.get()))
    for _ in loop(0, steps):
        fits = (rest.get() >= step.get()) & (step.get() >= abs(y))
        rest.set(select(fits, rest.get() - step.get(), rest.get()))
        step.set(step.get() * 0.5)
    signed = select(_is_negative(x), -rest.get(), rest.get())
    return select((abs(x) < math.inf) & (abs(y) > 0.0), signed, math.nan)
