"""Time the compilation of ONNX graphs of 1,000 and 10,000 nodes.

python -m benchmarks.compiling blocks branches
"""

from collections.abc import Callable
from time import process_time
from typing import Annotated, Any

import numpy as np
import onnx
import typer
from onnx import helper, numpy_helper

import strop
from strop.runtime.report import table

_WIDTH = 16


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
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
    "branches": _branches,
    "sizes": _sizes,
}


def model(kind: str, count: int) -> onnx.ModelProto:
    graph = _Graph()
    result = GRAPHS[kind](graph, count)
    given = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["rows", _WIDTH])
    output = helper.make_empty_tensor_value_info(result)
    whole = helper.make_graph(graph.nodes, kind, [given], [output], graph.weights)
    return helper.make_model(whole, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def _seconds(kind: str, count: int) -> float:
    source, start = model(kind, count), process_time()
    strop.compile(source, threads=1)
    return process_time() - start


def main(
    kinds: Annotated[list[str] | None, typer.Argument()] = None,
    small: int = 1000,
    large: int = 10000,
) -> None:
    rows = []
    for kind in kinds or GRAPHS:
        _seconds(kind, 10)  # imports the compiler
        few, many = _seconds(kind, small), _seconds(kind, large)
        rows.append((kind, f"{few:.1f}", f"{many:.1f}", f"{many / few:.1f}"))
    print(table(["graph", f"{small:,} nodes, s", f"{large:,} nodes, s", "ratio"], rows))


if __name__ == "__main__":
    typer.run(main)
