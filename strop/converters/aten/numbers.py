"""Python numbers that are known only as the program runs."""

from dataclasses import fields
from enum import Flag, auto
from functools import reduce
from operator import or_
from typing import Any

from strop import mhlo_builder as hlo
from strop.errors import UnsupportedError
from strop.mhlo_builder import Tensor
from strop.mhlo_builder.core.builder import current
from strop.mhlo_builder.core.opcodes import Op
from strop.mhlo_builder.core.tensor import ordered
from strop.mhlo_builder.ops.evaluation import needs_data

NUMBER_INPUT = "a number"  # the name of each input that is a Python number


class Number(Tensor):
    """A scalar of bool, int64 or float64 that promotes as a Python number does."""

    __slots__ = ()


class _Origin(Flag):
    SIZES = auto()
    FLOAT_TENSOR = auto()  # among the inputs


def number(x: Tensor) -> Any:
    """Return a tensor's one element as a Python number, or as a `Number` if calls change it.

    An integer in a small input may be a size, so the program is specialized on it at first.
    """
    x = hlo.reshape(x, [])
    is_free = x.varies or (hlo.is_float(x.dtype) and _Origin.SIZES in _origin(x))
    if not is_data(x) and (not is_free or hlo.is_integer(x.dtype)):
        return hlo.value(x)
    kind = (
        hlo.float64 if hlo.is_float(x.dtype) else hlo.int64 if hlo.is_integer(x.dtype) else x.dtype
    )
    wrapper = current().emit(Op.RESHAPE, [hlo.stop_gradient(x).astype(kind)], (), kind)
    if wrapper.op != Op.RESHAPE:  # it has folded to a run-time size
        return hlo.value(wrapper)
    return Number(*(getattr(wrapper, field.name) for field in fields(wrapper)))


def is_data(x: Tensor) -> bool:
    """Return whether a program must not be specialized on it. A float tensor is always data."""
    return _Origin.FLOAT_TENSOR in _origin(x) or needs_data(x)


def _origin(x: Tensor) -> _Origin:
    found = current().origins
    for y in ordered([x], stop=found.__contains__):
        if y in found:
            continue
        own = _Origin.SIZES if y.op == Op.SIZES else _Origin(0)
        if y.op == Op.PARAMETER and hlo.is_float(y.dtype) and y.attributes["name"] != NUMBER_INPUT:
            own = _Origin.FLOAT_TENSOR
        found[y] = reduce(or_, map(found.__getitem__, y.operands), own)
    return found[x]


def demanded(x: Tensor) -> Any:
    """Return the number's value, and specialize the program on it."""
    if is_data(x):
        raise UnsupportedError("it needs the value of a number that depends on data")
    return hlo.value(x)


def as_tensor(x: hlo.Operand) -> Tensor:
    """Return any number as a tensor of 64 bits or of bool."""
    if isinstance(x, Tensor):
        return x.operands[0] if isinstance(x, Number) else x
    return hlo.constant(x, hlo.float64 if isinstance(x, float) else None)
