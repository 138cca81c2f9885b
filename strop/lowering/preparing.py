"""Split off the work on weights alone, so that it runs once."""

import hashlib
import weakref
from dataclasses import replace
from itertools import count

import numpy as np

from strop.mhlo_builder.builder import Function
from strop.mhlo_builder.evaluation import attribute_sizes
from strop.mhlo_builder.folding import SMALL
from strop.mhlo_builder.sizes import estimate, is_static
from strop.mhlo_builder.tensor import Tensor

from . import graph

_FREE = {"constant", "iota", "broadcast", "reshape", "remap", "check"}  # nothing to store
_GROWTH_FLOOR = 4096  # elements
_serials: dict[int, int] = {}  # of the living arrays, by their `id`
_next_serial = count()


def split_preparation(function: Function) -> tuple[Function, Function]:
    """Return the preparation, and the rest, in which its results are `prepared` leaves."""
    order = function.all_nodes()
    stored: dict[Tensor, int] = {}  # for each value that needs no input: the elements behind it
    for x in order:
        is_fixed = is_static(*x.shape, *attribute_sizes(x))
        needs_call = x.op in ("sizes", *graph.GIVEN, *graph.CONTROL) or not is_fixed
        if not needs_call and all(operand in stored for operand in x.operands):
            fresh = x.op in graph.DOMINANT or x.op in ("constant", "copy")
            behind = sum(stored[operand] for operand in x.operands)
            size = estimate(x.size)
            stored[x] = size if fresh else min(behind, size)
    early = tuple(check for check in function.effects if check in stored)
    function = replace(function, effects=tuple(x for x in function.effects if x not in stored))
    needed, leaves = {*function.results, *function.effects}, dict[Tensor, int]()
    for x in reversed(order):
        if x not in needed:
            continue
        if (
            x in stored
            and x.op not in _FREE
            and estimate(x.size) <= max(2 * stored[x], _GROWTH_FLOOR)
        ):
            leaves[x] = len(leaves)
        else:
            needed.update(x.operands)
            needed.update(
                y for region in graph.regions(x) for y in (*region.results, *region.effects)
            )

    def rule(x: Tensor, rebuilt: Tensor) -> Tensor:
        if x not in leaves:
            return rebuilt
        return replace(x, op="prepared", operands=(), attributes={"position": leaves[x]})

    return Function((), tuple(leaves), early, ()), graph.rewrite(function, rule)


def recipes(preparation: Function) -> tuple[bytes, ...]:
    """Return a digest of how each result is made. A weight counts by its array's identity."""
    digests: dict[Tensor, bytes] = {}
    for x in preparation.nodes():
        detail: object = x.attributes
        if x.op == "constant":
            values = x.attributes["value"]
            detail = values.tobytes() if values.size <= SMALL else _serial(values)
        described = x.op, x.shape, x.dtype, detail, [digests[y] for y in x.operands]
        digests[x] = hashlib.sha256(repr(described).encode()).digest()
    return tuple(digests[x] for x in preparation.results)


def _serial(array: np.ndarray) -> int:
    """Like `id`, but never reused: what is made of an array may outlive it."""
    if id(array) not in _serials:
        weakref.finalize(array, _serials.pop, id(array), None)
    return _serials.setdefault(id(array), next(_next_serial))
