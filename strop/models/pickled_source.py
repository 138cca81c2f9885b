"""A PyTorch model's source, as a pickle of the compiled model holds it."""

import inspect
import io
import pickle
from collections.abc import Sequence
from typing import Any, TypeAlias

import torch

Packed: TypeAlias = tuple[str, Any, list[torch.Tensor]]  # a kind, its content and its tensors


def packed(source: Any) -> Packed | None:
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


def unpacked(kind: str, content: Any, tensors: Sequence[torch.Tensor]) -> Any:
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
