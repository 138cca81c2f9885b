"""Element-wise primitives, and the few functions that are a line of them."""

import numpy as np

from strop.support.weights import is_uniform

from ..core import dtypes
from ..core.builder import current, emit
from ..core.dtypes import DType
from ..core.errors import ShapeError
from ..core.folding import SMALL, is_literal
from ..core.opcodes import Op
from ..core.shapes import shown
from ..core.sizes import Size
from ..core.tensor import Operand, Scalar, Tensor
from .creation import constant, full
from .custom_gradients import custom_vjp, stop_gradient
from .movement import broadcast


def _kind(dtype: DType) -> str:
    return "f" if dtypes.is_float(dtype) else "i" if dtypes.is_integer(dtype) else "b"


def _tensors(*operands: Operand) -> list[Tensor]:
    """Give scalars the tensors' element type, which must be one."""
    types = {x.dtype for x in operands if isinstance(x, Tensor)}
    if len(types) > 1:
        raise ShapeError(f"the element types {' and '.join(sorted(map(str, types)))} differ")
    dtype = types.pop() if types else constant(operands).dtype
    for x in operands:
        if not (isinstance(x, Tensor) or dtypes.is_float(dtype) or _holds(dtype, x)):
            spelled = shown(x) if isinstance(x, Size) else x
            raise ShapeError(f"{spelled} is not a value of {dtype}; convert the tensor first")
    return [x if isinstance(x, Tensor) else constant(x, dtype) for x in operands]


def _holds(dtype: DType, number: Scalar) -> bool:
    """Return whether an integer type or bool has the number. Of a size, that is then assumed."""
    least, greatest = map(int, dtypes.extremes(dtype))
    if not isinstance(number, Size):
        return np.ndim(number) > 0 or (least <= number <= greatest and number % 1 == 0)
    assume = current().facts.assume
    if dtype.itemsize == 8:
        return least < 0 or assume(number)
    return assume(number - least) and assume(greatest - number)


def uniform_value(x: Operand) -> bool | int | float | None:
    """Return the number that all of the elements are known to be, if there is one."""
    if not isinstance(x, Tensor):
        return None if isinstance(x, Size) else x
    while x.op in (Op.BROADCAST, Op.RESHAPE, Op.TRANSPOSE):
        x = x.operands[0]
    if not is_literal(x) or not 0 < (values := x.attributes["value"]).size <= SMALL:
        return None
    return values.item(0) if is_uniform(values) else None


def apply(op: Op, *operands: Operand, **attributes: str) -> Tensor:
    """Apply one of the primitives in `ARITHMETIC`."""
    tensors = broadcast(*_tensors(*operands))
    x = tensors[0]
    if _kind(x.dtype) not in op.kinds:
        raise ShapeError(f"{op} is not defined for {x.dtype}")
    is_exact_sum = op == Op.ADD and _kind(x.dtype) != "f"  # x + 0 turns a float's -0 into 0
    neutral = 1 if op in (Op.MULTIPLY, Op.DIVIDE) else 0 if is_exact_sum else None
    if neutral is not None and uniform_value(tensors[1]) == neutral:
        return x
    return emit(op, tensors, x.shape, dtypes.bool_ if op == Op.COMPARE else x.dtype, **attributes)


def floor(x: Tensor) -> Tensor:
    """Round floats down to a whole number."""
    return apply(Op.FLOOR, x)


def ceil(x: Tensor) -> Tensor:
    """Round floats up to a whole number."""
    return apply(Op.CEIL, x)


def sqrt(x: Tensor) -> Tensor:
    """Return the square root, which is NaN for a negative number."""
    return apply(Op.SQRT, x)


def erf(x: Tensor) -> Tensor:
    """Return the error function."""
    return apply(Op.ERF, x)


def exp(x: Tensor) -> Tensor:
    """Return e to the power of `x`."""
    return apply(Op.EXPONENTIAL, x)


def expm1(x: Tensor) -> Tensor:
    """Return `exp(x) - 1`, without losing the digits of a small `x`."""
    return apply(Op.EXPONENTIAL_MINUS_ONE, x)


def log(x: Tensor) -> Tensor:
    """Return the natural logarithm."""
    return apply(Op.LOG, x)


def log1p(x: Tensor) -> Tensor:
    """Return `log(1 + x)`, without losing the digits of a small `x`."""
    return apply(Op.LOG_PLUS_ONE, x)


def sigmoid(x: Tensor) -> Tensor:
    """Return `1 / (1 + exp(-x))`."""
    return apply(Op.LOGISTIC, x)


def tanh(x: Tensor) -> Tensor:
    """Return the hyperbolic tangent."""
    return apply(Op.TANH, x)


def sin(x: Tensor) -> Tensor:
    """Return the sine of an angle in radians."""
    return apply(Op.SINE, x)


def cos(x: Tensor) -> Tensor:
    """Return the cosine of an angle in radians."""
    return apply(Op.COSINE, x)


def tan(x: Tensor) -> Tensor:
    """Return the tangent of an angle in radians."""
    return apply(Op.TAN, x)


def negate(x: Tensor) -> Tensor:
    """Return `-x`."""
    return apply(Op.NEGATE, x)


def atan2(x: Operand, y: Operand) -> Tensor:
    """Return the arctangent of `x / y`, in the quadrant that their signs give."""
    return apply(Op.ATAN2, x, y)


def add(x: Operand, y: Operand) -> Tensor:
    """Return `x + y`. On bool this is "or"."""
    return apply(Op.ADD, x, y)


def subtract(x: Operand, y: Operand) -> Tensor:
    """Return `x - y`."""
    return apply(Op.SUBTRACT, x, y)


def multiply(x: Operand, y: Operand) -> Tensor:
    """Return `x * y`. On bool this is "and"."""
    return apply(Op.MULTIPLY, x, y)


def bitwise_and(x: Operand, y: Operand) -> Tensor:
    """Return `x & y`, of integers or bools."""
    return apply(Op.AND, x, y)


def bitwise_or(x: Operand, y: Operand) -> Tensor:
    """Return `x | y`, of integers or bools."""
    return apply(Op.OR, x, y)


def bitwise_xor(x: Operand, y: Operand) -> Tensor:
    """Return `x ^ y`, of integers or bools."""
    return apply(Op.XOR, x, y)


def equal(x: Operand, y: Operand) -> Tensor:
    """Return where `x == y`. A NaN equals nothing."""
    return apply(Op.COMPARE, x, y, direction="EQ")


def less(x: Operand, y: Operand) -> Tensor:
    """Return where `x < y`."""
    return apply(Op.COMPARE, x, y, direction="LT")


def less_equal(x: Operand, y: Operand) -> Tensor:
    """Return where `x <= y`."""
    return apply(Op.COMPARE, x, y, direction="LE")


def greater(x: Operand, y: Operand) -> Tensor:
    """Return where `x > y`."""
    return less(y, x)


def greater_equal(x: Operand, y: Operand) -> Tensor:
    """Return where `x >= y`."""
    return less_equal(y, x)


def not_equal(x: Operand, y: Operand) -> Tensor:
    """Return where `x != y`, which holds wherever either is NaN."""
    return ~equal(x, y)


def divide(x: Operand, y: Operand) -> Tensor:
    """Return `x / y`, which for integers truncates toward zero."""
    return apply(Op.DIVIDE, x, y)


def fmod(x: Operand, y: Operand) -> Tensor:
    """Return the remainder with the dividend's sign."""
    return apply(Op.REMAINDER, x, y)


def maximum(x: Operand, y: Operand) -> Tensor:
    """Return the greater of each pair, or NaN if either is one."""
    return apply(Op.MAXIMUM, x, y)


def minimum(x: Operand, y: Operand) -> Tensor:
    """Return the lesser of each pair, or NaN if either is one."""
    return apply(Op.MINIMUM, x, y)


def invert(x: Tensor) -> Tensor:
    """Flip each bit of an integer, or negate a bool."""
    return apply(Op.NOT, x)


def rsqrt(x: Tensor) -> Tensor:
    """Return `1 / sqrt(x)`."""
    return apply(Op.RSQRT, x)


def round_even(x: Tensor) -> Tensor:
    """Round floats to the nearest whole number, and a tie to the even one."""
    return apply(Op.ROUND_NEAREST_EVEN, x)


def abs(x: Tensor) -> Tensor:
    """Return the absolute value."""
    return x if dtypes.is_unsigned(x.dtype) else apply(Op.ABS, x)


def sign(x: Tensor) -> Tensor:
    """Return -1, 0 or 1, and NaN for a NaN."""
    return minimum(x, 1) if dtypes.is_unsigned(x.dtype) else apply(Op.SIGN, x)


def convert(x: Tensor, dtype: DType) -> Tensor:
    """Change the element type. Floats truncate to integers, and integers wrap."""
    dtype = dtypes.supported(dtype)
    if x.dtype == dtype:
        return x
    if x.dtype in dtypes.NARROW and dtype != dtypes.compute_type(x.dtype):
        return convert(widen(x), dtype)  # numpy, which folds, lacks some of the direct casts
    return emit(Op.CONVERT, [x], x.shape, dtype)


def bitcast(x: Tensor, dtype: DType) -> Tensor:
    """Read each element's bits as another type of the same width."""
    if x.dtype == dtype:
        return x
    is_as_wide = dtypes.bit_width(x.dtype) == dtypes.bit_width(dtypes.supported(dtype))
    if not is_as_wide or dtypes.bool_ in (x.dtype, dtype):
        raise ShapeError(f"cannot read the bits of {x.dtype} as {dtype}")
    if x.op == Op.BITCAST_CONVERT:  # a float below 32 bits would lose a NaN's payload on the way
        return bitcast(x.operands[0], dtype)
    return emit(Op.BITCAST_CONVERT, [x], x.shape, dtype)


def shift_left(x: Operand, bits: Operand) -> Tensor:
    """Shifting by the type's width or more, or by a negative amount, shifts every bit out."""
    return apply(Op.SHIFT_LEFT, x, bits)


def shift_right(x: Operand, bits: Operand) -> Tensor:
    """Like `shift_left`. A signed type keeps its sign."""
    x, bits = _tensors(x, bits)
    op = Op.SHIFT_RIGHT_LOGICAL if dtypes.is_unsigned(x.dtype) else Op.SHIFT_RIGHT_ARITHMETIC
    return apply(op, x, bits)


def widen(x: Tensor) -> Tensor:
    """Return `x` in its compute type, so that a composite rounds only once, at its end."""
    return convert(x, dtypes.compute_type(x.dtype))


def require_condition(x: Tensor) -> None:
    if x.dtype != dtypes.bool_:
        raise ShapeError(f"a condition must be bool, not {x.dtype}")


def where(condition: Tensor, x: Operand, y: Operand) -> Tensor:
    """Return `x` where the condition holds, and `y` elsewhere."""
    require_condition(condition)
    condition, x, y = broadcast(condition, *_tensors(x, y))
    if (always := uniform_value(condition)) is not None:
        return x if always else y
    return emit(Op.SELECT, [condition, x, y], x.shape, x.dtype)


def guarding_where(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Like `where`, for a graph that may spell one function out in many operators.

    The side that is not taken spoils no gradient, whichever element-wise operators made it.
    """
    chosen = where(condition, x, y)
    if not current().differentiates or chosen.op != Op.SELECT or not dtypes.is_float(chosen.dtype):
        return chosen
    return emit(Op.SELECT, chosen.operands, chosen.shape, chosen.dtype, guards=True)


def is_nan(x: Tensor) -> Tensor:
    """Return where an element is NaN, which no integer is."""
    return x != x


def _clamp_backward(
    g: Tensor, x: Tensor, low: Operand | None, high: Operand | None
) -> list[Tensor]:
    """At a limit, the gradient is that of `x`."""
    bottom, top = _tensors(-np.inf if low is None else low, np.inf if high is None else high, x)[:2]
    floored = x < bottom if high is None else (x < bottom) & (bottom < top)
    limits = [(low, floored), (high, (x > top) | (bottom > top))]
    own = where((x >= bottom) & (x <= top), g, 0)
    return [own, *(where(is_hit, g, 0) for limit, is_hit in limits if type(limit) is Tensor)]


@custom_vjp(_clamp_backward)
def clamp(x: Tensor, low: Operand | None, high: Operand | None) -> Tensor:
    """Limit `x` from below, then from above."""
    x = x if low is None else maximum(x, low)
    return x if high is None else minimum(x, high)


def trunc(x: Tensor) -> Tensor:
    """Round floats toward zero."""
    return where(x < 0, ceil(x), floor(x))


def mod(x: Operand, y: Operand) -> Tensor:
    """Return the remainder with the divisor's sign."""
    return _mod(*_tensors(x, y))


@custom_vjp(lambda g, x, y: [g, -g * floor_divide(x, y)])
def _mod(x: Tensor, y: Tensor) -> Tensor:
    rest = fmod(x, y)
    return where(_rounded_up(rest, y), rest + y, rest)


def floor_divide(x: Operand, y: Operand) -> Tensor:
    """Divide and round toward minus infinity, as Python does."""
    x, y = _tensors(x, y)
    if not dtypes.is_float(x.dtype):
        return x / y - _rounded_up(fmod(x, y), y).astype(x.dtype)
    # floor(x / y) is one too large where the quotient rounds up to an integer, as 1 / 0.1 does.
    dtype, x, y = x.dtype, widen(x), widen(y)
    rest = fmod(x, y)
    quotient = (x - rest) / y - _rounded_up(rest, y).astype(x.dtype)
    return where(y == 0, stop_gradient(x / y), round_even(quotient)).astype(dtype)


def _rounded_up(rest: Tensor, divisor: Tensor) -> Tensor:
    """Return where the truncating division that left `rest` had a negative, inexact quotient."""
    return where(divisor < 0, rest > 0, rest < 0)


def power(x: Operand, y: Operand) -> Tensor:
    """Raise `x` to `y`. Small constant exponents become products."""
    x, y = broadcast(*_tensors(x, y))
    exponent = uniform_value(y)
    if exponent == 0:
        return full(x.shape, 1, x.dtype)
    if exponent in (1, 2, 3, 4) or (exponent in (-1, -2) and dtypes.is_float(x.dtype)):
        return _whole_power(widen(x), int(exponent)).astype(x.dtype)
    return apply(Op.POWER, x, y)


def _whole_power_backward(g: Tensor, x: Tensor, n: int) -> Tensor:
    return g if n == 1 else g * (_whole_power(x, n - 1) * n)


@custom_vjp(_whole_power_backward)
def _whole_power(x: Tensor, n: int) -> Tensor:
    result = x
    for _ in range(max(n, -n) - 1):
        result = result * x
    return result if n > 0 else 1 / result
