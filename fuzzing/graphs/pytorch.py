"""Graphs as PyTorch modules."""

import linecache
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from textwrap import indent
from typing import Any

import numpy as np
import torch

from .data import BFLOAT16
from .graph import Arrays, Graph, Step
from .reference import Model, Undefined

_GLOBALS = {"torch": torch, "F": torch.nn.functional, "__name__": __name__}
_FILE = "<graph>"


@dataclass(frozen=True)
class PyTorch:
    form: str  # "trace", "script" or "export"

    def tensor(self, array: np.ndarray) -> torch.Tensor:
        if array.dtype == BFLOAT16:
            return self.tensor(array.view(np.int16)).view(torch.bfloat16)
        return torch.tensor(array)

    def array(self, tensor: torch.Tensor) -> np.ndarray:
        if tensor.dtype == torch.bfloat16:
            return tensor.view(torch.int16).numpy().view(BFLOAT16)
        return tensor.numpy()

    def run(self, step: Step, operands: Mapping[str, Any]) -> Sequence[Any]:
        try:
            results = eval(step.code, _GLOBALS | dict(operands))
        except (RuntimeError, IndexError, TypeError, ValueError) as error:
            raise Undefined(str(error)) from None
        results = results if isinstance(results, tuple) else [results]
        if len(results) != len(step.results):
            raise Undefined(f"{step.code} gives {len(results)} results")
        return results

    def source(self, graph: Graph) -> Any:
        lines = [*(f"{name} = self.{name}" for name in graph.weights), graph.code()]
        body = indent("\n".join(lines), "    ")
        text = f"def forward(self, {', '.join(graph.calls[0])}):\n{body}\n"
        linecache.cache[_FILE] = len(text), None, text.splitlines(True), _FILE  # scripting reads it
        scope: dict[str, Any] = {}
        exec(compile(text, _FILE, "exec"), _GLOBALS, scope)
        module = type("Graph", (torch.nn.Module,), scope)().eval()
        for name, weight in graph.weights.items():
            module.register_buffer(name, self.tensor(weight))
        if self.form == "export":
            return module
        try:
            if self.form == "script":
                return torch.jit.script(module)
            inputs = tuple(map(self.tensor, graph.calls[0].values()))
            return torch.jit.trace(module, inputs, check_trace=False)
        except RuntimeError as error:
            raise Undefined(f"PyTorch cannot {self.form} it: {error}") from None

    def called(self, model: Any) -> Model:
        def run(call: Arrays) -> list[np.ndarray]:
            inputs = list(map(self.tensor, call.values()))
            with torch.no_grad(), torch.jit.optimized_execution(False):
                return list(map(self.array, (*model(*inputs), *inputs)))

        return run

    def arbiters(self, source: Any) -> Iterator[Model]:
        """A trace may have baked in a size, and TorchScript's operators are not quite Python's."""
        yield self.called(source)
