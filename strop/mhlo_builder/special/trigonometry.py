"""Inverse and hyperbolic functions, spelled so that nothing cancels or overflows early."""

import math
from collections.abc import Callable
from functools import wraps

from ..core.tensor import Tensor
from ..ops.custom_gradients import custom_vjp
from ..ops.elementwise import atan2, exp, expm1, log, log1p, rsqrt, sqrt, where, widen

Function = Callable[[Tensor], Tensor]

_HUGE = 2.0**28  # from here on, 1 is lost beside the square even in float64


def _widened(function: Function) -> Function:
    return wraps(function)(lambda x: function(widen(x)).astype(x.dtype))


def _odd(function: Function) -> Function:
    """Extend a function of positive numbers to the others. A zero keeps its sign."""

    @wraps(function)
    def extended(x: Tensor) -> Tensor:
        y = function(abs(x))
        return where(x == 0, x, where(x < 0, -y, y))

    return extended


@_widened
@custom_vjp(lambda g, x: g * rsqrt((1 - x) * (1 + x)))
def asin(x: Tensor) -> Tensor:
    return atan2(x, sqrt((1 - x) * (1 + x)))


@_widened
@custom_vjp(lambda g, x: -g * rsqrt((1 - x) * (1 + x)))
def acos(x: Tensor) -> Tensor:
    return atan2(sqrt((1 - x) * (1 + x)), x)


def atan(x: Tensor) -> Tensor:
    return atan2(x, 1)


def _half_exp(x: Tensor) -> Tensor:
    """Return `exp(x) / 2`, which is finite a little further than `exp(x)`."""
    root = exp(x * 0.5)
    return root * 0.5 * root


@_widened
@custom_vjp(lambda g, x: g * cosh(x))
@_odd
def sinh(x: Tensor) -> Tensor:
    grown = expm1(x)
    return where(x < 40, (grown + grown / (grown + 1)) * 0.5, _half_exp(x))


@_widened
@custom_vjp(lambda g, x: g * sinh(x))
def cosh(x: Tensor) -> Tensor:
    half = _half_exp(abs(x))
    return half + 0.25 / half


@_widened
@_odd
def asinh(x: Tensor) -> Tensor:
    return where(x < _HUGE, log1p(x + x * x / (1 + sqrt(1 + x * x))), log(x) + math.log(2))


@_widened
@custom_vjp(lambda g, x: g * rsqrt((x - 1) * (x + 1)))
def acosh(x: Tensor) -> Tensor:
    return where(x < _HUGE, log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)), log(x) + math.log(2))


@_widened
@custom_vjp(lambda g, x: g / ((1 - x) * (1 + x)))
@_odd
def atanh(x: Tensor) -> Tensor:
    return log1p(2 * (x / (1 - x))) * 0.5
