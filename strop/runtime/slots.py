"""The memory that a program asks for as it runs."""

import ctypes
from collections.abc import Callable
from typing import Generic, TypeVar

Block = TypeVar("Block")
_ALLOCATE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)


class Slots(Generic[Block]):
    def __init__(self, count: int, allocate: Callable[[int], tuple[int, Block]]) -> None:
        """`allocate` returns the address of so many bytes, and the object that owns them."""
        self.words = (ctypes.c_int64 * (2 * count))()
        blocks, errors = dict[int, Block](), list[BaseException]()

        def grow(frame: int, old: int, nbytes: int) -> int:
            try:
                blocks.pop(old, None)
                address, blocks[address] = allocate(nbytes)
            except BaseException as error:  # it cannot pass through the generated code
                errors.append(error)
                return 0
            return address

        self._blocks, self.errors, self._grow = blocks, errors, _ALLOCATE(grow)
        self.allocator = ctypes.cast(self._grow, ctypes.c_void_p).value or 0

    def take(self, number: int) -> Block | None:
        """Empty a slot, and return its memory if it has any."""
        block = self._blocks.pop(self.words[2 * number], None)
        self.words[2 * number : 2 * number + 2] = [0, 0]
        return block
