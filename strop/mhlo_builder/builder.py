"""The graph under construction, and the finished function."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import dtypes, folding, sizes
from .dtypes import DType
from .facts import Assumption, Facts
from .sizes import Dim, Size
from .tensor import Tensor

_current: ContextVar[Builder] = ContextVar("builder")


@dataclass(frozen=True)
class Function:
    """A whole model: what it takes and gives, and the conditions on both."""

    parameters: tuple[Tensor, ...]
    results: tuple[Tensor, ...]
    checks: tuple[Tensor, ...]
    assumptions: tuple[Assumption, ...]


class Builder:
    """Collects one function. Tensors are pure, so only checks and facts need keeping here."""

    def __init__(self) -> None:
        self.facts = Facts()
        self.place = ""
        self.parameters: list[Tensor] = []
        self.checks: dict[Tensor, None] = {}
        self.examples: dict[Tensor, np.ndarray] = {}
        self.specialized: set[Tensor] = set()  # parameters whose example value was demanded
        self._made: dict[Any, Tensor] = {}

    @contextmanager
    def active(self) -> Iterator[Builder]:
        """Send the operations of this thread here."""
        current, oracle = _current.set(self), sizes.oracle.set(lambda s: self.facts.decide(s))
        try:
            yield self
        finally:
            _current.reset(current)
            sizes.oracle.reset(oracle)
            self._made.clear()

    @contextmanager
    def attempt(self, place: str) -> Iterator[None]:
        """Locate new operations at `place`, and undo their effects if the block raises."""
        before = self.place, self.facts.copy(), len(self.checks)
        self.place = place
        try:
            yield
        except BaseException:
            self.facts = before[1]
            self.checks = dict.fromkeys(list(self.checks)[: before[2]])
            self._made.clear()
            raise
        finally:
            self.place = before[0]

    def parameter(
        self, name: str, shape: Sequence[Dim], dtype: DType, example: np.ndarray | None = None
    ) -> Tensor:
        """Add an argument. Each of its sizes is an `int` or a symbol."""
        attributes = {"name": name, "position": len(self.parameters)}
        x = Tensor("parameter", (), attributes, dtypes.supported(dtype), tuple(shape), name, self)
        self.parameters.append(x)
        if example is not None:
            self.examples[x] = example
        return x

    def emit(
        self,
        op: str,
        operands: Sequence[Tensor],
        shape: Sequence[Dim],
        dtype: DType,
        **attributes: Any,
    ) -> Tensor:
        """Return a primitive's result: folded if it is shape arithmetic, and never made twice."""
        key = (op, *map(id, operands), tuple(shape), dtype, *attributes.items())
        if (made := self._made.get(key)) is None:
            made = Tensor(op, tuple(operands), attributes, dtype, tuple(shape), self.place, self)
            if (values := folding.fold(made)) is not None:
                return self.constant(values, dtype)
            self._made[key] = made
        return made

    def constant(self, values: np.ndarray, dtype: DType, name: str = "") -> Tensor:
        """Return a tensor of numbers, or of sizes if the array holds any."""
        if values.dtype == object and any(isinstance(value, Size) for value in values.flat):
            return self.emit("sizes", (), values.shape, dtype, sizes=tuple(values.flat))
        values = np.asarray(values, dtype)
        key = (
            dtype,
            values.shape,
            values.tobytes() if values.size <= folding.SMALL else id(values),
        )
        if (made := self._made.get(key)) is None:
            attributes = {"value": values, "name": name}
            made = Tensor("constant", (), attributes, dtype, values.shape, self.place, self)
            self._made[key] = made
        return made

    def finish(self, results: Sequence[Tensor]) -> Function:
        return Function(
            tuple(self.parameters),
            tuple(results),
            tuple(self.checks),
            tuple(self.facts.assumptions),
        )


def current() -> Builder:
    try:
        return _current.get()
    except LookupError:
        raise RuntimeError("mhlo_builder's functions work only inside a converter") from None


def emit(
    op: str, operands: Sequence[Tensor], shape: Sequence[Dim], dtype: DType, **attributes: Any
) -> Tensor:
    return current().emit(op, operands, shape, dtype, **attributes)
