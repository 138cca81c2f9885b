"""Tell which of a call's tensors are on a GPU already."""

import sys
from typing import Any

from . import dlpack
from .driver import Devices


def on_device(value: Any, devices: Devices) -> dlpack.DeviceArray | None:
    """Borrow a tensor on a GPU, for work on the stream that its framework is using."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(value, torch.Tensor):
        return dlpack.take(value, devices) if dlpack.is_on_gpu(value) else None
    if not value.is_cuda:  # which is also what PyTorch calls an AMD GPU
        return None
    stream = torch.cuda.current_stream(value.device).cuda_stream
    with torch.cuda.device(value.device):
        return dlpack.take(value.detach().resolve_neg().contiguous(), devices, stream)
