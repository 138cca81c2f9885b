"""The gamma function's logarithm, its derivatives, and their relatives."""

import math
from collections.abc import Sequence

from ..core.dtypes import float64
from ..core.sizes import Dim
from ..core.tensor import Tensor
from ..ops.creation import constant
from ..ops.custom_gradients import custom_vjp, no_derivative
from ..ops.elementwise import exp, floor, log, round_even, sin, tan, where
from .series import in_float64, iterate, polynomial

_LARGE = 10  # from here on, the asymptotic series have all of float64's digits
_BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730, 14: 7 / 6}
_EPSILON = 2.0**-52


def _angle(x: Tensor) -> Tensor:
    """Return `pi * x`, less whole half turns. Taking those off first is exact."""
    return (x - round_even(x)) * math.pi


@in_float64
@custom_vjp(lambda g, x: g * digamma(x))
def lgamma(x: Tensor) -> Tensor:
    """Return the logarithm of the gamma function's absolute value."""
    size = abs(x)
    z, skipped = where(size < _LARGE, size + _LARGE, size), size
    for k in range(1, _LARGE):
        skipped *= size + k
    series = polynomial(1 / (z * z), [b / (n * (n - 1)) for n, b in _BERNOULLI.items()]) / z
    y = (z - 0.5) * (log(z) - 1) + (math.log(math.tau) - 1) / 2 + series
    y = where((size == 1) | (size == 2), 0, y - log(where(size < _LARGE, skipped, 1)))
    reflected = -log(abs(sin(_angle(x))) / math.pi) - log(size) - y
    return where((x <= 0) & (x == floor(x)), math.inf, where(x < 0, reflected, y))


@in_float64
@custom_vjp(lambda g, x: g * trigamma(x))
def digamma(x: Tensor) -> Tensor:
    start = where(x < 0, 1 - x, x)
    z = start + _LARGE
    y = log(z) - 0.5 / z - polynomial(1 / (z * z), [0, *(b / n for n, b in _BERNOULLI.items())])
    for k in reversed(range(1, _LARGE)):
        y -= 1 / (start + k)
    y -= 1 / start
    return where(x < 0, where(x == floor(x), math.nan, y - math.pi / tan(_angle(x))), y)


@in_float64
@custom_vjp(lambda g, x: g * polygamma(x, 2))
def trigamma(x: Tensor) -> Tensor:
    start = where(x < 0, 1 - x, x)
    z = start + _LARGE
    y = (polynomial(1 / (z * z), [1, *_BERNOULLI.values()]) + 0.5 / z) / z
    for k in reversed(range(_LARGE)):
        y += (start + k) ** -2
    return where(x < 0, (math.pi / sin(_angle(x))) ** 2 - y, y)


@in_float64
def polygamma(x: Tensor, order: int) -> Tensor:
    if order < 2:
        return trigamma(x) if order else digamma(x)
    factor = math.factorial(order) if order <= 170 else math.inf
    return zeta(constant(order + 1, float64), x) * float(factor if order % 2 else -factor)


@in_float64
def zeta(s: Tensor, q: Tensor) -> Tensor:
    """Return Hurwitz's zeta function."""
    return _zeta(no_derivative(s, s), q)


@custom_vjp(lambda g, s, q: [g, -g * s * zeta(s + 1, q)])  # the first is only there to be refused
def _zeta(s: Tensor, q: Tensor) -> Tensor:
    """Sum it by the Euler-Maclaurin formula."""
    is_pole = (q <= 0) & (q == floor(q))
    is_defined = (s > 1) & ((q > 0) | (s == floor(s))) & ~is_pole

    def add_term(i: Dim, total: Tensor, z: Tensor) -> tuple[Tensor, Sequence[Tensor]]:
        wanted = is_defined & ((z < 2 * _LARGE) | (constant(i) < _LARGE))
        return wanted, [where(wanted, total + z**-s, total), where(wanted, z + 1, z)]

    total, z = iterate(add_term, where(is_defined, constant(0, float64), 0), q)
    first = z**-s
    total += z ** (1 - s) / (s - 1) + first * 0.5
    derivative = first * s / z
    for n, b in _BERNOULLI.items():
        total += where(first == 0, 0, derivative * (b / math.factorial(n)))
        derivative *= (s + (n - 1)) * (s + n) / (z * z)
    return where((s == 1) | (is_pole & ~(s < 1)), math.inf, where(is_defined, total, math.nan))


@in_float64
def incomplete_gamma(a: Tensor, x: Tensor, upper: bool) -> Tensor:
    """Return the share of gamma(a)'s integral that lies below `x`, or with `upper` above it."""
    return _incomplete_gamma(no_derivative(a, a), x, upper)


def _incomplete_gamma_backward(g: Tensor, a: Tensor, x: Tensor, upper: bool) -> list[Tensor]:
    """The first is only there to be refused."""
    return [g, (-g if upper else g) * exp((a - 1) * log(x) - x - lgamma(a))]


@custom_vjp(_incomplete_gamma_backward)
def _incomplete_gamma(a: Tensor, x: Tensor, upper: bool) -> Tensor:
    is_plain = (a > 0) & (x > 0) & (a < math.inf) & (x < math.inf)
    is_low = x < a + 1
    series = _lower_series(*(where(is_plain & is_low, y, 1) for y in (a, x)))
    fraction = _upper_fraction(*(where(is_plain & ~is_low, y, 1) for y in (a, x)))
    share = where(is_low, series, fraction) * exp(a * log(x) - x - lgamma(a))
    share = where(is_low ^ upper, share, 1 - share)
    is_none = ((x == 0) & (a != 0)) | ((a == math.inf) & (x != math.inf))
    is_all = ((a == 0) & (x > 0)) | ((x == math.inf) & (a != math.inf))
    has_limit = (is_none | is_all) & ~((a < 0) | (x < 0))
    return where(is_plain, share, where(has_limit, (is_all ^ upper).astype(float64), math.nan))


def _lower_series(a: Tensor, x: Tensor) -> Tensor:
    def add_term(i: Dim, total: Tensor, term: Tensor) -> tuple[Tensor, Sequence[Tensor]]:
        term *= x / (a + (i + 1))
        return term > total * _EPSILON, [total + term, term]

    return iterate(add_term, 1 / a, 1 / a)[0]


def _upper_fraction(a: Tensor, x: Tensor) -> Tensor:
    """Evaluate Legendre's continued fraction from the front, by Steed's method."""

    def deepen(i: Dim, total: Tensor, term: Tensor, d: Tensor) -> tuple[Tensor, Sequence[Tensor]]:
        k = constant(i + 1, float64)
        numerator = k * (a - k)
        following = 1 / (x - a + (k * 2 + 1) + numerator * d)
        term *= -numerator * d * following
        return abs(term) > abs(total) * _EPSILON, [total + term, term, following]

    first = 1 / (x - a + 1)
    return iterate(deepen, first, first, first)[0]
