"""What each element-wise primitive does to one element, or to a vector of them."""

import math
import operator
from collections.abc import Callable

from strop.mhlo_builder.dtypes import bool_, float32, float64
from strop.mhlo_builder.tensor import Tensor

from . import float_math
from .code import Value, Variable, alike, call_library, greatest, least, loop, select
from .pointer import rounded


def element(x: Tensor, operands: list[Value]) -> Value:
    """Apply the primitive that made `x`. A narrow float is rounded after each one."""
    return rounded(FUNCTIONS[x.op](*operands, **x.attributes), x.dtype)


def _math(name: str, own: Callable[[Value], Value] | None = None) -> Callable[..., Value]:
    def apply(*operands: Value) -> Value:
        x, *others = alike(*operands)
        return own(x) if own and x.dtype == float32 else x.apply(f"math.{name}", *others)

    return apply


_exp, _log = _math("exp", float_math.exp), _math("log", float_math.log)


def _expm1(x: Value) -> Value:
    """Kahan's formula: the error of `exp(x) - 1` cancels against that of its logarithm."""
    grown = _exp(x)
    corrected = select(grown.equals(1.0), x, (grown - 1.0) * (x / _log(grown)))
    return select(_abs(x) < 1.0, corrected, grown - 1.0)


def _log1p(x: Value) -> Value:
    total = x + 1.0
    return select(total.equals(1.0) | x.equals(math.inf), x, _log(total) * (x / (total - 1.0)))


def _erf(x: Value) -> Value:
    return call_library("erf", x) if x.dtype == float64 else float_math.erf(x)


def _abs(x: Value) -> Value:
    return x.apply("math.absf") if x.dtype.kind == "f" else greatest(x, -x)


def _extreme(pick: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    return lambda a, b: select(b.equals(b), pick(a, b), b) if a.dtype.kind == "f" else pick(a, b)


def _divide(a: Value, b: Value) -> Value:
    """Dividing integers by 0, or the least one by -1, would trap."""
    if a.dtype.kind == "f":
        return a / b
    quotient = a / _safe_divisor(b)
    return select(b.equals(-1), -a, quotient) if a.dtype.kind == "i" else quotient


def _safe_divisor(b: Value) -> Value:
    return select(b.equals(0) | b.equals(-1) if b.dtype.kind == "i" else b.equals(0), 1, b)


def _power(base: Value, exponent: Value) -> Value:
    base, exponent = alike(base, exponent)
    if base.dtype.kind == "f":
        return base.apply("math.powf", exponent)
    result, square, bits = Variable(alike(1, base)[0]), Variable(base), Variable(exponent)
    for _ in loop(0, 8 * base.dtype.itemsize):
        result.set(select((bits.get() & 1).equals(1), result.get() * square.get(), result.get()))
        square.set(square.get() * square.get())
        bits.set(bits.get() >> 1)
    return select((exponent < 0) & ~_abs(base).equals(1), 0, result.get())


_COMPARISONS = {"EQ": Value.equals, "LT": operator.lt, "LE": operator.le}

FUNCTIONS: dict[str, Callable[..., Value]] = {
    "copy": lambda x: x,
    "convert": lambda x: x,  # `element` rounds
    "select": select,
    "compare": lambda a, b, direction: _COMPARISONS[direction](a, b),
    "add": lambda a, b: a | b if a.dtype == bool_ else a + b,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": _divide,
    "remainder": lambda a, b: a % (b if a.dtype.kind == "f" else _safe_divisor(b)),
    "power": _power,
    "maximum": _extreme(greatest),
    "minimum": _extreme(least),
    "negate": operator.neg,
    "abs": _abs,
    "sign": lambda x: select(x > 0, 1, select(x < 0, -1, x)),
    "not": operator.invert,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "floor": _math("floor"),
    "ceil": _math("ceil"),
    "round_nearest_even": _math("roundeven"),
    "sqrt": _math("sqrt"),
    "rsqrt": lambda x: 1.0 / x.apply("math.sqrt"),
    "exponential": _exp,
    "exponential_minus_one": _expm1,
    "log": _log,
    "log_plus_one": _log1p,
    "logistic": lambda x: 1.0 / (_exp(-x) + 1.0),
    "tanh": _math("tanh", float_math.tanh),
    "erf": _erf,
    "sine": _math("sin"),
    "cosine": _math("cos"),
    "tan": _math("tan"),
    "atan2": _math("atan2"),
}
