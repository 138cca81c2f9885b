"""What a graph that was traced for one call requires of another."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from strop import mhlo_builder as hlo
from strop.frontends.pytorch.call import inputs
from strop.frontends.pytorch.ir.graph import Graph
from strop.frontends.pytorch.ir.shape_guards import ShapeGuards
from strop.mhlo_builder.core.builder import is_differentiating
from strop.support.pytree import Branch


class CallKind(NamedTuple):
    """What all the calls of one graph have in common."""

    spec: Branch  # of a pair: the arguments by name, and the values of the state
    global_state: Hashable
    types: tuple[Any, ...]  # of the leaves: a tensor's element type, rank and device, or a class


@dataclass(frozen=True)
class GuardedGraph:
    """A graph, and the calls of its kind that it is for. None stands for any."""

    graph: Graph
    guards: ShapeGuards | None = None
    strides: tuple[Any, ...] | None = None
    gradients: Hashable = None
    has_gradients: bool = True  # it says where they stop, as one from under `no_grad` does not
    answers: Sequence[Any] = ()  # what it assumes of data, and checks as it runs

    def serves(self, leaves: Sequence[Any], gradients: tuple[bool, ...]) -> bool:
        return (
            self.gradients in (None, gradients)
            and (self.has_gradients or not gradients[0])
            and self.strides in (None, strides_of(leaves))
            and (self.guards is None or self.guards.hold(inputs.sizes(leaves)))
        )


def call_kind(spec: Branch, leaves: Sequence[Any]) -> CallKind:
    types = ((x.dtype, x.ndim, x.device) if is_dense(x) else type(x) for x in leaves)
    return CallKind(spec, global_state(), tuple(types))


def call_key(spec: Branch, leaves: Sequence[Any]) -> Hashable:
    """Return a value that is equal only for calls that the same graphs serve."""
    modes = torch.is_grad_enabled(), torch.is_inference_mode_enabled(), is_differentiating()
    return spec, global_state(), *modes, *map(_described, leaves)


def global_state() -> Hashable:
    """Return the settings of this thread that change what operators give."""
    casts = torch._C._is_any_autocast_enabled() and tuple(
        torch.is_autocast_enabled(kind) and torch.get_autocast_dtype(kind)
        for kind in ("cpu", "cuda")
    )
    device = torch._C._len_torch_function_stack() and torch.get_default_device()
    return torch.get_default_dtype(), casts, device


def gradient_state(leaves: Sequence[Any]) -> tuple[bool, ...]:
    """Return all that a model could ask about them, with whether they are enabled first."""
    if any(isinstance(x, hlo.Tensor) for x in leaves):
        return is_differentiating(), False, *[is_differentiating()] * len(leaves)
    needed = [getattr(x, "requires_grad", False) for x in leaves]
    return torch.is_grad_enabled(), torch.is_inference_mode_enabled(), *needed


def is_dense(x: Any) -> bool:
    is_plain = type(x) in (torch.Tensor, torch.nn.Parameter)
    return is_plain and x.layout == torch.strided and not x.is_nested


def _described(x: Any) -> Any:
    if is_dense(x):
        return x.shape, x.dtype, x.device, x.is_contiguous() or x.stride(), x.requires_grad
    if isinstance(x, hlo.Tensor):
        return x.shape, x.dtype, inputs.example(x).shape
    return x if type(x) is int else type(x)


def strides_of(leaves: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(x.is_contiguous() or x.stride() for x in leaves if is_dense(x))
