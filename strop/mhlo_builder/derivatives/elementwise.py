"""The derivatives of the element-wise primitives. At kinks and ties they are PyTorch's."""

import math
from collections.abc import Callable

from ..composites.subgradients import share_of
from ..core.opcodes import Op, Opcode
from ..core.tensor import Tensor
from ..ops.elementwise import cos, exp, log, power, sin, trunc, uniform_value, where

# For each operand, its gradient from the result's gradient `g`, the result `y` and the operands.
Rule = Callable[..., Tensor]
FLAT = {Op.FLOOR, Op.CEIL, Op.ROUND_NEAREST_EVEN, Op.SIGN}  # their derivative is 0


def _same(g: Tensor, *_: Tensor) -> Tensor:
    return g


def _winner(loses: Callable[[Tensor, Tensor], Tensor]) -> list[Rule]:
    """A tie is split, but a tie with a number is lost, as in a ReLU."""

    def share(g: Tensor, y: Tensor, x: Tensor, other: Tensor) -> Tensor:
        if uniform_value(other) is not None:
            return where(y == other, 0, g)
        return share_of(g, loses(x, other), x == other)

    return [share, lambda g, y, a, b: share(g, y, b, a)]


RULES: dict[Opcode, list[Rule]] = {
    Op.ADD: [_same, _same],
    Op.SUBTRACT: [_same, lambda g, *_: -g],
    Op.NEGATE: [lambda g, *_: -g],
    Op.MULTIPLY: [lambda g, y, a, b: g * b, lambda g, y, a, b: g * a],
    Op.DIVIDE: [lambda g, y, a, b: g / b, lambda g, y, a, b: -g * (y / b)],
    Op.REMAINDER: [_same, lambda g, y, a, b: -g * trunc(a / b)],
    Op.POWER: [
        lambda g, y, a, b: where(b == 0, 0, g * (b * power(a, _less_one(b)))),
        lambda g, y, a, b: where((a == 0) & (b >= 0), 0, g * (y * log(a))),
    ],
    Op.MAXIMUM: _winner(lambda a, b: a < b),
    Op.MINIMUM: _winner(lambda a, b: a > b),
    Op.ABS: [lambda g, y, x: g * ((x > 0).astype(g.dtype) - (x < 0).astype(g.dtype))],
    Op.SQRT: [lambda g, y, x: g / (2 * y)],
    Op.RSQRT: [lambda g, y, x: g * (y * y * y * -0.5)],
    Op.EXPONENTIAL: [lambda g, y, x: g * y],
    Op.EXPONENTIAL_MINUS_ONE: [lambda g, y, x: g * (y + 1)],
    Op.LOG: [lambda g, y, x: g / x],
    Op.LOG_PLUS_ONE: [lambda g, y, x: g / (x + 1)],
    Op.LOGISTIC: [lambda g, y, x: g * (1 - y) * y],
    Op.TANH: [lambda g, y, x: g * (1 - y * y)],
    Op.ERF: [lambda g, y, x: g * (exp(-x * x) * (2 / math.sqrt(math.pi)))],
    Op.SINE: [lambda g, y, x: g * cos(x)],
    Op.COSINE: [lambda g, y, x: -g * sin(x)],
    Op.TAN: [lambda g, y, x: g * (1 + y * y)],
    Op.ATAN2: [
        lambda g, y, a, b: g * b * _inverse_square(a, b),
        lambda g, y, a, b: -g * a * _inverse_square(a, b),
    ],
    Op.CONVERT: [lambda g, y, x: g.astype(x.dtype)],
}


def _less_one(x: Tensor) -> Tensor | float:
    return x - 1 if (number := uniform_value(x)) is None else number - 1


def _inverse_square(a: Tensor, b: Tensor) -> Tensor:
    return where((square := a * a + b * b) == 0, 0, 1 / square)
