"""Write symbolic sizes, and what is assumed of them, as scalar operations."""

from collections import ChainMap
from collections.abc import MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..core import extensions, sizes
from ..core.dtypes import int32, int64
from ..core.facts import Assumption
from ..core.sizes import Atom, Dim
from .dialect import compare, constant, effect, op, tensor_type
from .mlir import ir


@dataclass(frozen=True)
class SizeValue:
    """A size as a `tensor<i64>`."""

    value: Any

    def apply(self, name: str, other: "SizeValue | int") -> "SizeValue":
        return SizeValue(op(name, self.value.type, self.value, SizeValue.of(other).value))

    @staticmethod
    def of(size: "SizeValue | int") -> "SizeValue":
        return SizeValue(constant(size, int64)) if isinstance(size, int) else size

    def __add__(self, other: "SizeValue | int") -> "SizeValue":
        return self.apply("add", other)

    def __mul__(self, other: "SizeValue | int") -> "SizeValue":
        return self.apply("multiply", other)


class SizeWriter:
    """Writes each size and shape once."""

    def __init__(self) -> None:
        self._sizes: MutableMapping[Dim, SizeValue] = {}
        self._shapes: MutableMapping[tuple[Dim, ...], Any] = {}

    def inner(self) -> "SizeWriter":
        """Return a writer for a region, which sees what this one has written."""
        inner = SizeWriter()
        inner._sizes, inner._shapes = ChainMap({}, self._sizes), ChainMap({}, self._shapes)
        return inner

    def define(self, symbol: Dim, value: Any) -> None:
        self._sizes[symbol] = SizeValue(value)

    def measure(self, symbol: Dim | None, value: Any, axis: int) -> None:
        """Let a symbol be the size of a value's axis."""
        if isinstance(symbol, sizes.Size):
            length = op("get_dimension_size", tensor_type((), int32), value, dimension=axis)
            self.define(symbol, op("convert", tensor_type((), int64), length))

    def size(self, size: Dim) -> SizeValue:
        if size not in self._sizes:
            self._sizes[size] = SizeValue.of(sizes.interpret(size, self._atom))
        return self._sizes[size]

    def _atom(self, atom: Atom) -> SizeValue:
        if atom.size not in self._sizes:
            self._sizes[atom.size] = self._operation(atom)
        return self._sizes[atom.size]

    def _operation(self, atom: Atom) -> SizeValue:
        a, b = atom.operands
        if atom.kind in ("min", "max"):
            return self.size(a).apply(f"{atom.kind}imum", self.size(b))
        divisor = self.size(b if sizes.nonnegative(b) else sizes.max_size(b, 1))
        if sizes.nonnegative(a):
            return self.size(a).apply("divide" if atom.kind == "div" else "remainder", divisor)
        # StableHLO's division truncates, so each sign takes its own.
        above, below = (self.size(sizes.max_size(part, 0)) for part in (a, -a))
        floor = (
            above.apply("divide", divisor) + (below + divisor + -1).apply("divide", divisor) * -1
        )
        return floor if atom.kind == "div" else self.size(a) + floor * divisor * -1

    def shape(self, shape: Sequence[Dim]) -> Any:
        """Return sizes as a `tensor<Nxi64>`."""
        if sizes.is_static(*shape):
            return constant(shape, int64)
        if (key := tuple(shape)) not in self._shapes:
            parts = [op("reshape", tensor_type([1], int64), self.size(s).value) for s in shape]
            result = tensor_type([len(shape)], int64)
            self._shapes[key] = op("concatenate", result, *parts, dimension=0)
        return self._shapes[key]

    def assume(self, assumptions: Sequence[Assumption]) -> None:
        for a in assumptions:
            with ir.Location.name(a.place):
                operands = self.size(0).value, self.size(a.size).value
                effect(extensions.ASSUME, [compare("EQ" if a.exact else "LE", *operands)])
