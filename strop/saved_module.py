"""What a pickled model from PyTorch comes back as. It needs PyTorch, but no compiler."""

from typing import Any

import numpy as np
import torch

from strop.runtime import saved
from strop.runtime.gpu.dlpack import DeviceArray
from strop.tensors import to_tensor, torch_entropy


class SavedModule(torch.nn.Module):
    """A loaded model that takes and gives tensors."""

    def __init__(self, data: bytes, threads: int | None) -> None:
        super().__init__()
        self.training, self._model = False, saved.unpickled(data, threads, torch_entropy)

    def forward(self, /, *arguments: Any, **keywords: Any) -> Any:
        return _as_tensors(self._model(*arguments, **keywords))

    def __reduce__(self) -> tuple[Any, ...]:
        return SavedModule, self._model.__reduce__()[1]

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name.startswith("_"):
                raise
            return getattr(self._model, name)


def _as_tensors(value: Any) -> Any:
    if isinstance(value, np.ndarray | DeviceArray):
        return to_tensor(value)
    if isinstance(value, dict):
        return type(value)({key: _as_tensors(item) for key, item in value.items()})
    if isinstance(value, list | tuple):
        return getattr(value, "_make", type(value))([_as_tensors(item) for item in value])
    return value
