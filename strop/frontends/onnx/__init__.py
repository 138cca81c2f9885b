"""The ONNX frontend."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import onnx
from google.protobuf.message import DecodeError

import strop.converters.onnx  # noqa: F401
from strop.errors import InputError, ModelError, Refusal, UnsupportedError
from strop.mhlo_builder import ShapeError, Tensor, require_equal
from strop.mhlo_builder.core.builder import current
from strop.support import pytree
from strop.support.arrays import viewed
from strop.support.calls import Structure, flat_call, returned
from strop.support.writes import Writes

from ..serialized import Serialized
from ..source import Borrow, Built, Call, Parameter, flat_result
from .constants import is_table
from .edges import split
from .graph import constant_of, pruned, updates
from .inputs import OnnxParameter, declared_input, declared_output, to_arrays
from .outline import outline
from .parser import TOO_DEEP, parse
from .reader import read_graph
from .strings import holds_strings
from .walk import OnnxWalk, count_operators, every_node


class OnnxSource:
    framework = "onnx"
    parameters: Sequence[Any]  # each an OnnxParameter

    def __init__(
        self, source: onnx.ModelProto | Path | Serialized, outputs: Sequence[str] | None = None
    ) -> None:
        """With `outputs`, compute only those tensors, from only the inputs that they need."""
        path = source if isinstance(source, Path) else None
        given = source.content if isinstance(source, Serialized) else source
        model = given if isinstance(given, onnx.ModelProto) else parse(given)
        try:
            graph = read_graph(model, path, outputs)
            self.outline = outline(model)
        except UnicodeDecodeError as error:
            raise ModelError(f"the model is damaged: a name is not UTF-8: {error}") from None
        except DecodeError:  # protobuf copies a message by parsing it
            raise UnsupportedError(TOO_DEEP) from None
        if outputs is not None:
            needed = pruned(replace(graph, inputs=())).captured
            inputs = tuple(name for name in graph.inputs if name in needed)
            graph = replace(graph, inputs=inputs)
        declared = {info.name: info for info in model.graph.input}
        stored = graph.weights.keys()
        graph, self.edges = split(graph, {name: info.type for name, info in declared.items()})
        self.graph = graph
        self.output_names: Sequence[str] = graph.outputs
        self.in_place: Mapping[str, str] = {}  # for some outputs, the input that they overwrite
        self.parameters = [
            declared_input(declared[name])
            if name in declared
            else OnnxParameter(name, is_free=True)
            for name in graph.inputs
        ]
        # The inputs that have an initializer, which a call may replace.
        fixed = {name for name in stored if name in declared and holds_strings(declared[name].type)}
        fixed.update(self.edges.constants if self.edges else ())
        self.overridable = {
            n: copy(info) for n, info in declared.items() if n in graph.weights and n not in fixed
        }
        self._unused = declared.keys() - graph.inputs - self.overridable.keys() - fixed

    @property
    def outputs(self) -> list[Parameter]:
        return [declared_output(info) for info in self.outline.graph.output]

    def stored_tensors(self) -> dict[str, np.ndarray]:
        """Return the main graph's initializers and constants."""
        constants = {each.outputs[0]: constant_of(each) for each in self.graph.operations}
        return self.graph.weights | {name: x for name, x in constants.items() if x is not None}

    def learns_in_attributes(self) -> bool:
        """Return whether a node has an attribute that may be a table of weights."""
        operations = (each for each, _ in every_node(self.graph) if constant_of(each) is None)
        return any(is_table(value) for each in operations for value in each.attributes.values())

    def updates(self) -> list[tuple[str, str]]:
        return updates(self.graph)

    def feeding(self, names: Iterable[str]) -> Self:
        """Return the model with these `overridable` weights as its last inputs."""
        fed = copy(self)
        fed.parameters = [*self.parameters, *(declared_input(self.overridable[n]) for n in names)]
        fed.graph = replace(self.graph, inputs=tuple(each.name for each in fed.parameters))
        return fed

    def overwriting(self, in_place: Mapping[str, str]) -> Self:
        """Return the model that writes these outputs into those inputs, and returns the others."""
        tensors = [p.name for p in self.parameters if not (p.is_sequence or p.is_optional)]
        for output, name in in_place.items():
            if self.edges and (name in self.edges.strings or self.edges.reads(output)):
                raise UnsupportedError(
                    f"{output!r} cannot be in place, being needed as strings or maps"
                )
            if output not in self.graph.outputs:
                raise InputError(f"in_place names {output!r}, which is not an output")
            if name not in tensors:
                raise InputError(f"in_place names {name!r}, which is not an input tensor")
        if len(set(in_place.values())) < len(in_place):
            raise InputError("in_place has two outputs for one input")
        changed = copy(self)
        changed.in_place = dict(in_place)
        changed.output_names = [name for name in self.graph.outputs if name not in in_place]
        if edges := self.edges:
            kept = [name for name in edges.outputs if name not in in_place]
            changed.edges = replace(edges, outputs=kept, gives=changed.output_names)
        return changed

    def bind(self, arguments: Sequence[Any], keywords: Mapping[str, Any], borrow: Borrow) -> Call:
        if keywords or len(arguments) != len(self.parameters):
            arguments = self._by_position(arguments, keywords)
        values = [to_arrays(p, x, borrow) for p, x in zip(self.parameters, arguments, strict=True)]
        call = flat_call(values)
        if not self.in_place:
            return call
        changed = set(self.in_place.values())  # these may have been copied on their way
        pairs = zip(call.owners, call.arrays, strict=True)
        originals = [
            viewed(arguments[n]) if self.graph.inputs[n] in changed else x for n, x in pairs
        ]
        return call._replace(originals=originals)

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
        values = [pytree.unflatten(spec, inputs) for spec in structure]
        given = dict(zip(self.graph.inputs, values, strict=True))
        current().overwritten |= {given[name] for name in self.in_place.values()}
        outputs = dict(zip(self.graph.outputs, OnnxWalk().model(self.graph, values), strict=True))
        built = flat_result(returned([outputs[name] for name in self.output_names]))
        if not self.in_place:
            return built
        results, writes = list(built.results), {}
        for output, name in self.in_place.items():
            writes[given[name].attributes["position"]] = len(results)
            what = f"the output {output!r} in {name!r}"
            results.append(_fitted(what, outputs[output], given[name]))
        names = pytree.names(dict(zip(self.graph.inputs, structure, strict=True)))
        return Built(results, built.pack, Writes(writes, [names[n] for n in range(len(names))]))

    def count_operators(self) -> tuple[Counter[str], list[Refusal]]:
        return count_operators(self.graph)


def _fitted(what: str, new: Any, old: Tensor) -> Tensor:
    if not isinstance(new, Tensor) or (new.dtype, new.ndim) != (old.dtype, old.ndim):
        raise InputError(f"cannot put {what}: one is {new}, and the other {old}")
    try:
        with current().attempt(what):
            for axis, sizes in enumerate(zip(new.shape, old.shape, strict=True)):
                require_equal(*sizes, f"their sizes on axis {axis}")
    except ShapeError as error:
        raise InputError(f"cannot put {what}: {error}") from None
    return new
