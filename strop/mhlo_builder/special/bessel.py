"""Bessel's functions of order 0 and 1: power series near 0, and Hankel's expansions beyond."""

import math
from functools import cache

import numpy as np

from ..core.tensor import Tensor
from ..ops.custom_gradients import custom_vjp
from ..ops.elementwise import cos, exp, log, rsqrt, sin, where
from .series import fit, in_float64, polynomial

_TERMS = 36
_I_FAR, _J_FAR, _K_FAR = 18, 13, 2  # where the power series stop being the better way


def _power_series(x: Tensor, order: int, sign: int, *, weighted: bool = False) -> Tensor:
    """Return I for a `sign` of 1 and J for -1. K and Y also need them weighted by digammas."""

    def digamma(n: int) -> float:
        return sum(1 / k for k in range(1, n)) - np.euler_gamma

    coefficients = [
        ((digamma(k + 1) + digamma(k + order + 1)) / 2 if weighted else 1)
        * (sign**k / (math.factorial(k) * math.factorial(k + order)))
        for k in range(_TERMS)
    ]
    return polynomial(x * x * 0.25, coefficients) * (x * 0.5) ** order


def _hankel(order: int) -> list[float]:
    """Return the coefficients of the powers of `1 / x` that all four expansions share."""
    ratios = [(4 * order - (2 * k - 1) ** 2) / (8 * k) for k in range(1, 2 * _J_FAR)]
    return np.cumprod([1, *ratios]).tolist()


@in_float64
def scaled_i(x: Tensor, order: int) -> Tensor:
    """Return `exp(-abs(x)) * I(x)`."""
    size = abs(x)
    far = polynomial(-1 / size, _hankel(order)) * (rsqrt(size) / math.sqrt(math.tau))
    far = where(x < 0, -far, far) if order else far
    return where(size < _I_FAR, _power_series(x, order, 1) * exp(-size), far)


def _bessel_i_backward(g: Tensor, x: Tensor, order: int) -> Tensor:
    """Scale last, or else two infinities would cancel."""
    if order == 0:
        return g * bessel_i(x, 1)
    return g * ((scaled_i(x, 0) - where(abs(x) < 1e-9, 0.5, scaled_i(x, 1) / x)) * exp(abs(x)))


@in_float64
@custom_vjp(_bessel_i_backward)
def bessel_i(x: Tensor, order: int) -> Tensor:
    return scaled_i(x, order) * exp(abs(x))


@cache
def _k_fit(order: int) -> list[float]:
    """Hankel's expansion is poor so near to 0, so fit the integral that defines K."""

    def flattened(t: float) -> float:
        x = 2 * _K_FAR / (t + 1)
        u = np.linspace(-12, 12, 481) / math.sqrt(x)
        heights = np.exp(-2 * x * np.sinh(u / 2) ** 2) * np.cosh(order * u)
        return float(heights.sum()) * 0.05 / 2

    return fit(flattened, 20)


@in_float64
def scaled_k(x: Tensor, order: int) -> Tensor:
    """Return `exp(x) * K(x)`."""
    near = _power_series(x, order, 1, weighted=True) - log(x * 0.5) * _power_series(x, order, 1)
    near = 1 / x - near if order else near
    far = polynomial(2 * _K_FAR / x - 1, _k_fit(order)) * rsqrt(x)
    return where(x == 0, math.inf, where(x < _K_FAR, near * exp(x), far))


@in_float64
def bessel_k(x: Tensor, order: int) -> Tensor:
    return scaled_k(x, order) * exp(-x)


def _waves(x: Tensor, order: int) -> tuple[Tensor, Tensor]:
    """Return J and Y for a large, positive `x`."""
    coefficients, phase = _hankel(order), x - (order + 0.5) * math.pi / 2
    p = polynomial(-1 / (x * x), coefficients[::2])
    q = polynomial(-1 / (x * x), coefficients[1::2]) / x
    height = rsqrt(x * (math.pi / 2))
    return (p * cos(phase) - q * sin(phase)) * height, (p * sin(phase) + q * cos(phase)) * height


@in_float64
def bessel_j(x: Tensor, order: int) -> Tensor:
    far, _ = _waves(abs(x), order)
    far = where(x < 0, -far, far) if order else far
    return where(abs(x) < _J_FAR, _power_series(x, order, -1), far)


@in_float64
def bessel_y(x: Tensor, order: int) -> Tensor:
    near = log(x * 0.5) * _power_series(x, order, -1) - _power_series(x, order, -1, weighted=True)
    near = (near - 1 / x if order else near) * (2 / math.pi)
    return where(x == 0, -math.inf, where(x < _J_FAR, near, _waves(x, order)[1]))
