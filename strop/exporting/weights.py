"""The weights file: how it is written, and the code that maps and checks it."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from strop.lowering.code import Value, Variable, constant, loop, when
from strop.lowering.pointer import Pointer
from strop.mhlo_builder.dtypes import int32, uint64
from strop.runtime.program import ALIGNMENT

from .calls import Outcome, Status, at, c_call, data

_MAGIC = b"strop weights\n"
_CHUNK_BYTES = 1 << 20
# Linux has the same numbers on every CPU that strop knows.
_O_NONBLOCK, _O_CLOEXEC, _PROT_READ, _MAP_PRIVATE = 0o4000, 0o2000000, 1, 2


@dataclass(frozen=True)
class Stamp:
    """What an object knows its own weights by."""

    header: bytes
    nbytes: int
    checksum: int


class Weights:
    """A header, and then each distinct array at a multiple of ALIGNMENT."""

    def __init__(self) -> None:
        self._placed: dict[bytes, tuple[int, np.ndarray]] = {}
        self._end = ALIGNMENT

    def add(self, arrays: Sequence[np.ndarray]) -> list[int]:
        """Return where each array will be."""
        offsets = []
        for array in arrays:
            flat = array.reshape(-1).view(np.uint8)
            if (digest := hashlib.sha256(flat.data).digest()) not in self._placed:
                self._placed[digest] = self._end, flat
                self._end += flat.size + -flat.size % ALIGNMENT
            offsets.append(self._placed[digest][0])
        return offsets

    def write(self, file: IO[bytes]) -> Stamp:
        identity = hashlib.sha256(b"".join(self._placed)).digest()
        header = (_MAGIC + identity).ljust(ALIGNMENT, b"\0")
        file.write(header)
        checksum = 0
        for offset, flat in self._placed.values():
            for start in range(0, flat.size, _CHUNK_BYTES):
                chunk = flat[start : start + _CHUNK_BYTES].tobytes()
                chunk += bytes(-len(chunk) % ALIGNMENT)
                file.write(chunk)
                words = np.frombuffer(chunk, "<u8")
                positions = np.arange(words.size, dtype=uint64) + (offset + start) // 8
                checksum += int(_term(words, positions).sum())
        return Stamp(header, self._end, checksum % 2**64)


def _term(word: Any, position: Any) -> Any:
    """Return a word's share of the checksum, which differs for any other word in its place."""
    return (word ^ (word >> 32)) * (position * 2 + 1)


def emit_map(stamp: Stamp, path: Pointer, mapped: Pointer, outcome: Outcome) -> None:
    """Map the file, and put its address in `mapped` as soon as there is one."""

    def require(condition: Value, problem: str, *values: Value | int) -> None:
        outcome.require(condition, Status.MODEL_ERROR, f"%s {problem}", path, *values)

    file = c_call("open", path, _O_NONBLOCK | _O_CLOEXEC, result=int32)
    require(file >= 0, "cannot be opened: %m")
    with outcome.going():
        nbytes = c_call("lseek", file, 0, os.SEEK_END)
        problem = "is truncated or not this model's weights: it has %lld bytes, and not %lld"
        require(nbytes.equals(stamp.nbytes), problem, nbytes, stamp.nbytes)
    with outcome.going():
        start = c_call("mmap", 0, stamp.nbytes, _PROT_READ, _MAP_PRIVATE, file, 0)
        require(~start.equals(-1), "cannot be mapped: %m")
        with outcome.going():
            mapped.store(start)
            order = c_call("memcmp", start, data(stamp.header), ALIGNMENT, result=int32)
            require(order.equals(0), "is not the weights file that was exported with this object")
        with outcome.going():
            total = Variable(constant(0, uint64))
            for position in loop(ALIGNMENT // 8, stamp.nbytes // 8):
                word = (at(start, uint64) + position).load()
                total.set(total.get() + _term(word, position.to(uint64)))
            require(total.get().equals(stamp.checksum), "is damaged: its checksum is wrong")
    with when(file >= 0):
        c_call("close", file)
