"""Give a graph's results the memory that PyTorch would: shared where they are views, and strided.

A program returns contiguous copies. The Python code after one of Dynamo's graphs could tell.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import guarding_hint_or_throw

from strop.errors import UnsupportedError

from .trace.fx_effects import storage_of

aten = torch.ops.aten


def split_off(graph: torch.fx.Graph) -> Callable[..., Sequence[Any]]:
    """Make the graph return what the views are of. Return `f(inputs, results)`, which views it."""
    end: Any = graph.output_node()
    after, placeholders = torch.fx.Graph(), graph.find_nodes(op="placeholder")
    given, computed = after.placeholder("inputs"), after.placeholder("results")
    results: list[Node] = []
    made: dict[Node, Node] = {}
    positions = {node: n for n, node in enumerate(placeholders)}
    bases = {storage_of(node): node for node in placeholders}
    holders = Counter(map(storage_of, [*placeholders, *end.args[0]]))
    shared = {x for x in end.args[0] if storage_of(x) is not None and holders[storage_of(x)] > 1}

    def returned(node: Node) -> Node:
        if node.op == "placeholder":
            return after.call_method("__getitem__", (given, positions[node]))
        result = after.call_method("__getitem__", (computed, len(results)))
        if (order := _order(node)) is None:
            results.append(node)
            return result
        with graph.inserting_before(end):
            results.append(graph.call_function(aten.permute.default, (node, order)))
        back = sorted(range(len(order)), key=order.__getitem__)
        return after.call_method("permute", (result, back))

    def remade(result: Node) -> Node:
        pending = [(result, result in shared)]
        while pending:
            node, is_shared = pending.pop()
            if node in made:
                continue
            if not (is_shared and _is_view(node)):
                is_base = is_shared and node.op != "placeholder" and storage_of(node) is not None
                if is_base and bases.setdefault(storage_of(node), node) is not node:
                    raise UnsupportedError(f"it returns a view that {node.target} has made")
                made[node] = returned(node)
                continue
            if torch.Tag.inplace_view in getattr(node.target, "tags", ()):
                raise UnsupportedError(f"it returns a view that {node.target} has changed")
            operands = node.all_input_nodes[: 1 if _only_writes(node) else None]
            if missing := [each for each in operands if each not in made]:
                pending += [(each, True) for each in (node, *reversed(missing))]
            elif _only_writes(node):
                made[node] = made[operands[0]]
            else:
                made[node] = after.node_copy(node, made.__getitem__)
        return made[result]

    after.output(torch.fx.map_arg(tuple(end.args[0]), remade))
    end.args = (tuple(results),)
    return torch.fx.GraphModule({}, after).forward


def _is_view(node: Node) -> bool:
    """Return whether it shares its first operand's memory, or is a list of such tensors."""
    first = next(iter(node.all_input_nodes), None)
    if first is None:
        return False
    if isinstance(first.meta.get("val"), list | tuple):
        return storage_of(node) is not None and _is_view(first)
    parts = node.meta.get("val")
    parts = parts if isinstance(parts, list | tuple) else [parts]
    return storage_of(first) is not None and all(
        isinstance(x, torch.Tensor) and x.untyped_storage() is storage_of(first) for x in parts
    )


def _only_writes(node: Node) -> bool:
    schema = getattr(node.target, "_schema", None)
    return schema is not None and schema.is_mutable


def _order(node: Node) -> list[int] | None:
    """Return the axes from the slowest to the fastest, unless they are in order."""
    if storage_of(node) is None:
        return None
    x = node.meta["val"]
    try:
        shape, strides = ([*map(guarding_hint_or_throw, sizes)] for sizes in (x.shape, x.stride()))
    except RuntimeError:  # data decides them
        return None
    moving = [axis for axis in range(x.ndim) if shape[axis] > 1 and strides[axis]]
    by_stride = iter(sorted(moving, key=lambda axis: -strides[axis]))
    order = [next(by_stride) if axis in moving else axis for axis in range(x.ndim)]
    return None if order == sorted(order) else order
