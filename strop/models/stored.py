"""Run programs from a cache or a pickle, while the source is as they were compiled from."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias

import torch

from strop.errors import DeviceError, InputError, UnsupportedError
from strop.guards.whole import WholeGuard
from strop.guards.writes import is_ordinary
from strop.jit.torch import deferred_gradients
from strop.models.base import redirection
from strop.runtime import forms, saved
from strop.support.locks import fork_waits, new_lock
from strop.support.tensors import as_tensors, torch_entropy

Run: TypeAlias = Callable[
    [Sequence[Any], Mapping[str, Any]], Any
]  # None if it does not cover a call


class StoredCalls:
    def __init__(
        self,
        run: Run | None,
        compile: Callable[[Any], Any],
        source: Any = None,
        read: Callable[[], Any] | None = None,
    ) -> None:
        """Give the source, or how to `read` it from its file, which may never be needed."""
        self._run, self._compile, self._source, self._read = run, compile, source, read
        self._guard, self._lock = WholeGuard(source if run else None), new_lock()
        self._model: Any = None
        self._saved: saved.SavedModel | None = None

    @staticmethod
    def of_pickle(
        programs: tuple[bytes, int | None] | None, compile: Callable[[Any], Any], source: Any
    ) -> "StoredCalls":
        """A method's module is not unpickled yet, and so cannot be guarded."""
        model = None
        with suppress(DeviceError):
            if programs and not inspect.ismethod(source):
                model = saved.unpickled(*programs, entropy=torch_entropy)
        if model is None or model._state:
            return StoredCalls(None, compile, source)
        calls = StoredCalls(partial(_run_saved, model), compile, source)
        calls._saved = model
        return calls

    def source(self) -> Any:
        with fork_waits(), self._lock:
            if self._source is None and self._read:
                self._source, self._read = self._read(), None
                self._guard = WholeGuard(self._source)
            return self._source

    def model(self) -> Any:
        """Return the model that compiling would have given."""
        with fork_waits(), self._lock:
            if self._model is None:
                self._model = self._compile(self.source())
                self._run = self._saved = None
            return self._model

    def loaded(self) -> saved.SavedModel | None:
        """Return a pickle's programs, if they still stand for the source."""
        return self._saved if self._guard.holds() else None

    def __call__(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        """Return the result, or `NotImplemented` if the model must take the call."""
        run, guard = self._run, self._guard
        if not run or redirection() or torch._C._is_any_autocast_enabled() or not guard.holds():
            return NotImplemented
        call = None
        if torch.is_grad_enabled():
            tensors = [*deferred_gradients.tensors_in((arguments, keywords)), *guard.tensors]
            call = deferred_gradients.Call(tensors, partial(self._rerun, arguments, keywords))
            variants = self._saved._variants if self._saved and call.wanted else ()
            if not all(variant.is_plain for variant in variants):
                return NotImplemented  # it cannot be made again
        if (result := run(arguments, keywords)) is None:
            return NotImplemented
        if call and call.wanted:
            results = [*deferred_gradients.tensors_in(result)]
            if len(groups := deferred_gradients.all_floats(results)) > 1:
                return NotImplemented  # only a graph tells which are made of which
            call.attach(results, groups)
        return result

    def _rerun(self, arguments: Sequence[Any], keywords: Mapping[str, Any], other: Any) -> Any:
        if not self._guard.holds():
            raise UnsupportedError("the model has changed between a call and its backward pass")
        with torch.inference_mode(False), torch._C._DisableAutocast():
            return self.model()._parts().repeat(arguments, keywords, other)


def _run_saved(
    model: saved.SavedModel, arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> Any:
    """Run only where that gives just what the source would."""
    interfaces = (variant.loaded.entry.interface for variant in model._variants)
    is_exact = all(_is_builtin(each["result"]) and not each["writes"] for each in interfaces)
    given = (*arguments, *keywords.values())
    if is_exact and all(torch.is_tensor(x) and is_ordinary(x) for x in given):
        with suppress(InputError):
            return as_tensors(model(*arguments, **keywords))
    return None


def _is_builtin(form: forms.Form) -> bool:
    """A saved model gives other classes than its source for objects and mappings."""
    is_exact = form[0] in ("tensor", "number", "list", "tuple")
    return is_exact and all(_is_builtin(part) for _, part in forms.parts(form))
