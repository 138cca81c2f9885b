"""The derivatives of the element-wise primitives. At kinks and ties they are PyTorch's."""

import math
from collections.abc import Callable

from ..composites.kinks import share_of
from ..core.tensor import Tensor
from ..ops.elementwise import cos, exp, log, power, sin, trunc, uniform_value, where

# For each operand, its gradient from the result's gradient `g`, the result `y` and the operands.
Rule = Callable[..., Tensor]
FLAT = {"floor", "ceil", "round_nearest_even", "sign"}  # their derivative is 0


def _same(g: Tensor, *_: Tensor) -> Tensor:
    return g


def _winner(loses: Callable[[Tensor, Tensor], Tensor]) -> list[Rule]:
    """A tie is split, but a tie with a number is lost, as in a ReLU."""

    def share(g: Tensor, y: Tensor, x: Tensor, other: Tensor) -> Tensor:
        if uniform_value(other) is not None:
            return where(y == other, 0, g)
        return share_of(g, loses(x, other), x == other)

    return [share, lambda g, y, a, b: share(g, y, b, a)]


RULES: dict[str, list[Rule]] = {
    "add": [_same, _same],
    "subtract": [_same, lambda g, *_: -g],
    "negate": [lambda g, *_: -g],
    "multiply": [lambda g, y, a, b: g * b, lambda g, y, a, b: g * a],
    "divide": [lambda g, y, a, b: g / b, lambda g, y, a, b: -g * (y / b)],
    "remainder": [_same, lambda g, y, a, b: -g * trunc(a / b)],
    "power": [
        lambda g, y, a, b: where(b == 0, 0, g * (b * power(a, _less_one(b)))),
        lambda g, y, a, b: where((a == 0) & (b >= 0), 0, g * (y * log(a))),
    ],
    "maximum": _winner(lambda a, b: a < b),
    "minimum": _winner(lambda a, b: a > b),
    "abs": [lambda g, y, x: g * ((x > 0).astype(g.dtype) - (x < 0).astype(g.dtype))],
    "sqrt": [lambda g, y, x: g / (2 * y)],
    "rsqrt": [lambda g, y, x: g * (y * y * y * -0.5)],
    "exponential": [lambda g, y, x: g * y],
    "exponential_minus_one": [lambda g, y, x: g * (y + 1)],
    "log": [lambda g, y, x: g / x],
    "log_plus_one": [lambda g, y, x: g / (x + 1)],
    "logistic": [lambda g, y, x: g * (1 - y) * y],
    "tanh": [lambda g, y, x: g * (1 - y * y)],
    "erf": [lambda g, y, x: g * (exp(-x * x) * (2 / math.sqrt(math.pi)))],
    "sine": [lambda g, y, x: g * cos(x)],
    "cosine": [lambda g, y, x: -g * sin(x)],
    "tan": [lambda g, y, x: g * (1 + y * y)],
    "atan2": [
        lambda g, y, a, b: g * b * _inverse_square(a, b),
        lambda g, y, a, b: -g * a * _inverse_square(a, b),
    ],
    "convert": [lambda g, y, x: g.astype(x.dtype)],
}


def _less_one(x: Tensor) -> Tensor | float:
    return x - 1 if (number := uniform_value(x)) is None else number - 1


def _inverse_square(a: Tensor, b: Tensor) -> Tensor:
    return where((square := a * a + b * b) == 0, 0, 1 / square)
