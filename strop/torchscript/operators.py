"""The operators by which TorchScript runs saved programs. Saved files depend on their schemas."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from strop.deferred_gradients import refuse_gradients, tensors_in
from strop.errors import InputError
from strop.runtime import archive
from strop.runtime.loaded import require_kind
from strop.runtime.native.pool import default_threads
from strop.support.locks import fork_waits, new_lock
from strop.support.pytree import found
from strop.support.tensors import sharing

from .segment import KIND, Results, SavedSegment, sorted_results

_library = torch.library.Library("strop", "FRAGMENT")
_loaded, _lock = WeakIdKeyDictionary(), new_lock()


def _operator(signature: str) -> Callable[[Callable[..., Any]], None]:
    def register(function: Callable[..., Any]) -> None:
        # TorchScript must not merge, drop or fold calls: they may raise, or draw random numbers.
        _library.define(function.__name__ + signature, alias_analysis="CONSERVATIVE")
        _library.impl(function.__name__, function, "CompositeExplicitAutograd")

    return register


def _segments(programs: torch.Tensor) -> Sequence[SavedSegment]:
    """Load the programs, once for as long as the tensor lives."""
    if programs not in _loaded:
        with fork_waits(), _lock:
            if programs not in _loaded:
                _loaded[programs] = _load(programs)
    return _loaded[programs]


def _load(programs: torch.Tensor) -> list[SavedSegment]:
    saved = archive.read(programs.detach().cpu().numpy())
    require_kind(saved, KIND)
    threads = min(default_threads(), torch.get_num_threads())
    with archive.parsing():
        return [SavedSegment(entries, threads) for entries in saved.segments]


@_operator("(Tensor programs, int segment, Any[] arguments) -> (Tensor[], Scalar[], str[])")
def run(programs: torch.Tensor, segment: int, arguments: list[Any]) -> Results:
    results = _segments(programs)[segment].run(arguments, sorted_results)
    if torch.is_grad_enabled():
        given = {x.untyped_storage() for x in tensors_in(arguments)}  # those are to be overwritten
        new = [x for x in results[0] if x.untyped_storage() not in given]
        refuse_gradients(arguments, new, "a model from to_torchscript()")
    return results


@_operator("(Tensor programs, int segment, Any[] arguments) -> bool")
def covers(programs: torch.Tensor, segment: int, arguments: list[Any]) -> bool:
    return _segments(programs)[segment].find(arguments) is not None


@_operator("(Any[] arguments) -> ()")
def require_apart(arguments: list[Any]) -> None:
    if sharing(found(arguments, torch.Tensor)):
        raise InputError("the model changes its inputs, so they must not share memory")
