"""Give empty tensors, pools and sorts the forms that the emitters expect."""

import math
from collections import defaultdict
from collections.abc import Sequence

from strop import mhlo_builder as hlo
from strop.mhlo_builder.core import sizes
from strop.mhlo_builder.core.builder import Function, emit
from strop.mhlo_builder.core.opcodes import Op, identity
from strop.mhlo_builder.core.tensor import Tensor
from strop.mhlo_builder.ops import reduction

from ..ir import graph


def remove_empty(function: Function) -> Function:
    """Replace each operation on no elements by a fill, so that no index divides by a size of 0."""

    def rule(x: Tensor) -> Tensor:
        if not x.operands or x.op in (Op.CHECK, *graph.CONTROL):
            return x
        if all(0 not in y.shape for y in (x, *x.operands)):
            return x
        if x.op == Op.SCATTER:
            return x.operands[0]
        if x.op == Op.PAD:
            return hlo.broadcast_to(x.operands[1], x.shape)
        if x.op == Op.CONCATENATE and 0 not in x.shape:
            return hlo.concatenate(x.operands, x.attributes["axis"])
        return hlo.full(x.shape, identity(x.attributes.get("combine", Op.ADD), x.dtype), x.dtype)

    has_empty = any(0 in x.shape for x in function.all_nodes())
    return graph.rebuild(function, rule) if has_empty else function


def lower_pools(function: Function) -> Function:
    """Make each pool a reduction like any other, over a view of its windows."""

    def rule(pool: Tensor) -> Tensor:
        (x,), a = pool.operands, pool.attributes
        windows = [(a["sizes"], a["strides"], a["dilations"])]
        if _is_separable(a["sizes"], a["strides"]):
            axes = range(len(a["sizes"]))
            windows = [
                tuple([each[n] if n == axis else 1 for n in axes] for each in windows[0])
                for axis in axes
            ]
        for window in windows:
            x = graph.unfold(x, *window)
            x = reduction.reduce(x, a["combine"], range(pool.ndim, x.ndim))
        return x

    return graph.rebuild(function, rule, only={Op.REDUCE_WINDOW})


def _is_separable(lengths: Sequence[sizes.Dim], strides: Sequence[int]) -> bool:
    """Return whether pooling one axis after the other saves half of the steps."""
    known = [length for length in lengths if isinstance(length, int) and length > 1]
    return set(strides) == {1} and len(known) > 1 and math.prod(known) > 2 * sum(known)


def lower_sorts(function: Function) -> Function:
    """A sort moves each line to a second one and back, and reads its stored keys at random.

    If only the start of each sorted line is read, as by `top_k`, `count` says how much.
    If one slice is all that is read, as by `median`, `span` says where it starts and ends.
    If the keys were bools, it `is_binary`.
    """
    counts, readers = _positions_read(function), defaultdict[Tensor, list[Tensor]](list)
    for x in function.all_nodes() if counts else ():
        for operand in x.operands:
            readers[operand].append(x)

    def rule(old: Tensor, sort: Tensor) -> Tensor:
        if sort.op != Op.SORT:
            return sort
        (*lines, length), (keys,) = sort.shape, sort.operands
        is_binary = keys.op == Op.CONVERT and keys.operands[0].dtype == hlo.bool_
        is_narrow = keys.dtype.itemsize < 4 and not is_binary
        keys = graph.copy(keys.astype(hlo.int32) if is_narrow else keys)
        is_cut = counts.get(old, math.inf) < sizes.bounds(length)[1]
        attributes = {**sort.attributes, **({"count": counts[old]} if is_cut else {})}
        if is_binary:
            attributes["is_binary"] = True
        if len(slices := readers[old]) == 1 and slices[0].op == Op.SLICE and counts[old] < math.inf:
            attributes["span"] = (
                slices[0].attributes["starts"][-1],
                slices[0].attributes["limits"][-1],
            )
        both = emit(Op.SORT, [keys], [*lines, 2, length], sort.dtype, **attributes)
        return hlo.reshape(hlo.narrow(both, -2, 0, 1), sort.shape)

    return graph.rewrite(function, rule) if counts else function


def _positions_read(function: Function) -> dict[Tensor, float]:
    """Return for each sort a bound on how many positions of a line are read."""
    nodes = function.all_nodes()
    counts: dict[Tensor, float] = {x: 1 for x in nodes if x.op == Op.SORT}
    for x in nodes if counts else ():
        for sort in counts.keys() & x.operands:
            read = sizes.bounds(x.attributes["limits"][-1])[1] if x.op == Op.SLICE else math.inf
            counts[sort] = max(counts[sort], read)
        for region in graph.regions(x):
            counts |= dict.fromkeys(counts.keys() & region.results, math.inf)
    return counts | dict.fromkeys(counts.keys() & function.results, math.inf)
