"""Make fake tensors of fixed sizes directly, and remember those that an operator has given.

A model's layers apply the same few operators to the same shapes. PyTorch's fake and proxy modes
take a millisecond for each, so only the first of a kind goes through them.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple

import torch
from torch._library.utils import is_builtin
from torch._subclasses import FakeTensor, FakeTensorMode

_C: Any = torch._C
_PLAIN = {
    *(type(None), bool, int, float, str),
    *(torch.dtype, torch.device, torch.layout, torch.memory_format),
}
# These have the symbols for what has been read of a fake tensor's data.
_MEMOS = attrgetter("item_memo", "nonzero_memo", "unique_memo", "unique_consecutive_memo")
_IRREGULAR = {
    torch.Tag.data_dependent_output,
    torch.Tag.dynamic_output_shape,
    torch.Tag.inplace_view,
}


class Metadata(NamedTuple):
    """All that a fake kernel can know of a dense tensor, but for which storage it lies in."""

    dtype: torch.dtype
    device: torch.device
    shape: Sequence[int]
    strides: Sequence[int]
    offset: int
    storage_bytes: int
    is_inference: bool

    @staticmethod
    def of(x: Any) -> Metadata | None:
        """Return None if there is more to know, such as a free size or a constant's value."""
        if type(x) is FakeTensor:
            if x._has_symbolic_sizes_strides or x.constant is not None:
                return None
        elif type(x) not in (torch.Tensor, torch.nn.Parameter):
            return None
        if x.layout != torch.strided or x.is_nested or x.is_quantized or x.is_conj() or x.is_neg():
            return None
        offset, size = x.storage_offset(), x.untyped_storage().nbytes()
        if not (type(offset) is type(size) is int):  # it is a view of one with free sizes
            return None
        return Metadata(x.dtype, x.device, x.shape, x.stride(), offset, size, x.is_inference())

    def new_storage(self) -> torch.UntypedStorage:
        return torch.UntypedStorage(self.storage_bytes, device="meta")

    def fake(self, mode: FakeTensorMode, storage: torch.UntypedStorage) -> FakeTensor:
        with (
            _C._InferenceMode(self.is_inference),
            _C._AutoDispatchBelowADInplaceOrView(),
            _C._DisableTorchDispatch(),
            _C._DisablePythonDispatcher(),
            _C.DisableTorchFunction(),
        ):
            meta: Any = torch.empty(0, dtype=self.dtype, device="meta")
            meta.set_(storage, self.offset, self.shape, self.strides)
            return FakeTensor(mode, meta, self.device)


def like_weight(fake: torch.Tensor, real: torch.Tensor) -> torch.Tensor:
    """Have a fake tensor say, as the real one does, that it is a parameter or needs gradients."""
    if isinstance(real, torch.nn.Parameter):
        fake._is_param = True
    return fake.requires_grad_() if real.requires_grad and not fake.is_inference() else fake


class Result(NamedTuple):
    """The tensor that an operator gives, in terms of the tensors among its arguments."""

    metadata: Metadata
    aliased: int | None  # the position of the one whose storage it shares
    is_same: bool  # it is that very tensor

    @staticmethod
    def of(y: Any, tensors: Sequence[FakeTensor]) -> Result | None:
        """Return None unless another call like this one surely gives the same."""
        is_data_known = any(memo is not None for x in tensors for memo in _MEMOS(x))
        if is_data_known or type(y) is not FakeTensor or not (metadata := Metadata.of(y)):
            return None
        match [n for n, x in enumerate(tensors) if x.untyped_storage() is y.untyped_storage()]:
            case [n] if y is tensors[n]:
                return Result(metadata, n, True)
            case [] | [_] as sharers if not (y.requires_grad or y._is_view()):
                return Result(metadata, sharers[0] if sharers else None, False)
        return None

    def fake(self, mode: FakeTensorMode, tensors: Sequence[FakeTensor]) -> FakeTensor:
        if self.aliased is None:
            return self.metadata.fake(mode, self.metadata.new_storage())
        x = tensors[self.aliased]
        return x if self.is_same else self.metadata.fake(mode, x.untyped_storage())


def call_key(operator: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Hashable:
    """Return a value that is equal for calls with the same `Result`, or None."""
    if not _is_regular(operator) or not (given := _described([*args, *kwargs.values()])):
        return None
    defaults = torch.get_default_dtype(), _C._get_default_device()
    modes = torch.is_grad_enabled(), torch.is_inference_mode_enabled()
    return operator, given, *kwargs, *defaults, *modes


@cache
def _is_regular(operator: Any) -> bool:
    """Return whether it changes no argument, and only their metadata decide its result's."""
    return (
        isinstance(operator, torch._ops.OpOverload)
        and is_builtin(operator)
        and not operator._schema.is_mutable
        and _IRREGULAR.isdisjoint(operator.tags)
    )


def _described(value: Any) -> tuple[Any, ...] | None:
    if type(value) in _PLAIN:
        return type(value), value
    if type(value) is FakeTensor:
        return (metadata := Metadata.of(value)) and (metadata, value.requires_grad)
    if isinstance(value, list | tuple) and all(items := [*map(_described, value)]):
        return list, *items
    return None
