"""Time the compilation of ONNX graphs of 1,000 and 10,000 nodes, each in a new process.

python -m benchmarks.compiling blocks branches
"""

import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from time import perf_counter
from typing import Annotated, Any, NamedTuple

import numpy as np
import onnx
import typer
from onnx import helper, numpy_helper

import strop
from benchmarks.worker import memory, reset_peak
from strop.runtime.report import table

_WIDTH = 16


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.inputs = ["x"]
        self._random = np.random.default_rng(0)

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(op, inputs, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def weight(self, *shape: int) -> str:
        return self.constant(self._random.standard_normal(shape, np.float32) / 4)

    def constant(self, value: Any) -> str:
        self.weights.append(numpy_helper.from_array(np.asarray(value), f"w{len(self.weights)}"))
        return self.weights[-1].name


def _chain(graph: _Graph, count: int) -> str:
    """Element-wise operators, each with a constant of its own."""
    x = "x"
    while len(graph.nodes) < count:
        x = graph.node("Relu", graph.node("Add", x, graph.weight()))
    return x


def _blocks(graph: _Graph, count: int) -> str:
    """Residual layers."""
    x = "x"
    while len(graph.nodes) < count:
        y = graph.node("MatMul", x, graph.weight(_WIDTH, _WIDTH))
        y = graph.node("Tanh", graph.node("Add", y, graph.weight(_WIDTH)))
        x = graph.node("LayerNormalization", graph.node("Add", x, y), graph.weight(_WIDTH))
    return x


def _fan(graph: _Graph, count: int) -> str:
    """Many values that are alive together."""
    parts = [
        graph.node("Softmax", graph.node("Mul", "x", graph.weight(_WIDTH)))
        for _ in range(count // 2)
    ]
    return graph.node("Concat", *parts, axis=0)


def _scales(graph: _Graph, count: int) -> str:
    """Products, each with numbers of its own in its epilogue."""
    x = "x"
    while len(graph.nodes) < count:
        y = graph.node("Mul", graph.node("MatMul", x, graph.weight(_WIDTH, _WIDTH)), graph.weight())
        x = graph.node("Max", graph.node("Softmax", y), graph.weight())
    return x


def _slices(graph: _Graph, count: int) -> str:
    """Parts of one value, each from a place of its own."""
    whole = graph.node("Tile", "x", graph.constant([1, count]))
    ends = (
        [graph.constant([n]) for n in (start, start + _WIDTH, 1)] for start in range(count // 2)
    )
    parts = [graph.node("Tanh", graph.node("Slice", whole, *each)) for each in ends]
    return graph.node("Concat", *parts, axis=1)


def _widths(graph: _Graph, count: int) -> str:
    """Values of which no two have the same shape."""
    whole = graph.node("Exp", graph.node("Tile", "x", graph.constant([1, count // _WIDTH + 1])))
    ends = ([graph.constant([n]) for n in (0, width + 1, 1)] for width in range(count // 3))
    parts = (graph.node("Tanh", graph.node("Slice", whole, *each)) for each in ends)
    means = [graph.node("ReduceMean", part, graph.constant([1])) for part in parts]
    return graph.node("Concat", *means, axis=1)


def _inputs(graph: _Graph, count: int) -> str:
    """One concatenation of a model's inputs, of which each counts as a node."""
    graph.inputs += (f"x{n}" for n in range(1, count))
    return graph.node("Concat", *graph.inputs, axis=1)


def _branches(graph: _Graph, count: int) -> str:
    """Branches on data, one after another."""
    x = "x"
    while 5 * len(graph.nodes) < 3 * count:  # each has two nodes inside
        total = graph.node("ReduceSum", x, keepdims=0)
        sides = {
            side: helper.make_graph(
                [helper.make_node(op, [x], [f"{total}{op}"])],
                side,
                [],
                [helper.make_empty_tensor_value_info(f"{total}{op}")],
            )
            for side, op in (("then_branch", "Neg"), ("else_branch", "Abs"))
        }
        x = graph.node("If", graph.node("Greater", total, graph.weight()), **sides)
    return x


def _sizes(graph: _Graph, count: int) -> str:
    """Sizes that data decides."""
    x = "x"
    while len(graph.nodes) < count:
        kept = graph.node("NonZero", graph.node("Relu", x))
        total = graph.node("ReduceSum", graph.node("Cast", kept, to=onnx.TensorProto.FLOAT))
        x = graph.node("Sub", total, x)
    return x


GRAPHS: dict[str, Callable[[_Graph, int], str]] = {
    "chain": _chain,
    "blocks": _blocks,
    "fan": _fan,
    "scales": _scales,
    "slices": _slices,
    "widths": _widths,
    "inputs": _inputs,
    "branches": _branches,
    "sizes": _sizes,
}


def model(kind: str, count: int) -> onnx.ModelProto:
    graph = _Graph()
    result = GRAPHS[kind](graph, count)
    given = [
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["rows", _WIDTH])
        for name in graph.inputs
    ]
    output = helper.make_empty_tensor_value_info(result)
    whole = helper.make_graph(graph.nodes, kind, given, [output], graph.weights)
    return helper.make_model(whole, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float  # with those of the processes that run LLVM
    megabytes: float  # that the compiling process needs beyond what it held


def cost(kind: str, count: int) -> Cost:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(_cost_here, kind, count).result()


def _cost_here(kind: str, count: int) -> Cost:
    strop.compile(model(kind, 10))  # imports the compiler
    source = model(kind, count)
    reset_peak()
    start, cpu_start, before = perf_counter(), sum(os.times()[:4]), memory("VmRSS")
    strop.compile(source)
    growth = memory("VmHWM") - before
    return Cost(perf_counter() - start, sum(os.times()[:4]) - cpu_start, growth / 1e6)


def main(
    kinds: Annotated[list[str] | None, typer.Argument()] = None,
    small: int = 1000,
    large: int = 10000,
) -> None:
    rows = []
    for kind in kinds or GRAPHS:
        few, many = cost(kind, small), cost(kind, large)
        cells = (f"{a:.1f}, {b:.1f}: {b / a:.1f} times" for a, b in zip(few, many, strict=True))
        rows.append((kind, *cells))
    print(table([f"{small:,} and {large:,} nodes", "s", "CPU s", "MB"], rows))


if __name__ == "__main__":
    typer.run(main)
