"""Choose which values of the forward pass to keep for the backward pass.

Cheap operations are computed again, as they fuse into what reads them. Among the sets of values
that this leaves, a minimum cut finds the smallest.
"""

from collections.abc import Collection, Iterable

from strop.lowering.ir.graph import CONTROL
from strop.mhlo_builder import uint64
from strop.mhlo_builder.core.builder import current
from strop.mhlo_builder.core.opcodes import HOOKS, Op
from strop.mhlo_builder.core.sizes import estimate
from strop.mhlo_builder.core.tensor import Tensor

_COSTLY = {Op.CONVOLUTION, Op.REDUCE, Op.REDUCE_WINDOW, Op.SCAN, Op.SORT, Op.SCATTER, Op.RESULT}
_VIEWS = {
    Op.RESHAPE,
    Op.TRANSPOSE,
    Op.BROADCAST,
    Op.REVERSE,
    *HOOKS,
}  # their operand is kept instead


def reads(x: Tensor) -> tuple[Tensor, ...]:
    return x.operands[:1] if x.op in HOOKS else x.operands


def choose_residuals(
    forward: Collection[Tensor], backward: Iterable[Tensor], changed: Collection[Tensor]
) -> list[Tensor]:
    """Return the values to keep, with the inputs that are read. Some inputs will be `changed`."""
    import networkx  # it is slow to import

    flow, pending = networkx.DiGraph(), list(dict.fromkeys(backward))
    flow.add_nodes_from(["forward", "backward"])
    seen, number = set(pending), {x: n for n, x in enumerate(forward)}

    def after(x: Tensor) -> object:  # tensors cannot be nodes, as `==` builds a comparison
        return (number[x], "after") if x in number else "backward"

    flow.add_edges_from((after(x), "backward") for x in pending if x in number)
    while pending:
        x = pending.pop()
        before: object = (number[x], "before") if x in number else "backward"
        if x in number:
            cost = _cost(x, changed)
            flow.add_edge(before, after(x), **{} if cost is None else {"capacity": cost})
            if cost is not None and _is_costly(x):
                flow.add_edge("forward", before)
                continue
        for y in (y for y in reads(x) if y.varies):
            flow.add_edge(after(y), before)
            if y not in seen:
                seen.add(y)
                pending.append(y)
    flow.remove_edges_from([("backward", "backward")])
    method = networkx.algorithms.flow.boykov_kolmogorov
    early, late = networkx.minimum_cut(flow, "forward", "backward", flow_func=method)[1]
    return [x for x, n in number.items() if (n, "before") in early and (n, "after") in late]


def _cost(x: Tensor, changed: Collection[Tensor]) -> int | None:
    """Return the bytes that it takes to keep, or None if it cannot be kept."""
    if x.op == Op.PARAMETER and x not in changed:
        return 1
    if x.op in _VIEWS or x.op in CONTROL or current().facts.needs_data(*x.shape):
        return None
    return 2 + estimate(x.size) * x.dtype.itemsize


def _is_costly(x: Tensor) -> bool:
    if x.op == Op.DOT_GENERAL:  # but for attention's scores, which grow with the square
        operands = sum(estimate(y.size) for y in x.operands)
        return not x.attributes["batch"][0] or estimate(x.size) < 2 * operands
    return x.op in _COSTLY or x.op == Op.PARAMETER or (x.op == Op.COMPARE and _is_random(x))


def _is_random(x: Tensor) -> bool:
    """Return whether it compares a hash that was just turned into a number: dropout's mask."""
    x = x.operands[-1]
    while x.op in (Op.CONVERT, Op.MULTIPLY):
        x = x.operands[0]
    return x.dtype == uint64
