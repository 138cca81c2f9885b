"""`nn.TransformerEncoder` has a fast path that no trace takes, and that gives zeros for padding."""

import inspect
from collections.abc import Iterable
from itertools import islice
from traceback import walk_stack
from typing import Any

import torch

_FORWARD = torch.nn.TransformerEncoder.forward.__code__
_CALL_DEPTH = 5  # the frames from a hook to its module's caller


def zero_padding(copies: Iterable[Any]) -> bool:
    """Have each encoder's last layer give those zeros too. Return whether there is one."""
    encoders = [x for x in copies if isinstance(x, torch.nn.TransformerEncoder) and x.layers]
    for encoder in encoders:
        encoder.layers[-1].register_forward_hook(_zeroed)
    return bool(encoders)


def _zeroed(layer: Any, arguments: Any, x: torch.Tensor) -> torch.Tensor:
    frames = islice(walk_stack(inspect.currentframe()), _CALL_DEPTH)
    caller = next((frame.f_locals for frame, _ in frames if frame.f_code is _FORWARD), {})
    tensors = caller.get("tensor_args")  # it is set once only these are left to check
    if not tensors or (torch.is_grad_enabled() and any(each.requires_grad for each in tensors)):
        return x
    is_padding = caller["src_key_padding_mask"] != 0
    is_left_aligned = (is_padding[:, :-1] <= is_padding[:, 1:]).all()
    return x.masked_fill((is_padding & is_left_aligned)[..., None], 0)
