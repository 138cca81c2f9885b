"""Emit stages that reduce: a team of threads per row, or a thread per window."""

from collections.abc import Callable

from strop.mhlo_builder.core.sizes import Dim

from ..codegen.arguments import Received
from ..codegen.code import Value, Variable, least, loop, select, when
from ..codegen.grid import Block, Nest
from ..codegen.pointer import Pointer
from ..codegen.reduction import Reduction
from ..target import Gpu
from . import threads
from .loops import Elements
from .schedule import team_size


def emit_reduction(nest: Nest, block: Block, row_block: Dim, shared: Pointer, gpu: Gpu) -> None:
    elements = Elements(nest, block, vectors=not nest.along_depth)
    if not nest.along_depth:
        for point in elements.own():
            reduction = Reduction(nest, elements.index, Reduction.stepwise, 1)
            point.finish(nest.stage, elements.index, reduction.total(point))
        return

    size = team_size(nest, row_block, gpu)
    team, member = threads.thread() / size, threads.thread() % size
    reduction = Reduction(
        nest, elements.index, lambda r, span: r.stepwise(span, member, size), size
    )
    # Every thread must reach the shuffles, so a team without an element repeats the last one.
    for first in loop(0, elements.count, threads.COUNT // size):
        point = elements.point(least(first + team, elements.count - 1))
        total = _across_team(reduction.total(point), reduction.combine, size, shared, gpu)
        with when((first + team < elements.count) & member.equals(0)):
            point.finish(nest.stage, elements.index, total)


def emit_check(nest: Nest, block: Block, given: Received, shared: Pointer, gpu: Gpu) -> None:
    """One block looks for the first element that fails."""
    check, elements = nest.stage.root, Elements(nest, block, vectors=False)
    earliest = Variable(elements.count)
    for number in loop(threads.thread(), elements.count, threads.COUNT):
        holds = elements.point(number).element(check.operands[0], elements.index)
        earliest.set(select(holds, earliest.get(), least(earliest.get(), number)))
    failed = _across_team(earliest.get(), least, threads.COUNT, shared, gpu)
    with when((failed < elements.count) & threads.thread().equals(0)):
        given.report(check, elements.point(failed), elements.index)


def _across_team(
    x: Value, combine: Callable[[Value, Value], Value], size: int, shared: Pointer, gpu: Gpu
) -> Value:
    """Combine the values of `size` neighbouring threads: by shuffles, then in shared memory."""
    for bit in range(min(size, gpu.warp).bit_length() - 1):
        x = combine(x, threads.exchange(x, 1 << bit, gpu.warp))
    if size <= gpu.warp:
        return x
    thread, per_warp, warps = threads.thread(), shared.of(x.dtype), size // gpu.warp
    with when((thread % gpu.warp).equals(0)):
        (per_warp + thread / gpu.warp).store(x)
    threads.barrier()
    first = per_warp + thread / size * warps
    total = first.load()
    for warp in range(1, warps):
        total = combine(total, (first + warp).load())
    threads.barrier()
    return total
