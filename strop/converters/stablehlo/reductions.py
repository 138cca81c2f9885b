"""Reductions over whole axes, and `map`."""

from collections.abc import Sequence
from typing import Any

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.mhlo_builder import Dim, Tensor
from strop.mhlo_builder.core.opcodes import Op, identity
from strop.mhlo_builder.core.sizes import product
from strop.mhlo_builder.ops import reduction as builder
from strop.mhlo_builder.ops.elementwise import apply, uniform_value

from .conventions import Ints, others
from .formulas import Computation, Formula, folded


def is_identity(start: Tensor, combine: Op) -> bool:
    return uniform_value(start) == identity(combine, start.dtype)


def with_start(x: Tensor, start: Tensor, combine: Op) -> Tensor:
    return x if is_identity(start, combine) else apply(combine, x, start)


def split(arguments: Sequence[Any]) -> tuple[list[Tensor], list[Tensor], Formula]:
    """Return a reduction's operands, its initial values and its region."""
    count, formula = len(arguments) // 2, Formula(arguments[-1])
    return formula.promoted(arguments[:count]), formula.promoted(arguments[count:-1]), formula


@converter("stablehlo::reduce")
def reduce(*arguments: Tensor | Computation, dimensions: Ints) -> Sequence[Tensor]:
    operands, starts, formula = split(arguments)
    if combiners := formula.combiners():
        return [
            with_start(builder.reduce(x, combine, dimensions), start, combine)
            for x, start, combine in zip(operands, starts, combiners, strict=True)
        ]
    if found := _extreme_and_position(operands, starts, formula, dimensions):
        return found
    shape, kept = operands[0].shape, others(operands[0].ndim, dimensions)
    count, rest = product(shape[a] for a in dimensions), [shape[a] for a in kept]
    order = [*sorted(dimensions), *kept]
    rows = [hlo.reshape(hlo.transpose(x, order), [count, *rest]) for x in operands]

    def row(i: Dim) -> list[Tensor]:
        return [hlo.reshape(hlo.narrow(x, 0, i, 1), rest) for x in rows]

    return folded(formula, starts, count, row, rest)


def _extreme_and_position(
    operands: Sequence[Tensor], starts: Sequence[Tensor], formula: Formula, axes: Ints
) -> tuple[Tensor, Tensor] | None:
    """Recognize JAX's argmax and argmin, which then need no loop."""
    if len(operands) != 2 or len(axes) != 1 or uniform_value(starts[1]) != 0:
        return None
    (x, positions), (axis,), (a, i, b, j) = operands, axes, formula.arguments
    if x.shape[axis] == 0 or positions is not hlo.iota(x.shape, axis, positions.dtype):
        return None
    for combine, find, beats in ((Op.MAXIMUM, hlo.argmax, a > b), (Op.MINIMUM, hlo.argmin, a < b)):
        wins = beats | (a != a)
        expected = hlo.where(wins, a, b), hlo.where(wins | ((a == b) & (i < j)), i, j)
        is_same = all(y is z for y, z in zip(formula.results, expected, strict=True))
        if is_same and is_identity(starts[0], combine):
            return builder.reduce(x, combine, axis), find(x, axis).astype(positions.dtype)
    return None


@converter("stablehlo::map")
def map_elements(*arguments: Any, dimensions: Ints) -> list[Tensor]:
    return Formula(arguments[-1])(*arguments[:-1])
