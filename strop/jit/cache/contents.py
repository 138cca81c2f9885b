"""A file's bytes as they were when it was opened, without holding a large one in memory."""

import io
import os
import weakref
from pathlib import Path
from typing import IO, Protocol

import numpy as np

from strop.errors import ModelError
from strop.runtime.native.memory import aligned

_HELD = 4 << 20  # bytes up to which a model is simply read


class Contents(Protocol):
    size: int

    def stream(self) -> IO[bytes]:
        """Return a file to close after use. Only one may be open."""

    def read_into(self, buffer: np.ndarray, start: int) -> None:
        """Fill an array of bytes."""

    def check(self) -> None:
        """Raise if what was read may not have been the original."""

    def again(self) -> "Contents":
        """Return the same file as it is now."""


def contents_of(path: Path, among: int = 1) -> Contents:
    """It may be one among several files of a model."""
    is_small = path.stat().st_size * among <= _HELD
    return InMemory(path.read_bytes()) if is_small else _OnDisk(path, os.open(path, os.O_RDONLY))


def read(contents: Contents, start: int, size: int) -> np.ndarray:
    contents.read_into(buffer := aligned(size), start)
    return buffer


class InMemory:
    def __init__(self, content: bytes) -> None:
        self._content, self.size = content, len(content)

    def stream(self) -> IO[bytes]:
        return io.BytesIO(self._content)

    def read_into(self, buffer: np.ndarray, start: int) -> None:
        buffer[:] = np.frombuffer(self._content, np.uint8, buffer.size, start)

    def check(self) -> None:
        pass

    def again(self) -> Contents:
        return self


class _OnDisk:
    """It stays open, and so outlasts being deleted, renamed, or replaced under its name."""

    def __init__(self, path: Path, descriptor: int) -> None:
        self._path, self._descriptor = path.absolute(), descriptor
        weakref.finalize(self, os.close, self._descriptor)
        self._status = os.fstat(self._descriptor)
        self.size = self._status.st_size

    def stream(self) -> IO[bytes]:
        return open(self._descriptor, "rb", closefd=False)

    def read_into(self, buffer: np.ndarray, start: int) -> None:
        done = 0
        while done < buffer.size:
            if not (count := os.preadv(self._descriptor, [buffer[done:].data], start + done)):
                raise self._changed()
            done += count

    def check(self) -> None:
        now, before = os.fstat(self._descriptor), self._status
        if (now.st_size, now.st_mtime_ns) != (before.st_size, before.st_mtime_ns):
            raise self._changed()
        # A writer can put that time back, but not this one, which losing its name changes too.
        is_named = self._path.exists() and os.path.samestat(self._path.stat(), now)
        if is_named and now.st_ctime_ns != before.st_ctime_ns:
            raise self._changed()

    def again(self) -> Contents:
        return _OnDisk(self._path, os.dup(self._descriptor))

    def _changed(self) -> ModelError:
        return ModelError(
            f"this needs the model's source again, but {str(self._path)!r} has been written to "
            "since it was compiled. Compile it anew"
        )
