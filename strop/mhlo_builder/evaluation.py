"""Demand a tensor's value while the model is built."""

from typing import Any

import numpy as np

from strop.errors import UnsupportedError

from . import dtypes, sizes
from .builder import Builder, current
from .elementwise import widen
from .facts import NeedsExample, ShapeError
from .folding import SMALL, known
from .mlir import ir, stablehlo
from .shapes import fixed
from .tensor import Tensor, ordered
from .writer import dense_attribute, dense_values, write


def value(x: Tensor) -> Any:
    """Return the elements of a tensor that decides a shape, an axis or a mode, as `tolist()` would.

    Integers may come back as symbolic sizes. If the tensor is made of small inputs, the program is
    specialized on their values.
    """
    values = known(x)
    return (_evaluate(widen(x)) if values is None else values).tolist()


def _evaluate(x: Tensor) -> np.ndarray:
    """Build the tensor again from constants, and have StableHLO's interpreter finish it."""
    outer, nodes = current(), ordered([x])
    for node in nodes:
        if node.op == "parameter" and (node.ndim > 1 or node.size > SMALL):
            name = node.attributes["name"]
            raise UnsupportedError(
                f"a shape, axis or mode depends on the data in the input {name!r}"
            )
        if node.op == "erf":
            raise UnsupportedError("a shape, axis or mode is computed with erf")
    inner, copies = Builder(), {}
    for node in nodes:
        if node.op == "parameter":
            if node not in outer.examples:
                raise NeedsExample
            outer.specialized.add(node)
            copies[node] = inner.constant(outer.examples[node], node.dtype)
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
