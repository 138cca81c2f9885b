"""Write a file so that its path holds either the old bytes or all of the new ones."""

import errno
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

_DESCRIPTORS = Path("/proc/self/fd")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Give an empty file to read and write, which takes the path's place if the block succeeds.

    Links are followed and permissions kept. Whoever has the old file open or mapped keeps it.
    """
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device must stay one
        with open(path, "wb") as special, tempfile.TemporaryFile() as file:
            yield file
            file.seek(0)
            shutil.copyfileobj(file, special)
        return
    target = Path(os.path.realpath(path))
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))
    draft = target.with_name(f".strop-{secrets.token_hex(8)}.tmp")
    try:
        with _open(draft, path) as file:
            with suppress(FileNotFoundError):
                os.fchmod(file.fileno(), target.stat().st_mode & 0o777)
            yield file
            file.flush()
            os.fsync(file.fileno())
            if not draft.exists():
                # Only with a directory's descriptor does Python make the call that follows a link.
                os.link(_DESCRIPTORS / str(file.fileno()), draft, src_dir_fd=file.fileno())
        draft.replace(target)
    finally:
        with suppress(OSError):
            draft.unlink()


def _open(draft: Path, path: str | os.PathLike[str]) -> IO[bytes]:
    """Where the system allows it the file has no name yet, so a killed process leaves nothing."""
    if hasattr(os, "O_TMPFILE") and _DESCRIPTORS.is_dir():
        with suppress(OSError):
            return open(os.open(draft.parent, os.O_TMPFILE | os.O_RDWR, 0o666), "w+b")
    try:
        return open(draft, "x+b")
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
