"""What PyTorch assumed of the sizes while it traced, as conditions on ours."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from typing import Any, Self

import torch

from strop import mhlo_builder as hlo
from strop.mhlo_builder import Dim
from strop.mhlo_builder.core import sizes


def _equal(a: Dim, b: Dim) -> bool:
    return a == b if isinstance(a, int) and isinstance(b, int) else hlo.same_size(a, b)


# By the names of sympy's and PyTorch's classes.
_FUNCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    **dict.fromkeys(["FloorDiv", "CleanDiv"], operator.floordiv),
    **dict.fromkeys(["Mod", "PythonMod"], operator.mod),
    "Max": hlo.max_size,
    "Min": hlo.min_size,
    "Equality": _equal,
    "Unequality": lambda a, b: not _equal(a, b),
    "LessThan": operator.le,
    "StrictLessThan": operator.lt,
    "GreaterThan": operator.ge,
    "StrictGreaterThan": operator.gt,
}


def evaluate(expression: Any, values: Mapping[Any, Dim]) -> Any:
    """Return a sympy expression's value. For our sizes, the program assumes each comparison's."""
    name, parts = type(expression).__name__, expression.args
    if expression.is_Symbol:
        return values[expression]
    if name in ("And", "Or"):
        return (all if name == "And" else any)(evaluate(part, values) for part in parts)
    if name == "Pow" and parts[1].is_Integer and parts[1] > 0:
        return sizes.product([evaluate(parts[0], values)] * int(parts[1]))
    if name in _FUNCTIONS and all(part.is_integer for part in parts):
        return reduce(_FUNCTIONS[name], (evaluate(part, values) for part in parts))
    result = expression.subs({s: hlo.fixed(values[s]) for s in expression.free_symbols})
    return int(result) if result.is_Integer else bool(result)


@dataclass(frozen=True)
class ShapeGuards:
    """The conditions, in sympy, under which a trace is valid for other sizes."""

    expected: Sequence[Any]  # an expression for each size that the graph takes
    conditions: Sequence[Any]

    @classmethod
    def of(
        cls, given: Sequence[int | torch.SymInt], ranges: Mapping[Any, Any] | None = None
    ) -> Self:
        """Collect the guards on the traced inputs' sizes, once the tracing is over."""
        import sympy

        nodes = [size.node for size in given if isinstance(size, torch.SymInt)]
        expected = [s.node.expr if isinstance(s, torch.SymInt) else sympy.Integer(s) for s in given]
        symbols = {symbol for size in expected for symbol in size.free_symbols}
        conditions = []
        for env in {node.shape_env for node in nodes}:
            assumed = chain(env.guards, *env.deferred_runtime_asserts.values())
            conditions += [env.replace(each.expr) for each in assumed]
            ranges = env.var_to_range if ranges is None else ranges
        for symbol, bounds in (ranges or {}).items():
            # Unevaluated, since sympy takes PyTorch's symbols to be positive.
            ends = [(sympy.Ge, bounds.lower), (sympy.Le, bounds.upper)]
            conditions += [
                test(symbol, end, evaluate=False) for test, end in ends if end.is_Integer
            ]
        on_inputs = [c for c in dict.fromkeys(conditions) if c.free_symbols <= symbols]
        return cls(expected, on_inputs)

    def hold(self, given: Sequence[Dim | None]) -> bool:
        """What concerns a size that is given as None is not checked."""
        values: dict[Any, Dim] = {}
        for expression, size in sorted(
            zip(self.expected, given, strict=True), key=lambda p: not p[0].is_Symbol
        ):
            missing = expression.free_symbols - values.keys()
            if size is None or (missing and None in given and not expression.is_Symbol):
                continue
            for symbol in missing:  # a size such as 2 * n + 1
                offset = expression.subs(symbol, 0)
                values[symbol] = (size - evaluate(offset, values)) // int(expression.coeff(symbol))
            if not _equal(evaluate(expression, values), size):
                return False
        return all(evaluate(c, values) for c in self.conditions if c.free_symbols <= values.keys())

    def constrain(self, position: int) -> bool:
        """Return whether any guard is about this size."""
        own = self.expected[position]
        others = [*self.expected[:position], *self.expected[position + 1 :], *self.conditions]
        return not own.is_Symbol or any(own in other.free_symbols for other in others)

    def __str__(self) -> str:
        conditions = " and ".join(map(str, self.conditions))
        return f"{list(self.expected)}" + f", where {conditions}" * bool(conditions)
