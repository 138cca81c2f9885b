"""How a model from PyTorch is pickled, and what comes back. It needs PyTorch, but no compiler."""

import inspect
import io
import pickle
from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from typing import Any, NoReturn, Self

import torch

from strop.errors import UnsupportedError
from strop.jit.torch.deferred_gradients import refuse_gradients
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


def packed(source: Any) -> tuple[str, Any, list[torch.Tensor]] | None:
    """Return the source as a pickle holds it, or None if Python cannot pickle it.

    A module is a pickle of its own, so that its programs still load where its class is missing. Its
    tensors stay outside, where they can be shared with the parent's.
    """
    if inspect.ismethod(source):  # the module may hold the compiled method
        return "method", source, []
    file, tensors = io.BytesIO(), list[torch.Tensor]()

    class Pickler(pickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            if not isinstance(value, torch.Tensor):
                return None
            tensors.append(value)
            return len(tensors) - 1

    try:
        if isinstance(source, torch.jit.ScriptModule | torch.jit.ScriptFunction):
            return "torchscript", source.save_to_buffer(_extra_files={}), []
        if hasattr(source, "_strop_hooks"):  # an exported program's module loses its checks
            return None
        Pickler(file).dump(source)
    except Exception:  # of any kind: it runs the model's own code
        return None
    return "pickle", file.getvalue(), tensors


def _unpacked(kind: str, content: Any, tensors: Sequence[torch.Tensor]) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, position: int) -> torch.Tensor:
            return tensors[position]

    if kind == "method":
        return content
    return (
        torch.jit.load(io.BytesIO(content))
        if kind == "torchscript"
        else Unpickler(io.BytesIO(content)).load()
    )


def unpickled(
    source: tuple[str, Any, Sequence[torch.Tensor]],
    options: Mapping[str, Any],
    programs: tuple[bytes, int | None] | None,
) -> Any:
    """Pickles name this function. Without the source's code or the compiler, the programs load."""
    try:
        if programs and not find_spec("torch_mlir"):
            raise ImportError
        original = _unpacked(*source)
    except (ImportError, AttributeError):
        if programs is None:
            raise
        return SavedModule(*programs)
    from strop.api import restore

    return restore(original, options, programs)
