"""Insert a copy wherever a buffer is overwritten or handed on while another value needs it.

A copy is free if its operand has no other user, because that is then computed straight into it.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from strop.mhlo_builder.core.builder import Function
from strop.mhlo_builder.core.opcodes import Op
from strop.mhlo_builder.core.tensor import Tensor

from ..ir import graph
from ..ir.graph import LoweredOp


def insert_copies(function: Function) -> Function:
    functions = [function, *(r for x in function.all_nodes() for r in graph.regions(x))]
    users = Counter(y for f in functions for x in f.nodes() for y in x.operands)
    users.update(x for f in functions for x in f.results)
    updated = {  # the carried values that their loop changes in place
        argument
        for x in function.all_nodes()
        if x.op == Op.LOOP
        for argument, result in _carried(graph.regions(x)[0])
        if _sole_origin(result, users) is argument
    }

    def rule(old: Tensor, x: Tensor) -> Tensor:
        if x.op == Op.SCATTER:
            base = old.operands[0]
            is_own = base in updated or (base.op == Op.SCATTER and users[base] == 1)
            return x if is_own else _copying(x, 1)
        if x.op == Op.LOOP:
            x = graph.with_regions(x, [_own_results(graph.regions(x)[0], is_loop=True)])
            return _copying(x, len(x.attributes["types"]))
        if x.op == Op.BRANCH:
            x = graph.with_regions(x, map(_own_results, graph.regions(x)))
        return _copying(x, 1) if x.op in graph.CONTROL else x

    return _own_results(graph.rewrite(function, rule))


def overwritable(function: Function) -> dict[Tensor, Tensor]:
    """Return the results that only update an input, with that input. They may share its memory."""
    users = Counter(y for x in function.nodes() for y in x.operands)
    origin = origins(function)
    copies = {x: origin(x) for x in function.results if x.op == Op.SCATTER}
    sources = {x: copy.operands[0] for x, copy in copies.items() if copy.op == LoweredOp.COPY}
    return {x: y for x, y in sources.items() if y.op == Op.PARAMETER and users[y] == 1}


def origins(function: Function) -> Callable[[Tensor], Tensor]:
    """Return a map to the first of the values that share a buffer by being updated in place."""
    first: dict[Tensor, Tensor] = {}
    for x in function.all_nodes():
        if x.op == Op.SCATTER:
            first[x] = first.get(x.operands[0], x.operands[0])
    return lambda x: first.get(x, x)


def _carried(body: Function) -> list[tuple[Tensor, Tensor]]:
    return list(zip(body.parameters, body.results, strict=False))


def _sole_origin(x: Tensor, users: Counter[Tensor]) -> Tensor | None:
    """Return what a chain of scatters starts from, if nothing else reads any of its values."""
    while users[x] == 1 and x.op == Op.SCATTER:
        x = x.operands[0]
    return x if users[x] == 1 else None


def _copying(x: Tensor, count: int) -> Tensor:
    return replace(x, operands=(*map(graph.copy, x.operands[:count]), *x.operands[count:]))


def _own_results(function: Function, is_loop: bool = False) -> Function:
    """Give each result a buffer of its own. A loop's may stay where it was at the start."""
    results: dict[Tensor, None] = {}
    for position, x in enumerate(function.results):
        stays = is_loop and x is function.parameters[position]
        is_bound = not x.operands or (x.op == Op.RESULT and not _has_known_size(x))
        results[graph.copy(x) if x in results or (is_bound and not stays) else x] = None
    return replace(function, results=tuple(results))


def _has_known_size(result: Tensor) -> bool:
    """Return whether a branch's or a loop's result can go wherever its shape allows."""
    node, position = result.operands[0], result.attributes["position"]
    return node.op == Op.BRANCH and all(a.position != position for a in node.attributes["varying"])
