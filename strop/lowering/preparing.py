"""Split off the work on weights alone, so that it runs once."""

from dataclasses import replace

from strop.mhlo_builder.builder import Function
from strop.mhlo_builder.sizes import Dim
from strop.mhlo_builder.tensor import Tensor

from . import graph

_FREE = {"constant", "iota", "broadcast", "reshape", "unfold"}  # nothing to gain from storing these
_GROWTH_FLOOR = 4096  # elements


def split_preparation(function: Function) -> tuple[Function, Function]:
    """Return the preparation, and the rest, in which its results are `prepared` leaves."""
    order = graph.nodes(function)
    stored: dict[Tensor, int] = {}  # for each value that needs no input: the elements behind it
    for x in order:
        needs_call = x.op in ("parameter", "sizes") or not graph.is_static(
            *x.shape, *_attribute_sizes(x)
        )
        if not needs_call and all(operand in stored for operand in x.operands):
            fresh = x.op in graph.DOMINANT or x.op in ("constant", "copy")
            behind = sum(stored[operand] for operand in x.operands)
            size = graph.estimate(x.size)
            stored[x] = size if fresh else min(behind, size)

    checks = tuple(check for check in function.checks if check not in stored)
    needed, leaves = {*function.results, *checks}, dict[Tensor, Tensor]()
    for x in reversed(order):
        if x not in needed:
            continue
        if (
            x in stored
            and x.op not in _FREE
            and graph.estimate(x.size) <= max(2 * stored[x], _GROWTH_FLOOR)
        ):
            position = {"position": len(leaves)}
            leaves[x] = replace(x, op="prepared", operands=(), attributes=position)
        else:
            needed.update(x.operands)

    new = dict(leaves)
    for x in order:
        if x in needed and x not in new:
            new[x] = replace(x, operands=tuple(new[y] for y in x.operands)) if x.operands else x
    rest = replace(
        function,
        results=tuple(new[x] for x in function.results),
        checks=tuple(new[x] for x in checks),
    )
    early = tuple(check for check in function.checks if check in stored)
    return Function((), tuple(leaves), early, ()), rest


def _attribute_sizes(x: Tensor) -> tuple[Dim, ...]:
    return x.attributes.get("starts", ()) + x.attributes.get("low", ())
