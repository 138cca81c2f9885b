"""What a pickled PyTorch model comes back as without its source. It needs no compiler."""

from collections.abc import Callable
from typing import Any, NoReturn, Self

import torch

from strop.deferred_gradients import refuse_gradients
from strop.errors import UnsupportedError
from strop.runtime import saved
from strop.support.tensors import as_tensors, torch_entropy


class SavedModule(torch.nn.Module):
    """A loaded model that takes and gives tensors. Pickles name this class.

    Its weights are packed into its programs, so it refuses whatever would read or change them.
    """

    def __init__(self, data: bytes, threads: int | None) -> None:
        super().__init__()
        self._model, self.training = saved.unpickled(data, threads, torch_entropy), False

    def forward(self, /, *arguments: Any, **keywords: Any) -> Any:
        result = as_tensors(self._model(*arguments, **keywords))
        refuse_gradients(
            (arguments, keywords), result, "a model that was pickled without its source"
        )
        return result

    def __getattr__(self, name: str) -> Any:
        return super().__getattr__(name) if name.startswith("_") else getattr(self._model, name)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise UnsupportedError(
            "the model was pickled without its source, so it has no weights to read or convert "
            "and no training mode"
        )

    _save_to_state_dict = _refuse

    def train(self, mode: bool = True) -> Self:
        return self._refuse() if mode else self

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Self:
        probes = torch.empty(0, dtype=torch.float32), torch.empty(0, dtype=torch.float64)
        return self if all(fn(x).dtype == x.dtype for x in probes) else self._refuse()

    def __reduce__(self) -> tuple[Any, ...]:
        return SavedModule, self._model.__reduce__()[1]
