"""Compute a tensor of constants, sizes and the example's small inputs."""

import operator
from typing import Any

import numpy as np

from ..core import dtypes, sizes
from ..core.builder import Builder, current
from ..core.errors import NeedsExample, ShapeError
from ..core.folding import known
from ..core.opcodes import Op
from ..core.shapes import fixed, same_size
from ..core.tensor import Tensor, ordered
from .dialect import dense_attribute, dense_values
from .mlir import ir, stablehlo
from .writer import write

_TESTS = {"EQ": same_size, "LT": operator.lt, "LE": operator.le}


def _compares_sizes(x: Tensor) -> bool:
    is_test = x.op == Op.COMPARE or (x.op == Op.CONVERT and x.dtype == dtypes.bool_)
    return is_test and all(dtypes.is_integer(y.dtype) and known(y) is not None for y in x.operands)


def _decided(x: Tensor) -> np.ndarray:
    """Compare sizes as the example does, assuming no more than the answer."""
    direction = x.attributes.get("direction")
    test = _TESTS[direction] if direction else lambda size: not same_size(size, 0)
    columns = zip(
        *(np.ravel(np.asarray(values)).tolist() for values in map(known, x.operands)), strict=True
    )
    return np.reshape([test(*column) for column in columns], fixed_sizes(x.shape))


def evaluate(x: Tensor) -> np.ndarray:
    """Build the tensor again from constants, and have StableHLO's interpreter finish it."""
    outer, nodes = current(), ordered([x], stop=_compares_sizes)
    inner, copies = Builder(), {}
    for node in nodes:
        if node.op == Op.PARAMETER:
            if node not in outer.examples:
                raise NeedsExample
            outer.specialized.add(node)
            copies[node] = inner.constant(outer.examples[node], node.dtype)
        elif weight := node.attributes.get("weight"):
            copies[node] = inner.constant(outer.specialize(weight), node.dtype)
        elif _compares_sizes(node):
            copies[node] = inner.constant(_decided(node), node.dtype)
        elif (values := known(node)) is not None:
            if values.dtype == object:
                values = np.reshape(fixed_sizes(tuple(values.flat)), values.shape)
            copies[node] = inner.constant(values, node.dtype)
        elif node.op == Op.GATHER and not copies[node.operands[0]].size:
            # The interpreter would abort. A check of the indices fails, or a mask hides the result.
            copies[node] = inner.constant(np.zeros(fixed_sizes(node.shape)), node.dtype)
        else:
            operands = [copies[operand] for operand in node.operands]
            divides = node.op in (Op.DIVIDE, Op.REMAINDER) and dtypes.is_integer(node.dtype)
            if divides and not _interpret(operands[1]).all():  # it would kill the process
                raise ShapeError("integer division by zero in a shape, axis or mode")
            attributes = {key: fixed_sizes(item) for key, item in node.attributes.items()}
            copies[node] = inner.emit(
                node.op, operands, fixed_sizes(node.shape), node.dtype, **attributes
            )
    return _interpret(copies[x])


def _interpret(x: Tensor) -> np.ndarray:
    if (values := known(x)) is not None:
        return values
    module = write(x.builder.finish([x]))
    with module.stablehlo.context, ir.Location.unknown():
        weights = [dense_attribute(array) for array in module.weights.values()]
        return dense_values(stablehlo.eval_module(module.stablehlo, weights)[0], x.dtype)


def fixed_sizes(item: Any) -> Any:
    return sizes.map_sizes(item, fixed)
