"""Arithmetic on Python's numbers, which may be sizes or known only as the program runs."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from strop import mhlo_builder as hlo
from strop.converters.aten.numbers import Number, as_tensor, demanded, number
from strop.converters.aten.scalars import to_int
from strop.converters.registry import Converter
from strop.errors import UnsupportedError
from strop.mhlo_builder import Tensor
from strop.mhlo_builder.core.builder import current
from strop.mhlo_builder.ops.checks import checked_divisor
from strop.support.pytree import found, mapped

from ..ir.graph import Operation


def _real(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda *operands: function(*(x.astype(hlo.float64) for x in operands))


def _dividing(function: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    return lambda a, b: function(a, checked_divisor(b, a))


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs")},
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")},
    **{name: getattr(operator, name) for name in ("__and__", "__or__", "__xor__")},
    **{name: _real(getattr(hlo, name)) for name in ("sqrt", "exp", "sin", "cos", "tanh")},
    "log": _real(lambda x, base=None: hlo.log(x) if base is None else hlo.log(x) / hlo.log(base)),
    "__not__": operator.invert,
    "div": _real(hlo.divide),
    "pow": _real(hlo.power),
    "floordiv": _dividing(hlo.floor_divide),
    "remainder": _dividing(hlo.mod),
    "min": lambda a, b: hlo.where(a < b, a, b),
    "max": lambda a, b: hlo.where(a > b, a, b),
    "floor": lambda x: to_int(hlo.floor(x) if hlo.is_float(x.dtype) else x),
    "ceil": lambda x: to_int(hlo.ceil(x) if hlo.is_float(x.dtype) else x),
    "__range_length": lambda lo, hi, step: hlo.maximum(
        -_dividing(hlo.floor_divide)(lo - hi, step), 0
    ),
    "__derive_index": lambda index, start, step: start + index * step,
    "ite": lambda condition, a, b: hlo.where(condition != 0, a, b),
    "isnan": hlo.is_nan,
    "Int": to_int,
    "Float": lambda x: x.astype(hlo.float64),
    "Bool": lambda x: x.astype(hlo.bool_),
}

# TorchScript's, where they round otherwise than Python's.
_SCRIPTED_ON_FLOATS: dict[str, Callable[..., Any]] = {
    "aten::floordiv": lambda a, b: hlo.floor(a / b),
    "aten::remainder": lambda a, b: hlo.fmod(b + hlo.fmod(a, b), b),
}


def calculate(operation: Operation, converter: Converter | None, arguments: Sequence[Any]) -> Any:
    """Keep sizes symbolic if a converter can. Else the program is specialized on them."""
    builder = current()
    is_late = found(arguments, Number) or builder.facts.needs_data(*found(arguments, hlo.Size))
    if converter and not found(arguments, Number):
        try:
            with builder.attempt(builder.place):
                return converter(operation.node, arguments, {})
        except UnsupportedError:
            if not is_late:
                raise
    function = _FUNCTIONS.get(operation.kind.partition("::")[2])
    is_free = is_late or (found(arguments, hlo.Size) and _declared(operation) == "float")
    if is_free and function and all(isinstance(x, hlo.Operand) for x in arguments):
        return _as_the_program_runs(operation, function, [as_tensor(x) for x in arguments])
    constants = mapped(mapped(arguments, Number, demanded), hlo.Size, hlo.fixed)
    try:
        return (operation.function or operation.operator)(*constants)
    except (RuntimeError, ArithmeticError, ValueError) as error:
        raise hlo.ShapeError(str(error)) from None


def _declared(operation: Operation) -> str:
    """Return the type of the result, where that is known."""
    return operation.traits.returns[0] if operation.schema else operation.number_type


def _as_the_program_runs(
    operation: Operation, function: Callable[..., Any], operands: list[Tensor]
) -> Any:
    widest = max((x.dtype for x in operands), key=[hlo.bool_, hlo.int64, hlo.float64].index)
    if operation.schema and widest == hlo.float64:
        function = _SCRIPTED_ON_FLOATS.get(operation.kind, function)
    declared = _declared(operation)
    if operation.kind == "aten::pow" and declared == "int":
        function = hlo.power
    result = as_tensor(function(*(x.astype(widest) for x in operands)))
    return number(
        result.astype({"int": hlo.int64, "float": hlo.float64}.get(declared, result.dtype))
    )
