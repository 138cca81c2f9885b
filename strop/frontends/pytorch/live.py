"""Weights that stay in their module's own memory, where the user may still change them."""

from collections.abc import Hashable

import torch
from torch.utils.weak import WeakIdKeyDictionary

from strop.tensors import to_array

from .dtypes import builder_type
from .ir import Weight

_SAMPLES = 16
_known = WeakIdKeyDictionary()


class LiveWeight:
    """A tensor as it was once. Programs that hold the same one share its packed form."""

    def __init__(self, x: torch.Tensor, name: str) -> None:
        self.weight = Weight(name, to_array(x))
        # A write through `.data` is not counted in a tensor's version, so a few elements are read.
        elements = to_array(x.permute(sorted(range(x.ndim), key=x.stride, reverse=True))).ravel()
        self._samples = elements[:: elements.size // _SAMPLES | 1]
        self._is_counted = not x.is_inference()
        self._stamp = self._stamp_of(x)

    @staticmethod
    def of(x: torch.Tensor, name: str) -> "LiveWeight":
        if x not in _known or not _known[x].equals(x):
            _known[x] = LiveWeight(x, name)
        return _known[x]

    def equals(self, x: torch.Tensor) -> bool:
        """Dynamo's guards have compared the shape, the strides and the type."""
        return self._stamp_of(x) == self._stamp

    def _stamp_of(self, x: torch.Tensor) -> Hashable:
        return x.data_ptr(), self._is_counted and x._version, self._samples.tobytes()


def can_be_live(x: torch.Tensor) -> bool:
    is_plain = type(x) in (torch.Tensor, torch.nn.Parameter) and x.is_cpu
    return is_plain and x.layout == torch.strided and builder_type(x.dtype) is not None
