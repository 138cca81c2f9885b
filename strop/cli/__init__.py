"""The `strop` command."""

import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import NoReturn

from strop.errors import StropError
from strop.support.platforms import require_supported

_INTERRUPTED = 130  # as a shell reports SIGINT


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit. A fault is a message; only Python's development mode traces it."""
    try:
        _run(arguments)
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    except BrokenPipeError:  # the reader has seen enough
        _fail()
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        print(f"error: {_message(error)}", file=sys.stderr)
        _fail()


def _run(arguments: Sequence[str] | None) -> None:
    require_supported()
    from .commands import app

    with warnings.catch_warnings():
        once = cache(lambda text: print(f"warning: {text}", file=sys.stderr))
        warnings.showwarning = lambda message, *_: once(str(message))
        try:
            app(arguments, prog_name="strop")
        finally:
            _flush()


def _flush() -> None:
    if sys.stdout:
        sys.stdout.flush()


def _fail() -> NoReturn:
    try:
        _flush()
    except OSError:  # Python would try again at exit, and complain
        with suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(1)


def _message(error: Exception) -> str:
    match error:
        case ModuleNotFoundError(name=str(name)):
            return f"this command needs {name!r}, which is not installed"
        case OSError(strerror=str(reason), filename=str(name)):
            return f"{name!r}: {reason}"
        case StropError() | OSError():
            return str(error)
        case MemoryError():
            return f"out of memory. {error}".strip()
    lines = [f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())]
    return "\n".join([*lines, "Set PYTHONDEVMODE=1 to see the traceback."])
