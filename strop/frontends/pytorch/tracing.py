"""What it takes for torch.export to follow a model further, and quietly."""

import logging
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from io import StringIO
from typing import Any

import torch
from torch._subclasses.fake_tensor import is_fake
from torch.nn import Parameter

from strop.errors import UnsupportedError

from .nested import found

# The autograd functions of operators that stay whole in a graph, and so reach a converter.
_OPERATORS = ("GeneratedBackwardFor", "CondAutogradOp", "WhileLoopAutogradOp")
_AUTOGRAD = (
    *(torch.Tensor.register_hook, torch.Tensor.retain_grad, torch.Tensor.requires_grad_),
    *(torch.Tensor.backward, torch.autograd.backward, torch.autograd.grad),
)
_FOLLOWING = [vars(torch._C.TensorBase)[name].__get__ for name in ("requires_grad", "grad_fn")]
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

    def __init__(self, is_live: bool) -> None:
        super().__init__()
        self._is_live = is_live
        self.is_asked = False  # by the model's own code, whether autograd follows a tensor

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function in _AUTOGRAD:
            raise UnsupportedError(f"it calls {function.__name__}")
        if function in _FOLLOWING:
            self.is_asked |= not sys._getframe(1).f_globals.get("__name__", "").startswith("torch.")
        if torch.is_inference_mode_enabled():
            raise UnsupportedError("it uses inference_mode, where no_grad would do")
        result = function(*args, **kwargs or {})
        outer = (x for x in found([args, kwargs], torch.Tensor) if not is_fake(x))
        if self._is_live and any(x.requires_grad or isinstance(x, Parameter) for x in outer):
            raise UnsupportedError(
                "it uses a tensor that can be trained, and is no attribute of it"
            )
        return result


def followed(x: Any) -> Any:
    """Return an input that autograd follows. It is no leaf, so that the model may change it."""
    if type(x) is int or not x.is_floating_point():
        return x
    with torch.inference_mode(False), torch.enable_grad():
        return _Computed.apply((x.clone() if x.is_inference() else x).requires_grad_())


class _Computed(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: torch.Tensor) -> torch.Tensor:
        return x.detach()


def require_no_backward_hooks(model: Any) -> None:
    modules = model.modules() if isinstance(model, torch.nn.Module) else ()
    if any(any(m._get_backward_hooks()) or m._get_backward_pre_hooks() for m in modules):
        raise UnsupportedError("it has a backward hook")


def require_plain_gradients(results: Any) -> None:
    """A trace follows the forward of an `autograd.Function`, and would drop its backward."""
    pending, seen = [x.grad_fn for x in found(results, torch.Tensor) if is_fake(x)], set()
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
