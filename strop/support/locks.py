"""Locks that leave a forked child able to call and to compile.

A child has only the thread that forked. Whatever the others held or had half done stays so.
"""

import functools
import logging  # noqa: F401 - so that `fork` takes its lock only after it has waited here
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, TypeVar
from weakref import WeakSet

T = TypeVar("T")
_PATIENCE = 10.0  # seconds

_locks: WeakSet[Any] = WeakSet()
_foreign: list[AbstractContextManager[Any]] = []


def new_lock() -> Any:
    """Return a reentrant lock that is free in a child, unless the forking thread holds it."""
    _locks.add(lock := threading.RLock())
    return lock


def at_fork(**hooks: Callable[[], Any]) -> None:
    """Windows has no `fork`, but must get as far as the error that says that it is unsupported."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**hooks)


def hold_while_forking(lock: AbstractContextManager[Any]) -> None:
    """Have `fork` take another package's lock."""
    _foreign.append(lock)


class cached_property(functools.cached_property[T]):
    """Python 3.11 gives each of these a lock."""

    def __init__(self, function: Callable[[Any], T]) -> None:
        super().__init__(function)
        self.lock = new_lock()


_changed = threading.Condition(new_lock())
_busy: set[int] = set()  # the threads that a fork waits for
_forking: dict[int, ExitStack] = {}  # by thread, the foreign locks that it has taken


@contextmanager
def fork_waits() -> Iterator[None]:
    """Have other threads' forks wait for the block.

    Compiling needs it: it imports modules, patches PyTorch and runs native code, all under locks
    that are not ours.
    """
    if (thread := threading.get_ident()) in _busy:
        yield
        return
    try:
        with _changed:
            # A fork goes first. But it may be waiting for a thread that is waiting for this one.
            _changed.wait_for(lambda: not _forking, _PATIENCE)
            _busy.add(thread)
        yield
    finally:
        with _changed:
            _busy.discard(thread)
            _changed.notify_all()


def _before_fork() -> None:
    taken = ExitStack()
    try:
        with _changed:
            _forking[threading.get_ident()] = taken
            _changed.wait_for(lambda: _busy <= _forking.keys())
    finally:  # Python forks even after Ctrl-C
        for lock in _foreign:
            taken.enter_context(lock)


def _after_fork() -> None:
    _forking[threading.get_ident()].close()
    with _changed:
        del _forking[threading.get_ident()]
        _changed.notify_all()


def _in_child() -> None:
    for lock in _locks:
        if lock.acquire(blocking=False):
            lock.release()
        else:
            lock._at_fork_reinit()
    _after_fork()
    _busy.intersection_update({threading.get_ident()})
    _forking.clear()


at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
