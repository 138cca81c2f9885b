"""A compiled model that is trained in its source's place."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, Self

import torch

from strop.captured import Captured
from strop.errors import UnsupportedError, warn
from strop.machine import Machine
from strop.model import redirection
from strop.torch_model import TorchModel
from strop.variants import Execute, execute

from .autograd import execute_attached

_SHARED = (
    *("_parameters", "_buffers", "_non_persistent_buffers_set", "_modules"),
    *("_state_dict_pre_hooks", "_state_dict_hooks", "_save_to_state_dict", "_version"),
    *("_load_state_dict_pre_hooks", "_load_state_dict_post_hooks", "_load_from_state_dict"),
)


class TrainableModel(TorchModel):
    """Its parameters, buffers and submodules are the source's own, under the same names."""

    def __init__(self, machine: Machine, parts: Captured) -> None:
        super().__init__(machine, parts)
        if isinstance(source := parts.capture.original, torch.nn.Module):
            vars(self).update({name: getattr(source, name) for name in _SHARED})
            self.training = source.training

    def apply(self, fn: Callable[[torch.nn.Module], None]) -> Self:
        if isinstance(source := self._capture.original, torch.nn.Module):
            source.apply(fn)
        return self

    def train(self, mode: bool = True) -> Self:
        if isinstance(source := self._capture.original, torch.nn.Module):
            try:
                source.train(mode)
            except NotImplementedError:
                if mode != source.training:
                    warn("an exported program keeps its mode")
        self.training = mode
        return self

    def _call(
        self, arguments: Sequence[Any], keywords: Mapping[str, Any], run: Execute = execute
    ) -> Any:
        if redirection():
            self._refuse()
        return super()._call(arguments, keywords, execute_attached if run is execute else run)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise UnsupportedError(
            "a trainable model cannot be saved, copied, composed or passed to strop.vjp. "
            "Use its state_dict(), or compile the source again without trainable=True"
        )

    save = export = to_torchscript = __reduce__ = __deepcopy__ = _refuse
