"""What each element-wise primitive does to one element, or to a vector of them."""

import operator
from collections.abc import Callable

from strop.mhlo_builder.core.dtypes import bool_
from strop.mhlo_builder.core.opcodes import Op, Opcode, identity
from strop.mhlo_builder.core.tensor import Tensor

from ..ir.graph import LoweredOp
from . import float_math, libm
from .code import Value, Variable, alike, constant, greatest, least, loop, select
from .pointer import reinterpreted, rounded


def element(x: Tensor, operands: list[Value]) -> Value:
    """Apply the primitive that made `x`. A narrow float is rounded after each one."""
    if x.op == Op.BITCAST_CONVERT:
        return reinterpreted(operands[0], x.operands[0].dtype, x.dtype)
    return rounded(FUNCTIONS[x.op](*operands, **x.attributes), x.dtype)


def identity_of(x: Tensor) -> Value:
    """Return what a reduction or a scan starts from."""
    return constant(identity(x.attributes["combine"], x.dtype), x.dtype)


def combined(x: Tensor, total: Value, more: Value) -> Value:
    """Return one step of a reduction, a scan or a scatter."""
    return FUNCTIONS[x.attributes["combine"]](total, more)


def _extreme(pick: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    return lambda a, b: select(b.equals(b), pick(a, b), b) if a.dtype.kind == "f" else pick(a, b)


def _divide(a: Value, b: Value) -> Value:
    """Dividing integers by 0, or the least one by -1, would trap."""
    if a.dtype.kind == "f":
        return a / b
    quotient = a / _safe_divisor(b)
    return select(b.equals(-1), -a, quotient) if a.dtype.kind == "i" else quotient


def _remainder(a: Value, b: Value) -> Value:
    return libm.fmod(*alike(a, b)) if a.dtype.kind == "f" else a % _safe_divisor(b)


def _safe_divisor(b: Value) -> Value:
    return select(b.equals(0) | b.equals(-1) if b.dtype.kind == "i" else b.equals(0), 1, b)


def _power(base: Value, exponent: Value) -> Value:
    base, exponent = alike(base, exponent)
    if base.dtype.kind == "f":
        return libm.power(base, exponent)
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

FUNCTIONS: dict[Opcode, Callable[..., Value]] = {
    LoweredOp.COPY: lambda x, row_major: x,
    Op.CONVERT: lambda x: x,  # `element` rounds
    Op.SELECT: select,
    Op.COMPARE: lambda a, b, direction: _COMPARISONS[direction](a, b),
    Op.ADD: lambda a, b: a | b if a.dtype == bool_ else a + b,
    Op.SUBTRACT: operator.sub,
    Op.MULTIPLY: operator.mul,
    Op.DIVIDE: _divide,
    Op.REMAINDER: _remainder,
    Op.POWER: _power,
    Op.MAXIMUM: _extreme(greatest),
    Op.MINIMUM: _extreme(least),
    Op.NEGATE: operator.neg,
    Op.ABS: abs,
    Op.SIGN: lambda x: select(x > 0, 1, select(x < 0, -1, x)),
    Op.NOT: operator.invert,
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.XOR: operator.xor,
    Op.SHIFT_LEFT: _shift(operator.lshift),
    Op.SHIFT_RIGHT_LOGICAL: _shift(operator.rshift),  # the builder picks by the type's sign
    Op.SHIFT_RIGHT_ARITHMETIC: _shift(operator.rshift),
    Op.FLOOR: lambda x: x.instruction("floor"),
    Op.CEIL: lambda x: x.instruction("ceil"),
    Op.ROUND_NEAREST_EVEN: lambda x: x.instruction("roundeven"),
    Op.SQRT: lambda x: x.instruction("sqrt"),
    Op.RSQRT: lambda x: 1.0 / x.instruction("sqrt"),
    Op.EXPONENTIAL: float_math.exp,
    Op.EXPONENTIAL_MINUS_ONE: float_math.expm1,
    Op.LOG: float_math.log,
    Op.LOG_PLUS_ONE: float_math.log1p,
    Op.LOGISTIC: lambda x: 1.0 / (float_math.exp(-x) + 1.0),
    Op.TANH: float_math.tanh,
    Op.ERF: float_math.erf,
    Op.SINE: libm.sin,
    Op.COSINE: libm.cos,
    Op.TAN: libm.tan,
    Op.ATAN2: lambda y, x: libm.atan2(*alike(y, x)),
}
