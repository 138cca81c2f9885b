"""A line on the terminal that says what a long compilation is doing."""

import os
import sys
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from threading import Event, Lock, Thread
from typing import TypeVar

T = TypeVar("T")
_QUIET, _TICK = 1.5, 0.1  # seconds
_CLEAR = "\r\x1b[K"


@dataclass
class _Line:
    terminal: int
    doing: str = "reading the model"
    is_over: Event = field(default_factory=Event)

    def show(self) -> None:
        start = time.monotonic()
        if self.is_over.wait(_QUIET):
            return
        with suppress(OSError):  # the terminal may go away
            while not self.is_over.is_set():
                self._write(f"strop: {self.doing} ({time.monotonic() - start:.0f} s)")
                self.is_over.wait(_TICK)
            self._write("")

    def _write(self, text: str) -> None:
        os.write(self.terminal, (_CLEAR + text).encode())


_line = ContextVar[_Line | None]("line", default=None)
_taken = Lock()  # there is one line for all threads


@contextmanager
def claimed() -> Iterator[bool]:
    """Keep others from showing the line during the block, and tell whether it was free."""
    is_free = _taken.acquire(blocking=False)
    try:
        yield is_free
    finally:
        if is_free:
            _taken.release()


@contextmanager
def shown() -> Iterator[None]:
    """Show the line if the block takes long and the standard error is a terminal."""
    with claimed() as is_free:
        if not is_free or (terminal := _terminal()) is None:
            yield
            return
        token = _line.set(line := _Line(terminal))
        thread = Thread(target=line.show, daemon=True)
        try:
            with suppress(RuntimeError):
                thread.start()
            yield
        finally:
            _line.reset(token)
            line.is_over.set()
            if thread.is_alive():
                thread.join()


def report(doing: str) -> None:
    if line := _line.get():
        line.doing = doing


def counted(doing: str, items: Collection[T]) -> Iterator[T]:
    for number, item in enumerate(items, 1):
        report(f"{doing} {number} of {len(items)}")
        yield item


def _terminal() -> int | None:
    with suppress(AttributeError, OSError, ValueError):  # it may be None, closed, or no file
        if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
            return sys.stderr.fileno()
    return None
