"""Choose one of a segment's saved programs for TorchScript's values, and run it."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any, TypeAlias

import numpy as np
import torch

from strop.errors import InputError
from strop.runtime.archive import Entry
from strop.runtime.gpu.device_inputs import on_device
from strop.runtime.loaded import LoadedProgram, best_arch
from strop.runtime.native.host import CallPlan
from strop.runtime.seeds import Seeds
from strop.support.tensors import sharing, to_array, to_tensor, torch_entropy

KIND = "torchscript"
Results: TypeAlias = tuple[list[torch.Tensor], list[int | float], list[str]]


def take_apart(value: Any, leaves: list[Any]) -> Any:
    """Add the tensors and numbers to the leaves, and return the rest as an interface has it."""
    if isinstance(value, torch.Tensor) or type(value) in (int, float):
        leaves.append(value)
        return "tensor" if isinstance(value, torch.Tensor) else "number"
    if isinstance(value, list | tuple):
        return [take_apart(item, leaves) for item in value]
    if isinstance(value, dict):
        return {"items": [[key, take_apart(item, leaves)] for key, item in value.items()]}
    if value is None or isinstance(value, bool | str | torch.device):
        return {"constant": str(value) if isinstance(value, torch.device) else value}
    return "other"


class SavedSegment:
    def __init__(self, entries: Sequence[Entry], threads: int) -> None:
        seeds = Seeds(torch_entropy)
        self._variants = [LoadedProgram(entry, threads, seeds) for entry in best_arch(entries)]
        self._devices = self._variants[0].devices

    def covers(self, arguments: Sequence[Any]) -> bool:
        return self._find(arguments) is not None

    def run(self, arguments: Sequence[Any]) -> Results:
        """Return the interface's results by their kind, and in reverse: the caller pops them."""
        if (found := self._find(arguments)) is None:
            raise self._uncovered(arguments)
        loaded, plan, leaves, arrays = found
        _require_as_assumed(interface := loaded.entry.interface, leaves)
        outputs = loaded.executable.run(plan, loaded.inputs(arrays))
        tensors, numbers, texts = [], [], []
        for kind, value in reversed(interface["results"]):
            match kind:
                case "tensor":
                    tensors.append(torch.empty(0) if value is None else to_tensor(outputs[value]))
                case "input":
                    tensors.append(leaves[value].detach())
                case "number":
                    numbers.append(np.asarray(outputs[value]).item())
                case "int" | "float":
                    numbers.append(float.fromhex(value) if kind == "float" else value)
                case "text":
                    texts.append(value)
        return tensors, numbers, texts

    def _find(
        self, arguments: Sequence[Any]
    ) -> tuple[LoadedProgram, CallPlan, list[Any], list[Any]] | None:
        """Return the first variant that covers the call, the call's leaves and their arrays."""
        for loaded in self._variants:
            leaves, wanted = list[Any](), loaded.entry.interface["arguments"]
            pairs = zip(arguments, wanted, strict=True)
            if all(form == "unused" or take_apart(x, leaves) == form for x, form in pairs):
                arrays = [*map(self._array, leaves)]
                if (plan := loaded.plan(arrays)) is not None:
                    return loaded, plan, leaves, arrays
        return None

    def _array(self, leaf: Any) -> Any:
        if not isinstance(leaf, torch.Tensor):
            return np.array(leaf)
        if self._devices and (borrowed := on_device(leaf, self._devices)) is not None:
            return borrowed
        if not leaf.is_cpu:
            raise InputError(f"an input is on {leaf.device}, which is not the target")
        return to_array(leaf)

    def _uncovered(self, arguments: Sequence[Any]) -> InputError:
        structure = take_apart(arguments, leaves := list[Any]())
        given = (
            f"{str(x.dtype).removeprefix('torch.')}{list(x.shape)}" if torch.is_tensor(x) else x
            for x in leaves
        )
        takes = (
            _spelled(x.entry.interface["arguments"], map(x.spelled_input, count()))
            for x in self._variants
        )
        return InputError(
            f"no saved program covers {_spelled(structure, map(str, given))}, and a loaded model "
            f"does not compile. It has programs for {', '.join(takes)}, which may assume more of "
            "their free sizes. Before to_torchscript(), use `dynamic` or make such a call"
        )


def _require_as_assumed(interface: Any, leaves: Sequence[Any]) -> None:
    shared = sharing(leaves) if any(kind == "input" for kind, _ in interface["results"]) else ()
    for kind, n in interface["results"]:
        if kind == "input" and n in shared:
            raise InputError("the model changes an input that shares memory with another")
    if interface["contiguous"] and not all(
        x.is_contiguous() for x in filter(torch.is_tensor, leaves)
    ):
        raise InputError("the model changes views in place, so its inputs must be contiguous")


def _spelled(structure: Any, leaves: Iterator[str]) -> str:
    match structure:
        case "tensor" | "number":
            return next(leaves)
        case {"items": items}:
            return "{" + ", ".join(f"{key!r}: {_spelled(x, leaves)}" for key, x in items) + "}"
        case {"constant": value}:
            return repr(value)
        case list():
            return f"({', '.join(_spelled(item, leaves) for item in structure)})"
    return "_"
