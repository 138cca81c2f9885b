"""Demand a tensor's value while the model is built."""

import operator
from typing import Any, cast

import numpy as np

from strop.errors import UnsupportedError

from . import dtypes, sizes
from .builder import Builder, current, emit
from .elementwise import ELEMENTWISE, where, widen
from .errors import NeedsExample, ShapeError
from .folding import MOVEMENT, SMALL, known
from .mlir import ir, stablehlo
from .movement import narrow, reshape
from .ops import dense_attribute, dense_values
from .shapes import fixed, same_size
from .tensor import Tensor, ordered
from .writer import write

# What the interpreter cannot be given.
_OPAQUE = {"argument", "result", "erf", "scan", "sort", "scatter"}
_TESTS = {"EQ": same_size, "LT": operator.lt, "LE": operator.le}


def value(x: Tensor) -> Any:
    """Return the elements of a tensor that decides a shape, an axis or a mode, as `tolist()` would.

    Integers may come back as symbolic sizes. If the tensor is made of small inputs, the program is
    specialized on their values. Integers that depend on other data become run-time sizes.
    """
    if (values := known(x)) is not None:
        return values.tolist()
    if not needs_data(x):
        return _evaluate(widen(x)).tolist()
    if not dtypes.is_integer(x.dtype) or fixed(x.size) > SMALL:
        raise UnsupportedError("a shape, axis or mode depends on data")
    found = [size_from(item) if isinstance(item, Tensor) else item for item in elements(x)]
    return np.array(found, object).reshape(_fix(x.shape)).tolist()


def size_from(x: Tensor) -> sizes.Dim:
    """Return an integer of one element as a size. The call raises if it is negative or huge."""
    builder, x = current(), reshape(x, []).astype(dtypes.int64)
    if (values := known(x)) is not None:
        return values.item()
    read = builder.emit("size", [x], (), dtypes.int64)
    if "symbol" not in read.attributes:  # it is new, and a second reading must share its symbol
        cast(dict[str, Any], read.attributes)["symbol"] = builder.facts.run_time_symbol()
        builder.effect(read)
    return builder.facts.resolve(read.attributes["symbol"])


def needs_data(x: Tensor) -> bool:
    """Return whether the tensor depends on more than constants, inputs' sizes and small inputs."""
    facts, pending, seen = current().facts, [x], set[Tensor]()
    while pending:
        if (node := pending.pop()) in seen:
            continue
        seen.add(node)
        is_large = node.op == "parameter" and (node.ndim > 1 or node.size > SMALL)
        if is_large or node.op in _OPAQUE or (node.op == "reduce" and node.varies):
            return True
        if node is node.builder.seed or facts.needs_data(*node.shape, *attribute_sizes(node)):
            return True
        pending += node.operands
    return False


def attribute_sizes(x: Tensor) -> tuple[sizes.Dim, ...]:
    """Return the sizes that an operation depends on, beside shapes."""
    return tuple(size for name in ("sizes", "starts", "low") for size in x.attributes.get(name, ()))


def elements(x: Tensor) -> list[Any]:
    """Return each element as a number or a size, or as a scalar tensor if it depends on data."""
    scalars = _scalars(reshape(x, _fix(x.shape)), {}).ravel()
    return [item if needs_data(item) else value(item) for item in scalars]


def _scalars(x: Tensor, done: dict[Tensor, np.ndarray]) -> np.ndarray:
    """Take a shape apart, so that the sizes beside one that depends on data stay known."""
    if x in done:
        return done[x]
    is_shape = all(
        isinstance(y.size, int) and y.size <= SMALL and not dtypes.is_float(y.dtype)
        for y in x.operands
    )
    is_shape &= all(isinstance(size, int) for size in attribute_sizes(x))
    result = np.empty(_fix(x.shape), object)
    if is_shape and x.op in MOVEMENT and x.op not in ("iota", "gather"):
        result[...] = MOVEMENT[x.op](
            x.shape, *(_scalars(y, done) for y in x.operands), **x.attributes
        )
    elif is_shape and x.op in ELEMENTWISE and result.size > 1:
        columns = zip(*(_scalars(y, done).flat for y in x.operands), strict=True)
        result.flat[:] = [
            where(*column) if x.op == "select" else emit(x.op, column, (), x.dtype, **x.attributes)
            for column in columns
        ]
    else:
        flat = reshape(x, [result.size])
        result.flat[:] = [reshape(narrow(flat, 0, n, 1), []) for n in range(result.size)]
    done[x] = result
    return result


def _compares_sizes(x: Tensor) -> bool:
    is_test = x.op == "compare" or (x.op == "convert" and x.dtype == dtypes.bool_)
    return is_test and all(dtypes.is_integer(y.dtype) and known(y) is not None for y in x.operands)


def _decided(x: Tensor) -> np.ndarray:
    """Compare sizes as the example does, assuming no more than the answer."""
    direction = x.attributes.get("direction")
    test = _TESTS[direction] if direction else lambda size: not same_size(size, 0)
    columns = zip(*(np.ravel(value(y)).tolist() for y in x.operands), strict=True)
    return np.reshape([test(*column) for column in columns], _fix(x.shape))


def _evaluate(x: Tensor) -> np.ndarray:
    """Build the tensor again from constants, and have StableHLO's interpreter finish it."""
    outer, nodes = current(), ordered([x], stop=_compares_sizes)
    inner, copies = Builder(), {}
    for node in nodes:
        if node.op == "parameter":
            if node not in outer.examples:
                raise NeedsExample
            outer.specialized.add(node)
            copies[node] = inner.constant(outer.examples[node], node.dtype)
        elif _compares_sizes(node):
            copies[node] = inner.constant(_decided(node), node.dtype)
        elif (values := known(node)) is not None:
            if values.dtype == object:
                values = np.reshape(_fix(tuple(values.flat)), values.shape)
            copies[node] = inner.constant(values, node.dtype)
        else:
            operands = [copies[operand] for operand in node.operands]
            divides = node.op in ("divide", "remainder") and dtypes.is_integer(node.dtype)
            if divides and not _interpret(operands[1]).all():  # it would kill the process
                raise ShapeError("integer division by zero in a shape, axis or mode")
            attributes = {key: _fix(item) for key, item in node.attributes.items()}
            copies[node] = inner.emit(node.op, operands, _fix(node.shape), node.dtype, **attributes)
    return _interpret(copies[x])


def _interpret(x: Tensor) -> np.ndarray:
    if (values := known(x)) is not None:
        return values
    module = write(x.builder.finish([x]))
    with module.stablehlo.context, ir.Location.unknown():
        weights = [dense_attribute(array) for array in module.weights.values()]
        return dense_values(stablehlo.eval_module(module.stablehlo, weights)[0], x.dtype)


def _fix(item: Any) -> Any:
    if isinstance(item, tuple):
        return tuple(map(_fix, item))
    return fixed(item) if isinstance(item, sizes.Size) else item
