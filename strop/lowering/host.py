"""Emit the host program: the functions that plan a call and that launch its kernels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from strop.mhlo_builder.builder import Function, current
from strop.mhlo_builder.dtypes import bool_, int64, uint8
from strop.mhlo_builder.tensor import Tensor
from strop.runtime.program import PLAN_FUNCTION, RUN_FUNCTION, Argument, Frame, Plan, Table

from . import code
from .arguments import ADDRESS
from .code import constant, greatest, select
from .cpu.schedule import spare_work
from .grid import Grid
from .memory import MemoryPlan
from .point import Point
from .pointer import Pointer


@dataclass(frozen=True)
class Launch:
    function: str
    grid: Grid
    buffers: Sequence[Tensor]
    check: int  # its number, or 0 if it is no check


@dataclass(frozen=True)
class Host:
    function: Function
    symbols: Sequence[str]
    launches: Sequence[Launch]
    arena: MemoryPlan
    constants: Sequence[Tensor]
    on_gpu: bool

    def emit(self) -> None:
        with code.function(PLAN_FUNCTION, [ADDRESS, ADDRESS], exported=True) as (sizes, plan):
            self._plan(self._sized(Pointer(sizes, int64)), Pointer(plan, int64))
        with code.function(RUN_FUNCTION, [ADDRESS], exported=True) as (address,):
            frame = Pointer(address, int64)
            self._run(self._sized(frame + Frame.SIZES), frame)

    def _sized(self, sizes: Pointer) -> Point:
        return Point({name: (sizes + number).load() for number, name in enumerate(self.symbols)})

    def _plan(self, point: Point, plan: Pointer) -> None:
        valid = constant(True, bool_)
        for assumption in current().facts.assumptions:  # the schedules may have added some
            size = point.number(assumption.size)
            valid &= size.equals(0) if assumption.exact else size >= 0
        (plan + Plan.VALID).store(valid.to(int64))
        (plan + Plan.ARENA_BYTES).store(sum(map(point.number, self.arena.slots), constant(0)))
        needs = dict.fromkeys(launch.grid.task_bytes for launch in self.launches if not self.on_gpu)
        (plan + Plan.THREAD_BYTES).store(reduce(greatest, map(point.number, needs), constant(0)))
        output_sizes = (size for result in self.function.results for size in result.shape)
        for position, length in enumerate(output_sizes, Plan.OUTPUT_SIZES):
            (plan + position).store(point.number(length))

    def _run(self, point: Point, frame: Pointer) -> None:
        starts = [(frame + Frame.ARENA).load_address(uint8)]
        for size in self.arena.slots:
            starts.append(starts[-1] + point.number(size))
        given = [*self.function.parameters, *self.function.results]
        words = {x: (frame, n) for n, x in enumerate(given, Frame.SIZES + len(self.symbols))}
        constants = (frame + Frame.CONSTANTS).load_address()
        words |= {x: (constants, n) for n, x in enumerate(self.constants)}

        def address_of(x: Tensor) -> Pointer:
            if x in self.arena.slot_of:
                return starts[self.arena.slot_of[x]]
            return (words[x][0] + words[x][1]).load_address()

        first_buffer = Argument.SIZES + len(self.symbols)
        most = max((len(launch.buffers) for launch in self.launches), default=0)
        arguments = Pointer(code.stack_words(first_buffer + most), int64)
        failure = (frame + Frame.FAILURE).load_address()
        (arguments + Argument.CHECK).store(constant(0))
        (arguments + Argument.FAILURE).store_address(failure)
        (arguments + Argument.TASK_MEMORY).store_address(starts[-1])
        for position, name in enumerate(self.symbols, Argument.SIZES):
            (arguments + position).store(point.values[name])
        table, threads = (frame + Frame.TABLE).load_address(), (frame + Frame.THREADS).load()
        start = (table + (Table.LAUNCH if self.on_gpu else Table.PARALLEL_FOR)).load_address().raw

        going = constant(True, bool_)
        for number, launch in enumerate(self.launches):
            (arguments + Argument.LAUNCH).store(constant(number))
            if launch.check:
                (arguments + Argument.CHECK).store(constant(launch.check))
            for position, x in enumerate(launch.buffers, first_buffer):
                (arguments + position).store_address(address_of(x))
            tasks = select(going, point.number(launch.grid.tasks), 0)
            if self.on_gpu:  # it goes on after a failure, with safe indices, and never waits
                code.call(start, arguments.raw, tasks.raw, point.number(launch.grid.task_bytes).raw)
                continue
            workers = select(point.number(spare_work(launch.grid)) >= 0, threads, 1)
            code.call(
                start, code.address_of(launch.function), arguments.raw, tasks.raw, workers.raw
            )
            if launch.check:
                going = failure.load().equals(0)
