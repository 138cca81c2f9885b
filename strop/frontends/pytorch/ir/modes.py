"""Set PyTorch's modes for this thread, and for no other."""

import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace
from typing import Any

import torch
from torch.utils import _python_dispatch as dispatch

from strop.support.pytree import mapped

_LOGGERS = (
    "torch._subclasses.fake_tensor",
    "torch.fx.experimental.recording",
    "torch.fx.experimental.symbolic_shapes",
)


class PassiveMode(dispatch.TorchDispatchMode):
    """One that does not keep Dynamo from working, as `torch.cond` needs it to."""

    supports_higher_order_operators = True

    @classmethod
    def is_infra_mode(cls) -> bool:
        return True

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False


@contextmanager
def pushed(mode: dispatch.TorchDispatchMode) -> Iterator[None]:
    """Entering a mode would also set flags for the whole process."""
    dispatch._push_mode(mode)
    try:
        yield
    finally:
        dispatch._pop_mode(getattr(mode, "_mode_key", None))


@contextmanager
def suspended() -> Iterator[None]:
    """Have operators really run, in the middle of a trace."""
    popped = [dispatch._pop_mode() for _ in range(torch._C._len_torch_dispatch_stack())]
    try:
        with torch._C.DisableTorchFunction(), torch._C._DisablePythonDispatcher():
            yield
    finally:
        for mode in reversed(popped):
            dispatch._push_mode(mode)


@contextmanager
def plain() -> Iterator[None]:
    """Have operators do what their schemas say, whatever the caller has turned on."""
    with torch.inference_mode(False), torch.no_grad(), torch._C._DisableAutocast():
        yield


@contextmanager
def quiet() -> Iterator[None]:
    """Drop this thread's warnings, and what tracing logs of each error that it raises."""
    thread = threading.get_ident()
    is_ours = SimpleNamespace(match=lambda _: threading.get_ident() == thread, pattern="")
    filters: Any = warnings.filters
    filters.insert(0, ignoring := ("ignore", is_ours, Warning, None, 0))
    with ExitStack() as stack:
        for logger in map(logging.getLogger, _LOGGERS):
            logger.addFilter(others := lambda record: record.thread != thread)
            stack.callback(logger.removeFilter, others)
        try:
            yield
        finally:
            now: Any = warnings.filters
            for each in (filters, now):  # another thread may have made a copy
                with suppress(ValueError):
                    each.remove(ignoring)


class NoRandomMode(PassiveMode):
    """Random operators give ones, and leave the generator as it is."""

    def __torch_dispatch__(self, operator: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.Tag.nondeterministic_seeded not in getattr(operator, "tags", ()):
            return operator(*args, **kwargs or {})
        if operator._schema.is_mutable:
            return args[0]
        with torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True):
            fakes = operator(*args, **kwargs or {})
        return mapped(
            fakes, torch.Tensor, lambda x: torch.ones(x.shape, dtype=x.dtype, device=x.device)
        )
