"""Spell out `as_strided` as indexing, where a trace has shown how its operand lies in memory."""

import math
import operator
from typing import Any

import torch
from torch.fx import Graph, Node

from .fx_effects import storage_of, written_storages

aten = torch.ops.aten


def spell_out(graph: Graph) -> bool:
    """Return whether the graph has come to rely on the strides that it was traced with."""
    position = {node: n for n, node in enumerate(graph.nodes)}
    last_writes = {
        storage: position[node] for node in graph.nodes for storage in written_storages(node)
    }
    relies = False
    for node in graph.find_nodes(op="call_function", target=aten.as_strided.default):
        # The result becomes a copy, which only a later write could tell from a view.
        is_settled = last_writes.get(storage_of(node), -1) < position[node]
        has_offset = [*node.args[3:], node.kwargs.get("storage_offset")][0] is not None
        if (
            is_settled
            and not has_offset
            and _is_inside(x := node.args[0].meta["val"], node.meta["val"])
        ):
            with graph.inserting_before(node):
                node.replace_all_uses_with(_indexed(node, _order(x)), propagate_meta=True)
            graph.erase_node(node)
            relies = True
    for node in graph.find_nodes(op="call_function", target=aten.sym_stride.int):
        if (size := _from_sizes(node)) is not None:
            node.replace_all_uses_with(size)
            graph.erase_node(node)
            relies = True
    return relies


def _order(x: torch.Tensor) -> list[int]:
    """Return the axes from the slowest."""
    strides: Any = x.stride()
    examples = [n if isinstance(n, int) else n.node.shape_env.example(n.node.expr) for n in strides]
    return sorted(range(x.ndim), key=lambda axis: -examples[axis])


def _is_inside(x: torch.Tensor, y: torch.Tensor) -> bool:
    """Return whether `x` has no gaps, and holds all of `y`. The trace then assumes that."""
    step = 1
    for axis in reversed(_order(x)):
        if not (x.shape[axis] == 1) | (x.stride(axis) == step):
            return False
        step *= x.shape[axis]
    reach = sum((size - 1) * stride for size, stride in zip(y.shape, y.stride(), strict=True))
    return bool(reach < step)


def _indexed(node: Any, order: list[int]) -> Node:
    (x, shape, strides), device = node.args[:3], node.meta["val"].device

    def call(target: Any, *arguments: Any, **keywords: Any) -> Node:
        made = node.graph.call_function(target, arguments, keywords)
        made.meta = {key: value for key, value in node.meta.items() if key != "val"}
        return made

    places = call(aten.zeros.default, [], dtype=torch.int64, device=device)
    for size, stride in zip(shape, strides, strict=True):
        steps = call(aten.mul.Scalar, call(aten.arange.default, size, device=device), stride)
        places = call(aten.add.Tensor, call(aten.unsqueeze.default, places, -1), steps)
    flat = call(aten.reshape.default, call(aten.permute.default, x, order), [-1])
    result = call(aten.index.Tensor, flat, [places])
    result.meta = {}
    return result


def _from_sizes(node: Any) -> Node | None:
    """Return a stride as the product of the sizes of the faster axes, if it is that."""
    x, axis = node.args
    fake, graph = x.meta["val"], node.graph
    order = _order(fake)
    faster = sorted(order[order.index(axis % fake.ndim) + 1 :])
    if math.prod(fake.shape[n] for n in faster) != fake.stride(axis):
        return None
    with graph.inserting_before(node):
        product: Any = 1
        for n in faster:
            size = graph.call_function(aten.sym_size.int, (x, n))
            size.meta["val"] = fake.shape[n]
            product = graph.call_function(operator.mul, (product, size))
            product.meta["val"] = math.prod(fake.shape[m] for m in faster if m <= n)
    return product if faster else None
