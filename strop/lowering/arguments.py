"""What the host program passes to a kernel, and how a kernel reports a failed check."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from strop.mhlo_builder.dtypes import int64, uint8
from strop.mhlo_builder.tensor import Tensor
from strop.runtime.program import Argument

from .code import Value, when
from .indices import Index
from .layout import Layout
from .point import Point
from .pointer import Pointer
from .stitching import Kernel

WORD, ADDRESS = "i64", "!llvm.ptr"


@dataclass(frozen=True)
class Signature:
    """A kernel's words: those of `Argument`, then the call's sizes, then its buffers."""

    symbols: Sequence[str]
    kernel: Kernel

    @property
    def types(self) -> list[str]:
        addresses = (Argument.FAILURE, Argument.TASK_MEMORY)
        fixed = [ADDRESS if word in addresses else WORD for word in range(Argument.SIZES)]
        return [*fixed, *[WORD] * len(self.symbols), *[ADDRESS] * len(self.kernel.buffers)]

    def receive(self, word: Callable[[int], Any], layout: Layout) -> "Received":
        """Name the words, which `word` gives by their position."""
        values = {
            name: Value(word(n), int64) for n, name in enumerate(self.symbols, Argument.SIZES)
        }
        first = Argument.SIZES + len(self.symbols)
        buffers = {x: Pointer(word(n), x.dtype) for n, x in enumerate(self.kernel.buffers, first)}
        return Received(
            Point(values, layout, buffers),
            Pointer(word(Argument.TASK_MEMORY), uint8),
            Value(word(Argument.CHECK), int64),
            Pointer(word(Argument.FAILURE), int64),
        )


@dataclass(frozen=True)
class Received:
    point: Point
    task_memory: Pointer
    check_number: Value
    failure: Pointer

    def report(self, check: Tensor, point: Point, index: Index) -> None:
        """Record that the check failed at this index, unless something failed before."""
        with when(self.failure.load().equals(0)):
            self.failure.store(self.check_number)
            for position, value in enumerate(check.operands[1:], 1):
                (self.failure + position).store(point.element(value, index))
