"""Read the tensors in which a module computes shapes as sizes, and assume what it asserts of them.

JAX computes them in 32 bits, with comparisons and selections. The builder folds none of that, as
it might overflow or go either way. A shape that overflows has no meaning, so here it is computed
again in 64 bits, with 0 and 1 for truth values, where all of it folds.
"""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.errors import InputError
from strop.mhlo_builder import Dim, Tensor
from strop.mhlo_builder.core import extensions, sizes
from strop.mhlo_builder.core.builder import current, emit
from strop.mhlo_builder.core.folding import MOVEMENT, SMALL, known
from strop.mhlo_builder.core.opcodes import Op, Opcode
from strop.mhlo_builder.core.shapes import shown
from strop.mhlo_builder.core.tensor import ordered
from strop.mhlo_builder.ops import stablehlo

from .conventions import custom_call

for _target, _function in stablehlo.CUSTOM_CALLS.items():
    converter(custom_call(_target))(_function)


def _limited(x: Tensor, low: int, high: int) -> Tensor:
    return hlo.minimum(hlo.maximum(x, low), high)


def _compare(x: Tensor, y: Tensor, direction: str) -> Tensor:
    if direction == "EQ":
        return 1 - hlo.minimum(abs(x - y), 1)
    return _limited(y - x + int(direction == "LE"), 0, 1)


def _select(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return y + condition * (x - y)


_ON_INTEGERS: dict[Opcode, Callable[..., Tensor]] = {
    Op.ADD: hlo.add,
    Op.SUBTRACT: hlo.subtract,
    Op.MULTIPLY: hlo.multiply,
    Op.DIVIDE: hlo.divide,
    Op.REMAINDER: hlo.fmod,
    Op.MAXIMUM: hlo.maximum,
    Op.MINIMUM: hlo.minimum,
    Op.NEGATE: hlo.negate,
    Op.ABS: hlo.abs,
    Op.SIGN: lambda x: _limited(x, -1, 1),
    Op.SELECT: _select,
    Op.CONVERT: lambda x: x,
}
_ON_TRUTH: dict[Opcode, Callable[..., Tensor]] = {
    Op.COMPARE: _compare,
    Op.SELECT: _select,
    Op.AND: hlo.minimum,
    Op.OR: hlo.maximum,
    Op.NOT: lambda x: 1 - x,
}
_RULES = {hlo.int32: _ON_INTEGERS, hlo.int64: _ON_INTEGERS, hlo.bool_: _ON_TRUTH}


def _is_arithmetic(x: Tensor) -> bool:
    if not all(
        y.dtype in _RULES and isinstance(y.size, int) and y.size <= SMALL for y in (x, *x.operands)
    ):
        return False
    return x.op in MOVEMENT or (not x.varies and x.op in _RULES[x.dtype])


def _widened(x: Tensor) -> Tensor:
    wide: dict[Tensor, Tensor] = {}
    for y in ordered([x], stop=lambda y: not _is_arithmetic(y)):
        if not _is_arithmetic(y):
            wide[y] = y.astype(hlo.int64)
        elif y.op in MOVEMENT:
            wide[y] = emit(y.op, [wide[z] for z in y.operands], y.shape, hlo.int64, **y.attributes)
        else:
            wide[y] = _RULES[y.dtype][y.op](*(wide[z] for z in y.operands), **y.attributes)
            if (values := known(wide[y])) is not None:  # before products multiply the terms
                simple = np.array([*map(_simplified, values.ravel().tolist())], object)
                wide[y] = hlo.constant(simple.reshape(values.shape), hlo.int64)
    return wide[x]


def _is_proved(size: Dim) -> bool:
    """Return whether `size >= 0` follows from its bounds, or from one of the assumptions."""
    margins = [0, *(a.size for a in current().facts.assumptions if not a.exact)]
    return any(sizes.nonnegative(size - margin) for margin in margins)


def _simplified(size: Dim) -> Dim:
    """Decide the minima and maxima that the module's assertions do."""

    def decided(atom: sizes.Atom) -> Dim | None:
        if atom.kind not in ("min", "max"):
            return None
        a, b = map(_simplified, atom.operands)
        for low, high in ((a, b), (b, a)):
            if _is_proved(high - low):
                return low if atom.kind == "min" else high
        return sizes.OPERATIONS[atom.kind](a, b)

    return sizes.rewrite(current().facts.resolve(size), decided)


def sizes_of(x: Tensor) -> list[Any]:
    """Return the elements of an integer tensor as sizes, in a flat list."""
    values = hlo.value(_widened(x))
    return [*map(_simplified, np.ravel(np.array(values, object)))]


def _assume(condition: Tensor) -> bool:
    facts = current().facts
    if condition.op != Op.COMPARE or condition.operands[0].dtype not in _RULES:
        return all(facts.assume(holds - 1) for holds in sizes_of(condition))
    direction = condition.attributes["direction"]
    return all(
        facts.assume_equal(a, b) if direction == "EQ" else facts.assume(b - a - (direction == "LT"))
        for a, b in zip(*map(sizes_of, condition.operands), strict=True)
    )


@converter(custom_call("shape_assertion"), custom_call(extensions.ASSUME))
def assertion(
    condition: Tensor, *quoted: Tensor, error_message: str = "the sizes do not fit"
) -> None:
    if condition.varies:
        hlo.check(condition, error_message.replace("{}", "{ }"))
    elif not _assume(condition):
        values = {f"{{{n}}}": shown(sizes_of(x)[0]) for n, x in enumerate(quoted)}
        raise InputError(re.sub(r"\{\d+\}", lambda m: values.get(m[0], m[0]), error_message))
