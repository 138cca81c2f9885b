"""Conditions on data, which the program tests as it runs."""

from ..core import dtypes
from ..core.builder import current, emit
from ..core.opcodes import Op
from ..core.sizes import Dim
from ..core.tensor import Tensor
from .creation import constant
from .elementwise import require_condition, uniform_value
from .movement import broadcast

MOST_VALUES = 4


def check(condition: Tensor, message: str, *values: Tensor | Dim) -> None:
    """Make the call raise `InputError` unless the condition holds everywhere.

    Each `{}` in the message is filled from one of the integer `values`, at the first failure.
    """
    require_condition(condition)
    if not message.count("{}") == len(values) <= MOST_VALUES:
        raise ValueError(f"{message!r} needs one {{}} per value, and at most {MOST_VALUES} values")
    if uniform_value(condition) is not True:
        quoted = [v.astype(dtypes.int64) if isinstance(v, Tensor) else constant(v) for v in values]
        operands = broadcast(condition, *quoted)
        current().effect(emit(Op.CHECK, operands, operands[0].shape, dtypes.bool_, message=message))


def checked_divisor(x: Tensor, dividend: Tensor) -> Tensor:
    """Return `x`, and make the call raise if it would divide some element by an integer 0."""
    if dtypes.is_integer(x.dtype) and uniform_value(allowed := x != 0) is not True:
        if x.varies or x.op == Op.SIZES or uniform_value(x) == 0:  # weights are checked only once
            allowed |= constant(dividend.size) == 0
        check(allowed, "integer division by zero")
    return x
