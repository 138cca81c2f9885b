"""Share memory between PyTorch's tensors and numpy's arrays."""

from typing import Any

import numpy as np
import torch
from ml_dtypes import bfloat16


def to_array(tensor: torch.Tensor) -> np.ndarray:
    """Return the elements, C-contiguous. Raises `TypeError` for a tensor of a kind that we lack."""
    if tensor.dtype == torch.bfloat16:
        return to_array(tensor.view(torch.int16)).view(bfloat16)
    if tensor.is_complex():
        raise TypeError("complex numbers are not supported")
    return np.asarray(tensor.numpy(force=True), order="C")


def to_tensor(array: Any) -> torch.Tensor:
    if not isinstance(array, np.ndarray):  # it is on a GPU
        return torch.from_dlpack(array)
    if array.dtype == bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def overlap(a: Any, b: Any) -> bool:
    """Return whether two values are tensors that may share elements."""
    if not all(
        isinstance(x, torch.Tensor) and x.layout == torch.strided and x.numel() for x in (a, b)
    ):
        return False
    (start, end), (first, last) = _span(a), _span(b)
    return a.device == b.device and start <= last and first <= end


def _span(x: torch.Tensor) -> tuple[int, int]:
    reach = sum((size - 1) * stride for size, stride in zip(x.shape, x.stride(), strict=True))
    return x.data_ptr(), x.data_ptr() + reach * x.element_size()
