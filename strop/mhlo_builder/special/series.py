"""What the special functions are made of: polynomials, fits, and iteration in float64."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from ..core.dtypes import float64
from ..core.sizes import Dim
from ..core.tensor import Tensor
from ..ops.control.loops import ENDLESS, repeat
from ..ops.movement import broadcast
from ..ops.reduction import amax


def in_float64(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Compute in float64, which has digits to lose, and round to the first tensor's type."""

    @wraps(function)
    def rounded(x: Tensor, *others: Any) -> Tensor:
        wide = (y.astype(float64) if isinstance(y, Tensor) else y for y in (x, *others))
        return function(*wide).astype(x.dtype)

    return rounded


def polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    """The coefficients start with the constant one, and there are at least two."""
    total = x * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        total = (total + coefficient) * x
    return total + coefficients[0]


def fit(function: Callable[[float], float], degree: int) -> list[float]:
    """Return the polynomial that meets a function at Chebyshev's nodes between -1 and 1."""
    return chebyshev.cheb2poly(chebyshev.chebinterpolate(np.vectorize(function), degree)).tolist()


def iterate(step: Callable[..., tuple[Tensor, Sequence[Tensor]]], *start: Tensor) -> list[Tensor]:
    """Repeat `step(i, *values)`, which says what elements need more and gives the next values."""

    def body(i: Dim, *values: Tensor) -> tuple[Tensor, Sequence[Tensor]]:
        unfinished, following = step(i, *values)
        return amax(unfinished), following

    return repeat(body, broadcast(*start), ENDLESS, True)
