"""A compiled model as an `nn.Module`."""

from typing import Any

import torch

from strop.model import CompiledModel
from strop.variants import Variants


class TorchModel(CompiledModel, torch.nn.Module):
    """Has the source's signature and output structure, and forwards other attributes to it."""

    def __init__(self, variants: Variants, source: Any) -> None:
        torch.nn.Module.__init__(self)
        super().__init__(variants)
        self.training = False
        self.__dict__["_source"] = source  # not a submodule: `.half()` on this must not change it

    def forward(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self._call(arguments, keywords)

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name.startswith("_"):
                raise
            return getattr(self._source, name)
