"""A graph's programs for calls that need gradients: they also give what the backward pass reads."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from strop import mhlo_builder as hlo
from strop.frontends.pytorch.source import Effects, GraphSource
from strop.frontends.source import Borrow, Built, Call
from strop.mhlo_builder.builder import current

from .backward import Backward


@dataclass(frozen=True)
class Differentiable:
    """The `pack` of such a program."""

    pack: Callable[[Sequence[Any]], Any]
    backward: Backward
    wanted: Sequence[int]  # the inputs that need gradients
    attached: Sequence[int]  # the outputs that autograd must follow

    def __call__(self, arrays: Sequence[Any]) -> Any:
        return self.pack(arrays)


class TrainingSource(GraphSource):
    """Which tensors need gradients is a part of a call's structure."""

    def bind(self, arguments: Sequence[Any], keywords: Mapping[str, Any], borrow: Borrow) -> Call:
        call = super().bind(arguments, keywords, borrow)
        tensors = enumerate(call.originals if torch.is_grad_enabled() else ())
        wanted = tuple([n for n, x in tensors if getattr(x, "requires_grad", False)])
        return call._replace(structure=(call.structure, wanted))

    def build(self, inputs: Sequence[hlo.Tensor], structure: Any) -> Built:
        structure, wanted = structure
        current().differentiates = bool(wanted)
        built = super().build(inputs, structure)
        if not wanted:
            return built
        writes = built.changes.writes if isinstance(built.changes, Effects) else {}
        backward = Backward(built.results, [inputs[n] for n in wanted], {inputs[n] for n in writes})
        # Even a constant that overwrites a tensor cuts it off from what it was computed from.
        attached = {*backward.outputs, *(writes[n].position for n in wanted if n in writes)}
        pack = Differentiable(built.pack, backward, wanted, sorted(attached))
        return Built([*built.results, *backward.residuals], pack, built.changes)
