"""IEEE 754 arithmetic in integers, for a GPU that lacks float64 or float16.

A float is its bits in an int64. Results are rounded to the nearest, and subnormal numbers are kept.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from strop.mhlo_builder.core.dtypes import DType, bool_, float64, int64, uint64

from .code import Number, Value, Variable, constant, greatest, least, loop, select

_TOP = 62  # where a mantissa's first bit is moved to, for rounding
EQUAL, GREATER, LESS = 1, 2, 4  # the bits of arith's ordered predicates


class _Parts(NamedTuple):
    """A finite float is `mantissa * 2**exponent`. Unless it is 0, the mantissa has all its bits."""

    is_negative: Value
    exponent: Value
    mantissa: Value


@dataclass(frozen=True)
class Format:
    dtype: DType

    @property
    def fraction(self) -> int:
        return int(np.finfo(self.dtype).nmant)

    @property
    def bias(self) -> int:
        return int(np.finfo(self.dtype).maxexp) - 1

    @property
    def sign(self) -> int:
        return 1 << 8 * self.dtype.itemsize - 1

    @property
    def infinity(self) -> int:
        return 2 * self.bias + 1 << self.fraction

    @property
    def nan(self) -> int:
        return self.infinity | 1 << self.fraction - 1

    def magnitude(self, x: Value) -> Value:
        return x & self.sign - 1

    def is_nan(self, x: Value) -> Value:
        return self.magnitude(x) > self.infinity

    def signed(self, is_negative: Value, magnitude: Value) -> Value:
        return select(is_negative, magnitude | self.sign, magnitude)

    def parts(self, x: Value) -> _Parts:
        field, fraction = self.magnitude(x) >> self.fraction, x & (1 << self.fraction) - 1
        mantissa = select(field > 0, fraction | 1 << self.fraction, fraction)
        shift = self.fraction + 1 - mantissa.bit_length()
        exponent = greatest(field, 1) - shift - (self.bias + self.fraction)
        return _Parts(~(x & self.sign).equals(0), exponent, mantissa << shift)

    def rounded(self, exponent: Number, mantissa: Value) -> Value:
        """Return the magnitude nearest to `mantissa * 2**exponent`.

        The mantissa is not negative. Its last bit may stand for any that were lost, if it is at
        least two places below the last that the format keeps.
        """
        length, dropped = mantissa.bit_length(), _TOP - self.fraction
        field = least(length + exponent + (self.bias - 1), 2 * self.bias + 1)
        kept = _shifted(mantissa << (_TOP + 1 - length), greatest(1 - field, 0)).to(uint64)
        nearest = (kept + ((1 << dropped - 1) - 1) + ((kept >> dropped) & 1)) >> dropped
        bits = ((greatest(field, 1) - 1) << self.fraction).to(uint64) + nearest  # it may carry
        return select(mantissa.equals(0), 0, least(bits, self.infinity).to(int64))


_DOUBLE = Format(float64)


def _sticky(x: Value, lost: Value) -> Value:
    """Set the last bit if any bits were lost."""
    return x | (~lost.equals(0)).to(int64)


def _shifted(x: Value, places: Value) -> Value:
    places = least(places, 63)
    return _sticky(kept := x >> places, x ^ (kept << places))


def convert(old: Format, new: Format, x: Value) -> Value:
    is_negative, exponent, mantissa = old.parts(x)
    size = select(old.magnitude(x) < old.infinity, new.rounded(exponent, mantissa), new.infinity)
    return new.signed(is_negative, select(old.is_nan(x), new.nan, size))


def from_integer(is_signed: bool, x: Value) -> Value:
    is_negative = (x < 0) & constant(is_signed, bool_)
    size = select(is_negative, -x, x)
    is_long = size < 0  # its 64th bit is set
    halved = _sticky((size.to(uint64) >> 1).to(int64), size & 1)
    magnitude = _DOUBLE.rounded(is_long.to(int64), select(is_long, halved, size))
    return _DOUBLE.signed(is_negative, magnitude)


def to_integer(x: Value) -> Value:
    """Round toward 0. Beyond 64 bits it gives the least int64, as x86 does."""
    is_negative, exponent, mantissa = _DOUBLE.parts(x)
    size = mantissa << least(greatest(exponent, 0), 63) >> least(greatest(-exponent, 0), 63)
    return select(exponent > 11, -(2**63), select(is_negative, -size, size))


def compare(a: Value, b: Value) -> Value:
    """Return EQUAL, GREATER or LESS, or 0 if either is NaN."""
    x, y = (select(z < 0, -_DOUBLE.magnitude(z), z) for z in (a, b))
    order = select(x < y, LESS, select(x > y, GREATER, EQUAL))
    return select(_DOUBLE.is_nan(a) | _DOUBLE.is_nan(b), 0, order)


def negate(x: Value) -> Value:
    return x ^ _DOUBLE.sign


def absolute(x: Value) -> Value:
    return _DOUBLE.magnitude(x)


def add(a: Value, b: Value) -> Value:
    is_first, are_opposed, guard = absolute(a) >= absolute(b), (a ^ b) < 0, 9
    larger, smaller = select(is_first, a, b), select(is_first, b, a)
    x, y = _DOUBLE.parts(larger), _DOUBLE.parts(smaller)
    aligned = _shifted(y.mantissa << guard, x.exponent - y.exponent)
    total = (x.mantissa << guard) + select(are_opposed, -aligned, aligned)
    is_negative = select(total.equals(0), (a & b) < 0, x.is_negative)
    finite = _DOUBLE.signed(is_negative, _DOUBLE.rounded(x.exponent - guard, total))
    cancels = are_opposed & (absolute(smaller) >= _DOUBLE.infinity)
    special = select(cancels | _DOUBLE.is_nan(larger), _DOUBLE.nan, larger)
    return select(absolute(larger) < _DOUBLE.infinity, finite, special)


def subtract(a: Value, b: Value) -> Value:
    return add(a, negate(b))


def _product(a: Value, b: Value, size: Value, is_zero: Value, is_infinite: Value) -> Value:
    """Finish a product or a quotient, given what its operands would each make of it."""
    size = select(is_infinite, _DOUBLE.infinity, select(is_zero, 0, size))
    is_nan = _DOUBLE.is_nan(a) | _DOUBLE.is_nan(b) | (is_zero & is_infinite)
    return select(is_nan, _DOUBLE.nan, _DOUBLE.signed((a ^ b) < 0, size))


def _is_zero(x: Value) -> Value:
    return absolute(x).equals(0)


def _is_infinite(x: Value) -> Value:
    return absolute(x).equals(_DOUBLE.infinity)


def multiply(a: Value, b: Value) -> Value:
    """It keeps the top 62 of the 106 bits, from products of 27 by 27."""
    x, y = _DOUBLE.parts(a), _DOUBLE.parts(b)
    (x1, x0), (y1, y0) = ((z.mantissa >> 27, z.mantissa & 2**27 - 1) for z in (x, y))
    low = x0 * y0
    middle = x1 * y0 + x0 * y1 + (low >> 27)
    top = _sticky((x1 * y1 << 10) + (middle >> 17), (middle & 2**17 - 1) | (low & 2**27 - 1))
    size = _DOUBLE.rounded(x.exponent + y.exponent + 44, top)
    return _product(a, b, size, _is_zero(a) | _is_zero(b), _is_infinite(a) | _is_infinite(b))


def divide(a: Value, b: Value) -> Value:
    """Long division, ten bits at a time."""
    x, y = _DOUBLE.parts(a), _DOUBLE.parts(b)
    divisor, quotient, rest = greatest(y.mantissa, 1), Variable(constant(0)), Variable(x.mantissa)
    for _ in loop(0, 7):
        digit = rest.get() / divisor
        quotient.set((quotient.get() << 10) + digit)
        rest.set((rest.get() - digit * divisor) << 10)
    size = _DOUBLE.rounded(x.exponent - y.exponent - 60, _sticky(quotient.get(), rest.get()))
    return _product(a, b, size, _is_zero(a) | _is_infinite(b), _is_infinite(a) | _is_zero(b))


def square_root(a: Value) -> Value:
    """One bit at a time, from two of the operand's, which has 58 zeros after its own 54."""
    x = _DOUBLE.parts(a)
    digits = Variable(x.mantissa << (x.exponent & 1))
    root, rest = Variable(constant(0)), Variable(constant(0))
    for _ in loop(0, 56):
        left, trial = (rest.get() << 2) + (digits.get() >> 52), (root.get() << 2) + 1
        digits.set((digits.get() & 2**52 - 1) << 2)
        rest.set(select(left >= trial, left - trial, left))
        root.set((root.get() << 1) + (left >= trial).to(int64))
    size = _DOUBLE.rounded((x.exponent >> 1) - 29, _sticky(root.get(), rest.get()))
    is_its_own = _is_zero(a) | a.equals(_DOUBLE.infinity)
    return select(is_its_own, a, select(x.is_negative | _DOUBLE.is_nan(a), _DOUBLE.nan, size))


def whole(mode: str, x: Value) -> Value:
    """Round to a whole number, as LLVM's `floor`, `ceil` or `roundeven` does."""
    is_negative, exponent, mantissa = _DOUBLE.parts(x)
    places = least(greatest(-exponent, 1), 60)
    unit = constant(1) << places
    if mode == "roundeven":
        raised = (unit >> 1) - 1 + ((mantissa >> places) & 1)
    else:
        raised = select(is_negative if mode == "floor" else ~is_negative, unit - 1, 0)
    size = _DOUBLE.rounded(0, (mantissa + raised) >> places)
    return select(exponent >= 0, x, _DOUBLE.signed(is_negative, size))
