"""What a pickled model from PyTorch comes back as. It needs PyTorch, but no compiler."""

from typing import Any

from strop.forwarding import Forwarding
from strop.runtime import saved
from strop.tensors import as_tensors, torch_entropy


class SavedModule(Forwarding):
    """A loaded model that takes and gives tensors. Pickles name this class."""

    def __init__(self, data: bytes, threads: int | None) -> None:
        super().__init__()
        self._model = saved.unpickled(data, threads, torch_entropy)

    def forward(self, /, *arguments: Any, **keywords: Any) -> Any:
        return as_tensors(self._model(*arguments, **keywords))

    def _forwarded_to(self) -> saved.SavedModel:
        return self._model

    def __reduce__(self) -> tuple[Any, ...]:
        return SavedModule, self._model.__reduce__()[1]
