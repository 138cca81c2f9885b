"""A rough model of a core, by which schedules are compared and tasks are sized."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import TypeVar

from strop.mhlo_builder.core.opcodes import Op, Opcode
from strop.mhlo_builder.core.sizes import Dim, estimate, max_size, min_size, product
from strop.mhlo_builder.core.tensor import Tensor

from ..ir.graph import SERIAL, VIEWS, LoweredOp
from ..schedule.loop_nest import LoopNest
from ..schedule.stitching import FusedKernel

PORTS = 2  # vector operations that start in a cycle, and as many loads
LATENCY = 4  # cycles of an addition or a multiply-add
TASK_START = 150  # cycles
NEAR, FAR = 32, 8  # bytes a cycle from the second-level cache, and from beyond it

# Work is counted in elements of a loop that only waits for memory.
TASK_WORK = 16384  # a few microseconds, which is worth handing to a thread
_MINOR_SHARE = 0.02
_WALK = 32  # through one tree
_FREE_OPERATIONS = 16  # that fit into that wait
_MULTIPLY_ADDS_PER_ELEMENT, _WEIGHTS_PER_ELEMENT = 8, 2
_OPERATIONS: dict[Opcode, int] = {
    **dict.fromkeys((*VIEWS, Op.CONSTANT, LoweredOp.SCALAR, Op.IOTA), 0),
    **dict.fromkeys((Op.MAXIMUM, Op.MINIMUM), 2),
    **dict.fromkeys((Op.DIVIDE, Op.SQRT, Op.EXPONENTIAL), 16),
    **dict.fromkeys((Op.RSQRT, Op.LOG, Op.LOGISTIC, Op.TANH, Op.ERF, Op.SINE, Op.COSINE), 32),
    **dict.fromkeys((Op.EXPONENTIAL_MINUS_ONE, Op.LOG_PLUS_ONE, Op.TAN, Op.ATAN2), 64),
    **dict.fromkeys((Op.POWER, Op.REMAINDER, Op.SCAN, Op.SCATTER), 64),
    Op.SORT: 128,
}

Choice = TypeVar("Choice")


def cheapest(costs: dict[Choice, float]) -> Choice:
    """Every choice of a schedule is made here, so that a benchmark can make the others."""
    return min(costs, key=costs.__getitem__)


def operations(body: Iterable[Tensor]) -> int:
    """Return about how many vector instructions these take."""
    return sum(_OPERATIONS.get(x.op, 1) for x in body)


def steps_of(nest: LoopNest) -> tuple[Tensor, ...]:
    """Return what the innermost loop computes."""
    return nest.body[: [*map(id, nest.body)].index(id(nest.leader)) + 1]


def weight(nest: LoopNest) -> int:
    """Return the work of one step of the innermost loop."""
    if nest.is_contraction:
        return 1
    is_in_vectors = (
        nest.kind in SERIAL and nest.kind != Op.SORT and nest.space[-1:] not in ((), (1,))
    )
    return 1 if is_in_vectors else max(operations(steps_of(nest)) // _FREE_OPERATIONS, 1)


def work(nest: LoopNest) -> Dim:
    if nest.kind == Op.FOREST:
        return nest.space[0] * nest.leader.operands[2].shape[0] * _WALK
    if not nest.is_contraction:
        return nest.work * weight(nest)
    loads = nest.panels.size // _WEIGHTS_PER_ELEMENT  # which is what few rows wait for
    steps = product(nest.space) * nest.panels.shape[-2]
    steps = nest.work if "blocks" in nest.leader.attributes else steps
    return max_size(steps // _MULTIPLY_ADDS_PER_ELEMENT, min_size(loads, steps))


def minor_kernels(launches: Mapping[FusedKernel, int]) -> set[FusedKernel]:
    """Return the most kernels whose launches together are only a small share of the work."""
    works = {k: n * sum(estimate(work(nest)) for nest in k.nests) for k, n in launches.items()}
    kernels, most = sorted(works, key=works.__getitem__), _MINOR_SHARE * sum(works.values())
    return set(kernels[: bisect_left([*accumulate(map(works.__getitem__, kernels))], most)])
