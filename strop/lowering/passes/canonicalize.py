"""Give empty tensors, pools and sorts the forms that the emitters expect."""

from strop import mhlo_builder as hlo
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

    return graph.rebuild(function, rule)


def lower_pools(function: Function) -> Function:
    """Make each pool a reduction like any other, over a view of its windows."""

    def rule(pool: Tensor) -> Tensor:
        a = pool.attributes
        x = graph.unfold(pool.operands[0], a["sizes"], a["strides"], a["dilations"])
        return reduction.reduce(x, a["combine"], range(pool.ndim, x.ndim))

    return graph.rebuild(function, rule, only={Op.REDUCE_WINDOW})


def lower_sorts(function: Function) -> Function:
    """A merge sort moves each line to a second one and back, and reads its keys at random."""

    def rule(sort: Tensor) -> Tensor:
        *lines, length = sort.shape
        keys = graph.copy(sort.operands[0])
        both = emit(Op.SORT, [keys], [*lines, 2, length], sort.dtype, **sort.attributes)
        return hlo.reshape(hlo.narrow(both, -2, 0, 1), sort.shape)

    return graph.rebuild(function, rule, only={Op.SORT})
