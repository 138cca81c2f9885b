"""Cut a CPU's kernels into modules as they are emitted, so that LLVM can start on the first."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

from strop.mhlo_builder.stablehlo.mlir import ir

from ..codegen import code

_OPERATIONS = 3000  # in a part, which then takes LLVM about a quarter of a second


class Parts:
    """Each part is handed over when it is full, and the program's own block gets its declarations.

    The cut depends on nothing but the code, so a program is the same on any number of cores.
    """

    def __init__(self, block: Any, hand_over: Callable[[Any], None] | None) -> None:
        """Without `hand_over`, all kernels go to the block."""
        self._block, self._hand_over = block, hand_over
        self._shared: list[Any] = []  # declarations of what earlier parts' kernels call
        self._begin()

    @contextmanager
    def kernel(self) -> Iterator[None]:
        """Give a place for one kernel, and before it for the functions that it calls."""
        with ir.InsertionPoint(self._part.body if self._hand_over else self._block):
            yield
        if self._hand_over is None:
            return
        *called, kernel = list(self._part.body)[len(self._shared) + len(self._functions()) :]
        self._called += called
        self._kernels.append(kernel)
        self._size += sum(map(_size, [*called, kernel]))
        if self._size >= _OPERATIONS:
            with ir.InsertionPoint(self._block):
                self._shared += map(code.export, self._called)
                for kernel in self._kernels:
                    code.export(kernel)
            self._hand_over(self._part)
            self._begin()

    def finish(self) -> None:
        """The last part stays with the host program, so a small program is one module."""
        for function in self._functions():
            self._block.append(function)

    def _functions(self) -> list[Any]:
        return self._called + self._kernels

    def _begin(self) -> None:
        self._part, self._size = ir.Module.create(), 0
        self._kernels, self._called = list[Any](), list[Any]()
        for declaration in self._shared:
            declaration.clone(ir.InsertionPoint(self._part.body))


def _size(function: Any) -> int:
    """Return the number of its operations."""
    numbers, go_on = count(), ir.WalkResult.ADVANCE
    function.walk(lambda _: (next(numbers), go_on)[1])
    return next(numbers)
