"""The gradients of a PyTorch model, or of a trainable compiled one."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only


def torch_gradients(model: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> list[Any]:
    """Return those of the float inputs and the parameters, for a fixed mix of the outputs."""
    sources = [x for x in getattr(model, "parameters", list)() if x.requires_grad]

    def attached(x: torch.Tensor) -> torch.Tensor:
        if not x.is_floating_point():
            return x.clone()
        sources.append(x.detach().requires_grad_())
        return sources[-1].clone()  # the model may change it

    generator = torch.Generator().manual_seed(0)
    with torch.enable_grad():
        arguments, keywords = tree_map_only(torch.Tensor, attached, (arguments, keywords))
        total = sum(
            (y * torch.randn(y.shape, generator=generator).to(y)).sum()
            for y in tree_leaves(model(*arguments, **keywords))
            if isinstance(y, torch.Tensor) and y.is_floating_point()
        )
    if not (isinstance(total, torch.Tensor) and total.requires_grad):
        return [torch.zeros_like(x) for x in sources]
    return list(torch.autograd.grad(total, sources, materialize_grads=True))
