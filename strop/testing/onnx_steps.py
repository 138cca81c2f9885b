"""Run an ONNX model in the reference evaluator, and each of its nodes compiled beside it."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.reference import ReferenceEvaluator

from strop import api
from strop.errors import StropError, UnsupportedError
from strop.frontends.onnx import OnnxSource
from strop.frontends.onnx.functions import all_nodes
from strop.frontends.onnx.graph import OnnxOperation
from strop.frontends.onnx.protos import graph_of_node, initializers, type_of

from .stepper import RANDOM, Stepper

_DRAWS = re.compile(r"Random.*|Bernoulli|Multinomial")
_SMALL = 16  # elements of a tensor that may decide a shape, and so is made a constant


class OnnxStepper(Stepper):
    def __init__(self, source: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
        super().__init__()
        is_file = not isinstance(source, onnx.ModelProto)
        self._source = Path(source) if is_file else source
        self._graph = OnnxSource(self._source).graph
        self._model = onnx.load(source) if is_file else source
        self._feeds = _feeds(self._model, arguments, keywords)
        self._alone: dict[Any, Any] = {}
        try:
            values: Any = ReferenceEvaluator(self._model).run(None, self._feeds, intermediate=True)
        except Exception as error:
            raise StropError(f"ONNX's reference evaluator cannot run the model: {error}") from error
        self._values = {
            name: np.asarray(x) if isinstance(x, np.generic) else x for name, x in values.items()
        }

    def step(self) -> None:
        makers = {name: node for node in self._model.graph.node for name in node.output if name}
        for operation in self._graph.operations:
            outputs = [name for name in operation.outputs if name]
            self.check(
                operation.node,
                [self._values[name] for name in operation.reads],
                [self._values[name] for name in outputs],
                partial(self._run_alone, operation, makers[outputs[0]]),
            )

    def whole(self) -> tuple[Any, Any]:
        got = api.compile(self._source).run(None, self._feeds)
        return got, [self._values[name] for name in self._graph.outputs]

    def _run_alone(self, operation: OnnxOperation, node: onnx.NodeProto) -> Any:
        """Large weights are inputs here, so that a model's layers share their programs."""
        is_training = node.op_type == "Dropout" and any(map(self._values.get, node.input[2:]))
        if is_training or any(_DRAWS.fullmatch(each.op_type) for each in all_nodes([node])):
            raise UnsupportedError(RANDOM)
        given = {name: self._values[name] for name in operation.reads}
        if not all(map(_has_tensors, given.values())):
            raise UnsupportedError("an input is empty or no tensor, so its type is not known")
        small = {n: x for n, x in given.items() if isinstance(x, np.ndarray) and x.size <= _SMALL}
        taken = {name: x for name, x in given.items() if name not in small}
        key = (
            (node.domain, node.op_type, node.overload, *map(bool, node.output)),
            tuple(attribute.SerializeToString() for attribute in node.attribute),
            tuple(name and [*given].index(name) for name in node.input),
            tuple(type_of(x).SerializeToString() for x in given.values()),
            tuple(x.tobytes() for x in small.values()),
        )
        if key not in self._alone:
            imports, functions = self._model.opset_import, self._model.functions
            graph = graph_of_node(node, taken, small)
            model = helper.make_model(graph, opset_imports=imports, functions=functions)
            self._alone[key] = api.compile(model)
        return self._alone[key].run(None, taken)


def reference_outputs(source: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    model = source if isinstance(source, onnx.ModelProto) else onnx.load(source)
    return ReferenceEvaluator(model).run(None, _feeds(model, arguments, keywords))


def _feeds(model: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return a call as values by name."""
    weights = initializers(model.graph)
    names = [info.name for info in model.graph.input if info.name not in weights]
    return {**dict(zip(names, arguments, strict=False)), **keywords}


def _has_tensors(value: Any) -> bool:
    return isinstance(value[0] if isinstance(value, list) and value else value, np.ndarray)
