"""Emit the host program: the functions that plan a call and that launch its kernels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from strop.mhlo_builder.builder import Function
from strop.mhlo_builder.dtypes import bool_, int64, uint8
from strop.mhlo_builder.sizes import Dim
from strop.mhlo_builder.tensor import Tensor
from strop.runtime.program import PLAN_FUNCTION, RUN_FUNCTION, Frame, Plan, Table

from . import code
from .code import constant, greatest, select
from .cpu.kernel import Argument, sized
from .memory import MemoryPlan
from .pointer import Pointer


@dataclass(frozen=True)
class Launch:
    function: str
    buffers: Sequence[Tensor]
    tasks: Dim
    spare_work: Dim  # negative if it is too little for more than one thread
    thread_bytes: Dim
    check: int  # its number, or 0 if it is no check


def emit_plan(
    function: Function, symbols: Sequence[str], launches: Sequence[Launch], arena: MemoryPlan
) -> None:
    with code.function(PLAN_FUNCTION, ["!llvm.ptr", "!llvm.ptr"], exported=True) as (
        sizes,
        address,
    ):
        point, plan = sized(Pointer(sizes, int64), symbols), Pointer(address, int64)
        valid = constant(True, bool_)
        for assumption in function.assumptions:
            size = point.number(assumption.size)
            valid &= size.equals(0) if assumption.exact else size >= 0
        (plan + Plan.VALID).store(valid.to(int64))
        (plan + Plan.ARENA_BYTES).store(sum(map(point.number, arena.slots), constant(0)))
        needs = map(point.number, dict.fromkeys(launch.thread_bytes for launch in launches))
        (plan + Plan.THREAD_BYTES).store(reduce(greatest, needs, constant(0)))
        output_sizes = (size for result in function.results for size in result.shape)
        for position, length in enumerate(output_sizes, Plan.OUTPUT_SIZES):
            (plan + position).store(point.number(length))


def emit_run(
    function: Function,
    symbols: Sequence[str],
    launches: Sequence[Launch],
    arena: MemoryPlan,
    constants: Sequence[Tensor],
) -> None:
    with code.function(RUN_FUNCTION, ["!llvm.ptr"], exported=True) as (address,):
        frame = Pointer(address, int64)
        point = sized(frame + Frame.SIZES, symbols)
        starts = [(frame + Frame.ARENA).load_address(uint8)]
        for size in arena.slots:
            starts.append(starts[-1] + point.number(size))
        given = [*function.parameters, *function.results]
        words = {
            x: (frame, position) for position, x in enumerate(given, Frame.SIZES + len(symbols))
        }
        table = (frame + Frame.CONSTANTS).load_address()
        words |= {x: (table, position) for position, x in enumerate(constants)}

        def address_of(x: Tensor) -> Pointer:
            if x in arena.slot_of:
                return starts[arena.slot_of[x]]
            return (words[x][0] + words[x][1]).load_address()

        most = max((len(launch.buffers) for launch in launches), default=0)
        arguments = Pointer(code.stack_words(Argument.BUFFERS + most), int64)
        (arguments + Argument.FRAME).store_address(frame)
        (arguments + Argument.THREAD_MEMORY).store_address(starts[-1])
        parallel_for = ((frame + Frame.TABLE).load_address() + Table.PARALLEL_FOR).load_address()
        threads, failed = (frame + Frame.THREADS).load(), frame + Frame.FAILED_CHECK
        failed.store(constant(0))
        going = constant(True, bool_)
        for number, launch in enumerate(launches):
            (arguments + Argument.LAUNCH).store(constant(number))
            if launch.check:
                (arguments + Argument.CHECK).store(constant(launch.check))
            for position, x in enumerate(launch.buffers, Argument.BUFFERS):
                (arguments + position).store_address(address_of(x))
            tasks = select(going, point.number(launch.tasks), 0)
            workers = select(point.number(launch.spare_work) >= 0, threads, 1)
            code.call(
                parallel_for.raw,
                code.address_of(launch.function),
                arguments.raw,
                tasks.raw,
                workers.raw,
            )
            if launch.check:
                going = failed.load().equals(0)
