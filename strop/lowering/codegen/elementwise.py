"""What each element-wise primitive does to one element, or to a vector of them."""

import operator
from collections.abc import Callable

from strop.mhlo_builder.core.dtypes import bool_
from strop.mhlo_builder.core.opcodes import identity
from strop.mhlo_builder.core.tensor import Tensor

from . import float_math, libm
from .code import Value, Variable, alike, constant, greatest, has_c_library, least, loop, select
from .pointer import reinterpreted, rounded


def element(x: Tensor, operands: list[Value]) -> Value:
    """Apply the primitive that made `x`. A narrow float is rounded after each one."""
    if x.op == "bitcast_convert":
        return reinterpreted(operands[0], x.operands[0].dtype, x.dtype)
    return rounded(FUNCTIONS[x.op](*operands, **x.attributes), x.dtype)


def identity_of(x: Tensor) -> Value:
    """Return what a reduction or a scan starts from."""
    return constant(identity(x.attributes["combine"], x.dtype), x.dtype)


def combined(x: Tensor, total: Value, more: Value) -> Value:
    """Return one step of a reduction, a scan or a scatter."""
    return FUNCTIONS[x.attributes["combine"]](total, more)


def _library(name: str, own: Callable[..., Value]) -> Callable[..., Value]:
    """Use the C library's function where there is one, and else ours."""

    def apply(*operands: Value) -> Value:
        x, *others = operands = tuple(alike(*operands))
        return x.apply(name, *others) if has_c_library() else own(*operands)

    return apply


def _extreme(pick: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    return lambda a, b: select(b.equals(b), pick(a, b), b) if a.dtype.kind == "f" else pick(a, b)


def _divide(a: Value, b: Value) -> Value:
    """Dividing integers by 0, or the least one by -1, would trap."""
    if a.dtype.kind == "f":
        return a / b
    quotient = a / _safe_divisor(b)
    return select(b.equals(-1), -a, quotient) if a.dtype.kind == "i" else quotient


def _remainder(a: Value, b: Value) -> Value:
    return _library("arith.remf", libm.fmod)(a, b) if a.dtype.kind == "f" else a % _safe_divisor(b)


def _safe_divisor(b: Value) -> Value:
    return select(b.equals(0) | b.equals(-1) if b.dtype.kind == "i" else b.equals(0), 1, b)


def _power(base: Value, exponent: Value) -> Value:
    base, exponent = alike(base, exponent)
    if base.dtype.kind == "f":
        return _library("math.powf", libm.power)(base, exponent)
    result, square, bits = Variable(alike(1, base)[0]), Variable(base), Variable(exponent)
    for _ in loop(0, 8 * base.dtype.itemsize):
        result.set(select((bits.get() & 1).equals(1), result.get() * square.get(), result.get()))
        square.set(square.get() * square.get())
        bits.set(bits.get() >> 1)
    return select((exponent < 0) & ~abs(base).equals(1), 0, result.get())


def _shift(move: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    """LLVM leaves a shift by the width or more undefined, so that one is made in two steps."""

    def apply(x: Value, bits: Value) -> Value:
        most = 8 * x.dtype.itemsize - 1
        too_far = (bits < 0) | (bits > most)
        return move(move(x, select(too_far, most, bits)), too_far.to(x.dtype))

    return apply


_COMPARISONS = {"EQ": Value.equals, "LT": operator.lt, "LE": operator.le}

FUNCTIONS: dict[str, Callable[..., Value]] = {
    "copy": lambda x, row_major: x,
    "convert": lambda x: x,  # `element` rounds
    "select": select,
    "compare": lambda a, b, direction: _COMPARISONS[direction](a, b),
    "add": lambda a, b: a | b if a.dtype == bool_ else a + b,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": _divide,
    "remainder": _remainder,
    "power": _power,
    "maximum": _extreme(greatest),
    "minimum": _extreme(least),
    "negate": operator.neg,
    "abs": abs,
    "sign": lambda x: select(x > 0, 1, select(x < 0, -1, x)),
    "not": operator.invert,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shift_left": _shift(operator.lshift),
    "shift_right_logical": _shift(operator.rshift),  # the builder picks by the type's sign
    "shift_right_arithmetic": _shift(operator.rshift),
    "floor": lambda x: x.instruction("floor"),
    "ceil": lambda x: x.instruction("ceil"),
    "round_nearest_even": lambda x: x.instruction("roundeven"),
    "sqrt": lambda x: x.instruction("sqrt"),
    "rsqrt": lambda x: 1.0 / x.instruction("sqrt"),
    "exponential": float_math.exp,
    "exponential_minus_one": float_math.expm1,
    "log": float_math.log,
    "log_plus_one": float_math.log1p,
    "logistic": lambda x: 1.0 / (float_math.exp(-x) + 1.0),
    "tanh": float_math.tanh,
    "erf": float_math.erf,
    "sine": _library("math.sin", libm.sin),
    "cosine": _library("math.cos", libm.cos),
    "tan": _library("math.tan", libm.tan),
    "atan2": _library("math.atan2", libm.atan2),
}
