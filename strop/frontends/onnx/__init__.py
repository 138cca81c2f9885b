"""The ONNX frontend."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import onnx
from google.protobuf.message import DecodeError

import strop.converters.onnx  # noqa: F401
from strop.errors import InputError, ModelError, Refusal, UnsupportedError
from strop.mhlo_builder import Tensor
from strop.support.calls import Structure, flat_call, returned
from strop.support.pytree import unflatten

from ..source import Borrow, Built, Call, Parameter, flat_result
from .graph import pruned
from .inputs import declared_input, declared_output, to_arrays
from .outline import outline
from .parser import TOO_DEEP, parse
from .reader import read_graph
from .walk import OnnxWalk, count_operators


class OnnxSource:
    framework = "onnx"
    parameters: Sequence[Any]  # each an OnnxParameter

    def __init__(
        self, source: onnx.ModelProto | Path, outputs: Sequence[str] | None = None
    ) -> None:
        """With `outputs`, compute only those tensors, from only the inputs that they need."""
        model, path = (parse(source), source) if isinstance(source, Path) else (source, None)
        try:
            self.graph = graph = read_graph(model, path, outputs)
            self.outline = outline(model)
        except UnicodeDecodeError as error:
            raise ModelError(f"the model is damaged: a name is not UTF-8: {error}") from None
        except DecodeError:  # protobuf copies a message by parsing it
            raise UnsupportedError(TOO_DEEP) from None
        if outputs is not None:
            needed = pruned(replace(graph, inputs=())).captured
            inputs = tuple(name for name in graph.inputs if name in needed)
            self.graph = graph = replace(graph, inputs=inputs)
        self.output_names = graph.outputs
        declared = {info.name: info for info in model.graph.input}
        self.parameters = [declared_input(declared[name]) for name in graph.inputs]
        # The inputs that have an initializer, which a call may replace.
        self.overridable = {
            name: copy(info) for name, info in declared.items() if name in graph.weights
        }
        self._unused = declared.keys() - graph.inputs - self.overridable.keys()

    @property
    def outputs(self) -> list[Parameter]:
        return [declared_output(info) for info in self.outline.graph.output]

    def feeding(self, names: Iterable[str]) -> Self:
        """Return the model with these `overridable` weights as its last inputs."""
        fed = copy(self)
        fed.parameters = [*self.parameters, *(declared_input(self.overridable[n]) for n in names)]
        fed.graph = replace(self.graph, inputs=tuple(each.name for each in fed.parameters))
        return fed

    def bind(self, arguments: Sequence[Any], keywords: Mapping[str, Any], borrow: Borrow) -> Call:
        if keywords or len(arguments) != len(self.parameters):
            arguments = self._by_position(arguments, keywords)
        values = [to_arrays(p, x, borrow) for p, x in zip(self.parameters, arguments, strict=True)]
        return flat_call(values)

    def _by_position(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> list[Any]:
        rest = self.parameters[len(arguments) :]
        if (
            len(arguments) > len(self.parameters)
            or keywords.keys() - {each.name for each in rest} - self._unused
            or not all(each.name in keywords or each.is_optional for each in rest)
        ):
            got = f"{len(arguments)} by position and {list(keywords)} by name"
            raise InputError(f"the model takes the inputs {list(self.graph.inputs)}, but got {got}")
        return [*arguments, *(keywords.get(each.name) for each in rest)]

    def build(self, inputs: Sequence[Tensor], structure: Structure) -> Built:
        values = [unflatten(spec, inputs) for spec in structure]
        return flat_result(returned(OnnxWalk().model(self.graph, values)))

    def count_operators(self) -> tuple[Counter[str], list[Refusal]]:
        return count_operators(self.graph)
