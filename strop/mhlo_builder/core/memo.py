"""Remember the results of pure functions while a builder is active.

A model's layers repeat, so most questions about sizes and indices have been answered before.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, Generic, TypeVar

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
_MOST_RESULTS = 1 << 16
_NO_RESULTS: dict[Hashable, Any] = {}

_results = ContextVar("results", default=_NO_RESULTS)


@contextmanager
def remembering() -> Iterator[None]:
    token = _results.set({})
    try:
        yield
    finally:
        _results.reset(token)


def recall(key: Hashable) -> Any:
    """Return what has been kept under this key, or None."""
    return _results.get().get(key)


def keep(key: Hashable, result: T) -> T:
    if (results := _results.get()) is not _NO_RESULTS:
        if len(results) == _MOST_RESULTS:
            results.clear()
        results[key] = result
    return result


def remembered(function: F) -> F:
    """For arguments that are interchangeable whenever they are equal, which sizes are not."""

    @wraps(function)
    def lookup(*arguments: Hashable) -> Any:
        result = _results.get().get(key := (function, arguments))
        return keep(key, function(*arguments)) if result is None else result

    return lookup  # type: ignore[return-value]


class cached(Generic[T]):
    """Like `functools.cached_property`, whose lock makes it slow before Python 3.12."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self._name, self.__doc__ = compute, compute.__name__, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self._name] = self._compute(instance)
        return value
