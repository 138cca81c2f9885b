"""Evaluate shape arithmetic while the graph is built.

Only small tensors fold, and floats are only moved or converted. All other work on constants is
compiled, into the preparing program.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from . import dtypes
from .opcodes import Op, Opcode
from .sizes import Dim, Size, bounds, max_size, min_size, nonnegative
from .tensor import Tensor

SMALL = 64  # elements


class _NotFoldable(Exception):
    """The result is not a polynomial in the sizes."""


def known(x: Tensor) -> np.ndarray | None:
    """Return the tensor's elements if they are known already. Sizes come in an object array."""
    if x.op == Op.SIZES:
        values = [x.builder.facts.resolve(size) for size in x.attributes["sizes"]]
        symbolic = any(isinstance(value, Size) for value in values)
        return np.array(values, object if symbolic else x.dtype).reshape(_static(x.shape))
    return x.attributes["value"] if is_literal(x) else None


def is_literal(x: Tensor) -> bool:
    """Return whether it is a constant, and no weight."""
    return x.op == Op.CONSTANT and "weight" not in x.attributes


def fold(x: Tensor) -> np.ndarray | None:
    """Return the elements of a new tensor, where its operands' are known."""
    if not all(is_literal(operand) or operand.op == Op.SIZES for operand in x.operands):
        return None
    if x.op not in MOVEMENT and x.op not in _ARITHMETIC and x.op != Op.REDUCE:
        return None
    try:
        if any(_static([y.size])[0] > SMALL for y in (x, *x.operands)):
            return None
        shape, values = _static(x.shape), [known(operand) for operand in x.operands]
        if x.op in MOVEMENT:
            return np.asarray(MOVEMENT[x.op](shape, *values, **x.attributes))
        return _compute(x, values).reshape(shape)
    except _NotFoldable:
        return None


def _compute(x: Tensor, values: list[Any]) -> np.ndarray:
    if x.op == Op.CONVERT and dtypes.is_float(x.dtype) and values[0].dtype != object:
        if values[0].dtype == dtypes.float64 and x.dtype in dtypes.NARROW:
            raise _NotFoldable  # some releases of ml_dtypes round twice
        with np.errstate(over="ignore"):
            # Generated code narrows a float64 by way of float32, as PyTorch does.
            is_twice = values[0].dtype == dtypes.float64 and x.dtype == dtypes.float16
            return (values[0].astype(dtypes.float32) if is_twice else values[0]).astype(x.dtype)
    if any(dtypes.is_float(y.dtype) for y in (x, *x.operands)):
        raise _NotFoldable
    if x.op == Op.REDUCE:
        axes = x.attributes["axes"]
        if values[0].size == 0:
            raise _NotFoldable
        rows = np.moveaxis(values[0], axes, range(-len(axes), 0)).reshape(*x.shape, -1)
        combine = _ARITHMETIC[x.attributes["combine"]]
        results = [reduce(combine, row) for row in rows.reshape(-1, rows.shape[-1]).tolist()]
    else:
        columns = zip(*(array.ravel().tolist() for array in values), strict=True)
        results = [_ARITHMETIC[x.op](*column, **x.attributes) for column in columns]
    return np.array([_fit(result, x.dtype) for result in results], object)


def _fit(value: Dim, dtype: dtypes.DType) -> Dim:
    """Wrap a result into its type."""
    if dtype == dtypes.bool_:
        return not _compare(value, 0, "EQ")
    low, high = dtypes.extremes(dtype)
    if isinstance(value, int):
        return (value - low) % (high - low + 1) + low
    if dtype != dtypes.int64 and not low <= bounds(value)[0] <= bounds(value)[1] <= high:
        raise _NotFoldable
    return value


def _static(sizes: Any) -> tuple[int, ...]:
    if not all(isinstance(size, int) for size in sizes):
        raise _NotFoldable
    return tuple(sizes)


def _compare(a: Dim, b: Dim, direction: str) -> bool:
    if direction == "EQ":
        holds, fails = a == b, nonnegative(a - b - 1) or nonnegative(b - a - 1)
    else:
        gap = b - a - (direction == "LT")
        holds, fails = nonnegative(gap), nonnegative(-1 - gap)
    if not holds and not fails:
        raise _NotFoldable
    return holds


def _truncate(a: Dim, b: Dim) -> Dim:
    if isinstance(b, int) and b < 0:
        return -_truncate(a, -b)
    if b == 0 or not nonnegative(b):
        raise _NotFoldable
    return max_size(a, 0) // b - max_size(-a, 0) // b


def _remainder(a: Dim, b: Dim) -> Dim:
    if b != 0 and nonnegative(a) and nonnegative(b):
        return a % b
    return a - b * _truncate(a, b)


def _bitwise(function: Callable[..., int]) -> Callable[..., int]:
    return lambda *values: function(*_static(values))


_ARITHMETIC: dict[Opcode, Callable[..., Any]] = {
    Op.ADD: operator.add,
    Op.SUBTRACT: operator.sub,
    Op.MULTIPLY: operator.mul,
    Op.DIVIDE: _truncate,
    Op.REMAINDER: _remainder,
    Op.NEGATE: operator.neg,
    Op.ABS: lambda a: max_size(a, -a),
    Op.MAXIMUM: max_size,
    Op.MINIMUM: min_size,
    Op.AND: _bitwise(operator.and_),
    Op.OR: _bitwise(operator.or_),
    Op.XOR: _bitwise(operator.xor),
    Op.NOT: _bitwise(lambda a: not a if isinstance(a, bool) else ~a),
    Op.COMPARE: _compare,
    Op.SELECT: lambda condition, a, b: a if condition else b,
    Op.CONVERT: lambda a: a,
}


def _broadcast(shape: Any, x: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    return np.broadcast_to(
        np.expand_dims(x, [a for a in range(len(shape)) if a not in axes]), shape
    )


def _slice(shape: Any, x: np.ndarray, starts: Any, limits: Any, strides: Any) -> np.ndarray:
    return x[tuple(map(slice, _static(starts), _static(limits), strides))]


def _gather(shape: Any, x: np.ndarray, indices: np.ndarray, axes: tuple[int, ...]) -> Any:
    if indices.dtype == object or x.size == 0:
        raise _NotFoldable
    index = [np.clip(indices[..., i], 0, x.shape[axis] - 1) for i, axis in enumerate(axes)]
    return np.asarray(np.moveaxis(x, axes, range(len(axes)))[tuple(index)], x.dtype)


MOVEMENT: dict[Opcode, Callable[..., Any]] = {
    Op.IOTA: lambda shape, axis: np.indices(shape)[axis],
    Op.BROADCAST: _broadcast,
    Op.RESHAPE: lambda shape, x: x.reshape(shape),
    Op.TRANSPOSE: lambda shape, x, order: x.transpose(order),
    Op.REVERSE: lambda shape, x, axes: np.flip(x, axes),
    Op.SLICE: _slice,
    Op.CONCATENATE: lambda shape, *parts, axis: np.concatenate(parts, axis),
    Op.GATHER: _gather,
}
