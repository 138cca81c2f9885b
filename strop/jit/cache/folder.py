"""The files of a cache. Whatever is wrong with one, or with the disk, it only causes a miss."""

import io
import os
import pickle
import re
import secrets
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from strop.errors import StropError, warn
from strop.support import limits
from strop.support.arrays import dtype_named

from .keys import digest

T = TypeVar("T")
VARIABLE = "STROP_CACHE"
_OFF, _ON = ("off", "0", "false", "no", "none"), ("", "on", "1", "true", "yes")
_ENTRY = re.compile(r"[0-9a-f]{64}\.entry")
_SEAL = 64  # bytes at the start of an entry: a digest of its key and of the rest


class Entry(NamedTuple):
    used: int  # when it last was, in nanoseconds
    size: int
    path: str


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """numpy would give back a copy of an element type, and not the one that its arrays have."""
        return (dtype_named, (value.name,)) if isinstance(value, np.dtype) else NotImplemented


class Folder:
    def __init__(self, path: Any, is_chosen: bool = True) -> None:
        """Only of a folder that the user has chosen is it worth a warning if it cannot be used."""
        if not isinstance(path, str | os.PathLike) or not str(path) or "\0" in str(path):
            raise StropError(f"cache_dir must be the path of a folder, not {path!r}")
        self.path, self._is_chosen = Path(os.path.expanduser(path)).absolute(), is_chosen

    def memo(self, key: str, make: Callable[[], T]) -> T:
        """Return the value that is kept under the key, or else make it and keep it."""
        if (value := self.load(key)) is None:
            self.store(key, value := make())
        return value

    def load(self, key: str) -> Any:
        """Return None if the entry is missing or damaged, or if someone else could have made it."""
        path = self.path / f"{key}.entry"
        try:
            with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                if not _is_trusted(os.fstat(file.fileno())):
                    return None
                seal, content = file.read(_SEAL), file.read()
        except OSError:
            return None
        if seal != _seal(key, content):
            return None
        with suppress(OSError):
            os.utime(path)
        return pickle.loads(content)

    def store(self, key: str, value: Any) -> None:
        _Pickler(pickled := io.BytesIO()).dump(value)
        content, path = pickled.getvalue(), self.path / f"{key}.entry"
        if (room := limits.CACHE_BYTES - _SEAL - len(content)) < 0:
            return
        try:
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            self.trim(room)
            # Not `replacing`, which would write through a link or a pipe that is in its place.
            draft = self.path / f"{secrets.token_hex(32)}.entry"  # if it is left, it ages out
            try:
                with open(
                    os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb"
                ) as file:
                    file.write(_seal(key, content) + content)
                with suppress(FileNotFoundError):  # another process has cleared the cache
                    draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
        except OSError as error:
            if self._is_chosen:
                warn(f"cannot keep the program in the cache_dir {str(self.path)!r}: {error}")

    def entries(self) -> list[Entry]:
        """Return them, the least recently used first. The folder's other files are not ours."""
        found = []
        with suppress(FileNotFoundError), os.scandir(self.path) as files:
            for file in (file for file in files if _ENTRY.fullmatch(file.name)):
                with suppress(FileNotFoundError):  # another process has dropped it
                    status = file.stat(follow_symlinks=False)
                    found.append(Entry(status.st_mtime_ns, status.st_size, file.path))
        return sorted(found)

    def trim(self, most: int) -> None:
        """Drop entries until the others take no more than so many bytes, and leave room for one."""
        total = 0
        for count, entry in enumerate(reversed(self.entries()), 1):
            if (total := total + entry.size) > most or most <= 0 or count >= limits.CACHE_ENTRIES:
                Path(entry.path).unlink(missing_ok=True)


def open_folder(cache_dir: Any = None) -> Folder | None:
    """Return the option's folder, or else the environment's, or else the user's own."""
    if cache_dir is not None:
        return Folder(cache_dir)
    if (chosen := os.environ.get(VARIABLE, "").strip()).lower() not in _ON:
        return None if chosen.lower() in _OFF else Folder(chosen)
    from platformdirs import user_cache_path

    path = user_cache_path("strop")
    return Folder(path, is_chosen=False) if path.is_absolute() else None  # a user with no home


def _is_trusted(status: os.stat_result) -> bool:
    is_shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return stat.S_ISREG(status.st_mode) and status.st_uid in (0, os.geteuid()) and not is_shared


def _seal(key: str, content: bytes) -> bytes:
    return digest(key.encode() + content).encode()
