"""Emit one kernel: the function that the thread pool calls for each task."""

from collections.abc import Sequence
from dataclasses import replace
from enum import IntEnum

from strop.mhlo_builder.dtypes import int64, uint8
from strop.mhlo_builder.sizes import Dim, symbol
from strop.runtime.program import Frame

from ..code import Value, function, least, when
from ..indices import unflatten
from ..layout import Layout
from ..point import Point
from ..pointer import Pointer
from ..stitching import Kernel
from .contraction import emit_contraction
from .loops import Block, elements
from .reduction import emit_reduction
from .schedule import Nest, Schedule


class Argument(IntEnum):
    """The words that the host program passes to a kernel."""

    LAUNCH = 0
    CHECK = 1  # the number to report a failure by
    FRAME = 2
    THREAD_MEMORY = 3
    BUFFERS = 4


def sized(sizes: Pointer, names: Sequence[str]) -> Point:
    """Return a point that knows the call's sizes."""
    return Point({name: (sizes + number).load() for number, name in enumerate(names)})


def emit_kernel(
    name: str,
    kernel: Kernel,
    schedule: Schedule,
    layout: Layout,
    symbols: Sequence[str],
    lanes: int,
) -> None:
    with function(name, ["!llvm.ptr", "i64", "i64"]) as (address, task, worker):
        arguments = Pointer(address, int64)
        frame = (arguments + Argument.FRAME).load_address()
        block = _block(schedule, sized(frame + Frame.SIZES, symbols), Value(task, int64), lanes)
        point = block.point
        memory = (arguments + Argument.THREAD_MEMORY).load_address(uint8)
        memory += Value(worker, int64) * point.number(schedule.thread_bytes)
        buffers = {
            x: (arguments + number).load_address(x.dtype)
            for number, x in enumerate(kernel.buffers, Argument.BUFFERS)
        }
        # A local buffer is addressed as if it were whole, but only this block's rows exist.
        rows_before = point.number(block.group_start) + block.rows[0]
        for x, offset in schedule.local.items():
            skipped = rows_before * point.number(x.size // (schedule.groups * schedule.rows))
            buffers[x] = (memory + point.number(offset)).of(x.dtype) + -skipped

        for nest in schedule.nests:
            stage = nest.stage
            visible = {x: buffers[x] for x in (*stage.inputs, stage.output) if x in buffers}
            part = replace(block, point=Point(point.values, layout, visible))
            match stage.kind:
                case "contract":
                    emit_contraction(nest, part, schedule.rows, memory)
                case "reduce":
                    emit_reduction(nest, part)
                case "check":
                    _emit_check(nest, part, (arguments + Argument.CHECK).load(), frame)
                case _:
                    for inside, index in elements(nest, part):
                        inside.produce(stage, index)


def _block(schedule: Schedule, point: Point, task: Value, lanes: int) -> Block:
    """Return the part of the kernel that has this task's number."""
    number = symbol("task", limit=schedule.tasks)
    counts = [schedule.groups, schedule.row_blocks, schedule.column_blocks]
    which_group, which_rows, which_columns = unflatten(number, counts)
    point = point.at(number, task)

    def span(which: Dim, length: Dim, extent: Dim) -> tuple[Value, Value]:
        start = point.number(which * length)
        return start, least(start + point.number(length), point.number(extent))

    rows = span(which_rows, schedule.row_block, schedule.rows)
    columns = (
        None
        if schedule.column_block is None
        else span(which_columns, schedule.column_block, schedule.columns)
    )
    group = symbol("group", limit=schedule.groups)
    point = point.at(group, point.number(which_group))
    return Block(
        point, group * schedule.rows, symbol("row", limit=schedule.rows), rows, columns, lanes
    )


def _emit_check(nest: Nest, block: Block, number: Value, frame: Pointer) -> None:
    condition, *quoted = nest.stage.root.operands
    failed = frame + Frame.FAILED_CHECK
    for point, index in elements(nest, block):
        with when(~point.element(condition, index)), when(failed.load().equals(0)):
            failed.store(number)
            for position, value in enumerate(quoted, Frame.QUOTED_VALUES):
                (frame + position).store(point.element(value, index))
