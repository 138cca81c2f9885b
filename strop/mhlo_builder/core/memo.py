"""Remember the results of pure functions while a builder is active.

A model's layers repeat, so most questions about sizes and indices have been answered before.
"""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")
_MOST_RESULTS = 1 << 16

_results: ContextVar[dict[Hashable, Any] | None] = ContextVar("results", default=None)


@contextmanager
def remembering() -> Iterator[None]:
    token = _results.set({})
    try:
        yield
    finally:
        _results.reset(token)


def recall(key: Hashable) -> Any:
    """Return what has been kept under this key, or None."""
    results = _results.get()
    return results.get(key) if results else None


def keep(key: Hashable, result: T) -> T:
    if (results := _results.get()) is not None:
        if len(results) == _MOST_RESULTS:
            results.clear()
        results[key] = result
    return result
