"""Graphs as ONNX models. In a step's code an operator is a function, and a literal a constant."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import count
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

from .graph import Arrays, Block, Graph, Step
from .reference import Model, Undefined

_OPSET, _IR_VERSION = 23, 11
# Given an empty operand, ONNX Runtime leaves their results unwritten, or of another shape.
# Its Concat skips one whose other sizes do not fit, which the standard forbids.
_EMPTY_TROUBLES = re.compile("MatMul|Gemm|Einsum|Reduce|Concat")
_Types = tuple[tuple[np.dtype, int], ...]  # with the rank
_untyped = helper.make_empty_tensor_value_info


class _Nodes(dict[str, Any]):
    """The namespace in which running a step's code records its nodes."""

    def __init__(self, steps: Sequence[Step | Block], numbers: Iterator[int]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self._numbers = numbers
        for step in steps:
            eval(step.code, {}, self) if isinstance(step, Step) else self._block(step)
            self.nodes[-1].output[:] = step.results

    def __missing__(self, name: str) -> Any:
        return partial(self.add, name) if name[0].isupper() else name

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        names, output = list(map(self._named, inputs)), f"t{next(self._numbers)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _named(self, value: Any) -> str:
        if value is None or isinstance(value, str):
            return value or ""
        array = np.array(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        return self.add("Constant", value=numpy_helper.from_array(array))

    def _block(self, block: Block) -> None:
        inner = _Nodes(block.steps, self._numbers)
        ends = [inner.add("Identity", block.end) for _ in block.results]
        if block.counter:
            going = inner.add("Not", block.stop) if block.stop else inner.add("Identity", True)
            inputs = [
                _declared(block.counter, np.dtype(np.int64), []),
                _declared(f"{block.counter}_going", np.dtype(bool), []),
                _untyped(block.carried),
            ]
            self.add(
                "Loop", block.control, True, block.start, body=inner.graph(inputs, going, *ends)
            )
            return
        inner.nodes.insert(0, helper.make_node("Identity", [block.start], [block.carried]))
        other = _Nodes([], self._numbers)
        otherwise = other.graph([], other.add("Identity", block.start))
        self.add("If", block.control, then_branch=inner.graph([], *ends), else_branch=otherwise)

    def graph(self, inputs: Sequence[onnx.ValueInfoProto], *outputs: str) -> onnx.GraphProto:
        return helper.make_graph(self.nodes, "graph", inputs, list(map(_untyped, outputs)))


def _declared(name: str, dtype: np.dtype, shape: Any) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)


def _model(graph: onnx.GraphProto) -> onnx.ModelProto:
    opsets = [helper.make_opsetid("", _OPSET)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)


def _session(model: onnx.ModelProto) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.enable_cpu_mem_arena = False
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        return onnxruntime.InferenceSession(model.SerializeToString(), options)
    except NoKernel:
        return ReferenceEvaluator(model)


@lru_cache(64)
def _step_session(step: Step, types: _Types) -> Any:
    return _session(_step_model(step, types))


def _step_model(step: Step, types: _Types) -> onnx.ModelProto:
    inputs = [
        _declared(name, dtype, [None] * rank)
        for name, (dtype, rank) in zip(step.operands, types, strict=True)
    ]
    return _model(_Nodes([step], count()).graph(inputs, *step.results))


class Onnx:
    def tensor(self, array: np.ndarray) -> np.ndarray:
        return array.copy()

    def array(self, tensor: np.ndarray) -> np.ndarray:
        return tensor

    def run(self, step: Step, operands: Mapping[str, Any]) -> Sequence[Any]:
        try:
            types = tuple((x.dtype, x.ndim) for x in operands.values())
            session = _step_session(step, types)
            if _EMPTY_TROUBLES.search(step.code) and not all(x.size for x in operands.values()):
                session = ReferenceEvaluator(_step_model(step, types))
            return [np.array(x) for x in session.run(None, operands)]
        except Exception as error:  # ONNX Runtime's errors have no common base
            raise Undefined(str(error)) from None

    def source(self, graph: Graph) -> onnx.ModelProto:
        inputs = [_declared(name, x.dtype, graph.shape(name)) for name, x in graph.calls[0].items()]
        main = _Nodes(graph.steps, count()).graph(inputs, *graph.outputs)
        main.initializer.extend(numpy_helper.from_array(x, n) for n, x in graph.weights.items())
        return _model(main)

    def called(self, model: Any) -> Model:
        def run(call: Arrays) -> list[np.ndarray]:
            inputs = {name: x.copy() for name, x in call.items()}
            return [*map(np.asarray, model.run(None, inputs)), *inputs.values()]

        return run

    def arbiters(self, source: Any) -> Iterator[Model]:
        """ONNX Runtime keeps float16 wide between nodes, and now and then leaves the standard."""
        yield lambda call: self.called(_session(source))(call)
        yield lambda call: self.called(ReferenceEvaluator(source))(call)
