"""What the host program passes to a kernel, and how a kernel reports a failed check."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from strop.mhlo_builder.core import sizes
from strop.mhlo_builder.core.dtypes import int64, uint8
from strop.mhlo_builder.core.sizes import Atom, Dim
from strop.mhlo_builder.core.tensor import Tensor
from strop.runtime.program import Argument

from ..ir.index_maps import Index
from ..schedule.grid import THREADS
from ..schedule.stitching import FusedKernel
from .code import Value, when
from .elemental_emitter import ElementalEmitter
from .pointer import Pointer

WORD, ADDRESS = "i64", "!llvm.ptr"


@dataclass(frozen=True)
class KernelSignature:
    """A kernel's words: those of `Argument`, then the sizes that it needs, then its buffers."""

    symbols: tuple[str, ...]
    kernel: FusedKernel
    derived: tuple[Atom, ...] = ()  # more sizes, which the host computes from the symbols

    @property
    def types(self) -> list[str]:
        addresses = (Argument.FAILURE, Argument.TASK_MEMORY)
        fixed = [ADDRESS if word in addresses else WORD for word in range(Argument.SIZES)]
        words = len(self.symbols) + len(self.derived)
        return [*fixed, *[WORD] * words, *[ADDRESS] * len(self.kernel.buffers)]

    def receive(self, word: Callable[[int], Any]) -> "KernelArguments":
        """Name the words, which `word` gives by their position."""
        names = *self.symbols, *self.derived
        values = {name: Value(word(n), int64) for n, name in enumerate(names, Argument.SIZES)}
        first = Argument.SIZES + len(names)
        buffers = {x: Pointer(word(n), x.dtype) for n, x in enumerate(self.kernel.buffers, first)}
        return KernelArguments(
            ElementalEmitter(values, self.kernel.layout, buffers),
            Pointer(word(Argument.TASK_MEMORY), uint8),
            Value(word(Argument.CHECK), int64),
            Pointer(word(Argument.FAILURE), int64),
        )


def signature_of(kernel: FusedKernel, symbols: Mapping[str, Dim]) -> KernelSignature:
    """`symbols` are those of the whole program."""
    found = {str(THREADS): None}

    def note(size: Dim) -> Dim:
        found.update(dict.fromkeys(sorted(sizes.symbols(size))))
        return size

    for nest in kernel.nests if any(name not in found for name in symbols) else ():
        shapes = [x.shape for x in (*nest.body, *nest.inputs, nest.output)]
        attributes = [value for x in nest.body for value in x.attributes.values()]
        sizes.map_sizes((*shapes, *attributes, nest.origin), note)
    return KernelSignature(tuple(filter(symbols.__contains__, found)), kernel)


@dataclass(frozen=True)
class KernelArguments:
    emitter: ElementalEmitter
    task_memory: Pointer
    check_number: Value
    failure: Pointer

    def has_failed(self) -> Value:
        return ~self.failure.load().equals(0)

    def report(self, check: Tensor, emitter: ElementalEmitter, index: Index) -> None:
        """Record that the check failed at this index, unless something failed before."""
        with when(~self.has_failed()):
            self.failure.store(self.check_number)
            for position, value in enumerate(check.operands[1:], 1):
                (self.failure + position).store(emitter.element(value, index))
