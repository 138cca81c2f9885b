"""Sorting. The builder sorts by keys, so they are read out of the comparator."""

from collections.abc import Sequence
from typing import Any

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.errors import UnsupportedError
from strop.mhlo_builder import Dim, Tensor
from strop.mhlo_builder.core.opcodes import Op

from .conventions import custom_call
from .elementwise import total_order
from .formulas import Formula
from .shapes import sizes_of

_NO_KEYS = "its comparator is not `<` or `>` on a key, or on several keys in turn"


@converter("stablehlo::sort")
def sort(*arguments: Any, dimension: int = -1, is_stable: bool = False) -> list[Tensor]:
    *operands, region = arguments
    formula = Formula(region)
    for key, descending in reversed(_keys(formula, formula.results[0])):
        (values,) = formula.evaluate([key], [x for x in operands for _ in range(2)])
        order = hlo.argsort(values, dimension, descending)
        operands = [hlo.take_along_axis(x, order, dimension) for x in operands]
    return operands


def _keys(formula: Formula, less: Tensor) -> Sequence[tuple[Tensor, bool]]:
    """Return what a comparator orders by, the most significant first, and whether it descends."""
    if less.op == Op.OR and less.operands[1].op == Op.AND:
        first, (tie, rest) = less.operands[0], less.operands[1].operands
        keys = _keys(formula, first)
        if first.op == Op.COMPARE:
            a, b = first.operands
            if tie is (a == b) or tie is (b == a):
                return [*keys, *_keys(formula, rest)]
    if less.op == Op.COMPARE and less.attributes["direction"] == "LT":
        a, b = less.operands
        swapped = [formula.arguments[n ^ 1] for n in range(len(formula.arguments))]
        sides = {n % 2 for n in formula.reads.get(a, ())}
        if len(sides) == 1 and formula.evaluate([a], swapped)[0] is b:
            return [(a, sides == {1})]
    raise UnsupportedError(_NO_KEYS)


@converter("chlo::top_k", custom_call("mhlo.topk"))
def top_k(x: Tensor, *, k: Dim, largest: bool = True, is_stable: bool = True) -> list[Tensor]:
    _, positions = hlo.top_k(total_order(x), k, -1, largest)
    return [hlo.take_along_axis(x, positions, -1), positions.astype(hlo.int32)]


@converter(custom_call("stablehlo.dynamic_top_k"))
def dynamic_top_k(x: Tensor, k: Tensor) -> list[Tensor]:
    return top_k(x, k=sizes_of(k)[0])
