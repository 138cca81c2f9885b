"""What it takes for torch.export to follow a model further, and quietly."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from io import StringIO
from typing import Any

import torch
from torch._subclasses.fake_tensor import is_fake

from strop.errors import UnsupportedError

from .ir import found

# The autograd functions of operators that stay whole in a graph, and so reach a converter.
_OPERATORS = ("GeneratedBackwardFor", "CondAutogradOp", "WhileLoopAutogradOp")
_RECURRENT = ("lstm", "gru", "rnn_tanh", "rnn_relu")


class DataAsDetached(torch.overrides.TorchFunctionMode):
    """A trace would lose track of `x.data`."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        is_data = function == vars(torch._C.TensorBase)["data"].__get__
        return args[0].detach() if is_data else function(*args, **kwargs or {})


class PlainGradients(torch.overrides.TorchFunctionMode):
    """Refuses what a trace would lose of the gradients."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function in (
            torch.Tensor.register_hook,
            torch.Tensor.retain_grad,
            torch.Tensor.requires_grad_,
        ):
            raise UnsupportedError(f"it calls {function.__name__}")
        result = function(*args, **kwargs or {})
        outer = (x for x in found([args, kwargs], torch.Tensor) if not is_fake(x))
        if torch.is_grad_enabled() and any(x.requires_grad for x in outer):
            raise UnsupportedError(
                "it uses a tensor that needs gradients, and is no attribute of it"
            )
        return result


def require_plain_gradients(results: Any) -> None:
    """A trace follows the forward of an `autograd.Function`, and would drop its backward."""
    pending, seen = [x.grad_fn for x in found(results, torch.Tensor)], set()
    while pending:
        if (node := pending.pop()) is None or node in seen:
            continue
        if isinstance(node, torch.autograd.function.BackwardCFunction):
            name = type(node).__name__.removesuffix("Backward")
            if not name.startswith(_OPERATORS):
                raise UnsupportedError(f"the autograd function {name} has a backward of its own")
        seen.add(node)
        pending += [earlier for earlier, _ in node.next_functions]


@contextmanager
def recurrences_unopened() -> Iterator[None]:
    """PyTorch finds a recurrent layer's shapes by running each step, which fixes the length."""
    key = torch._C.DispatchKey.CompositeImplicitAutograd
    before = {
        op: op.py_kernels[key] for op in (getattr(torch.ops.aten, n).input for n in _RECURRENT)
    }

    def install(kernels: dict[Any, Any]) -> None:
        for op, kernel in kernels.items():
            op.py_kernels[key] = kernel
            op._dispatch_cache.clear()

    install(dict.fromkeys(before, _recurrent_shapes))
    try:
        yield
    finally:
        install(before)


def _recurrent_shapes(x: torch.Tensor, state: Any, *rest: Any) -> tuple[torch.Tensor, ...]:
    *_, is_bidirectional, is_batch_first = rest
    states: Sequence[torch.Tensor] = [state] if isinstance(state, torch.Tensor) else state
    steps = x.transpose(0, 1) if is_batch_first else x
    y = x.new_empty(*steps.shape[:2], states[0].shape[2] * (1 + is_bidirectional))
    return y.transpose(0, 1) if is_batch_first else y, *(h.new_empty(h.shape) for h in states)


@contextmanager
def silence() -> Iterator[None]:
    """An export that fails logs and prints at length, even if the next one will succeed."""
    before = logging.root.manager.disable
    logging.disable(max(before, logging.ERROR))
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(StringIO()):
            yield
    finally:
        logging.disable(before)
