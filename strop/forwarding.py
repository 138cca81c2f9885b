"""An `nn.Module` that stands in for another object."""

from abc import abstractmethod
from typing import Any

import torch


class Forwarding(torch.nn.Module):
    """Reads the public attributes that it lacks from that object."""

    def __init__(self) -> None:
        torch.nn.Module.__init__(self)
        self.training = False

    @abstractmethod
    def _forwarded_to(self) -> Any: ...

    def __getattr__(self, name: str) -> Any:
        if hasattr(type(self), name):  # a property has raised `AttributeError`, so let that show
            return object.__getattribute__(self, name)
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name.startswith("_"):
                raise
            return getattr(self._forwarded_to(), name)
