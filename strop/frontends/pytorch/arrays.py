"""Share memory between PyTorch's tensors and numpy's arrays."""

from typing import Any

import numpy as np
import torch

from strop.mhlo_builder import bfloat16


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
