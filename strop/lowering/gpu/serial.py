"""Emit scans, scatters and sorts: a thread per line, or the whole block on one line at a time."""

from strop.mhlo_builder.core.opcodes import Op

from ..codegen.code import Value, Variable, least, loop, select, while_
from ..codegen.pointer import Pointer
from ..codegen.serial import MergePass, SerialLine, merge_passes, sorted_line
from ..codegen.task import TaskBlock
from . import threads
from .loops import Elements


def emit_serial(block: TaskBlock) -> None:
    elements = Elements(block, vectors=False)
    if not block.loops.along_depth:
        for emitter in elements.own():
            SerialLine(block.nest, emitter, elements.index).emit()
        return
    for number in loop(0, elements.count):
        line = SerialLine(block.nest, elements.at(number), elements.index)
        if block.nest.kind == Op.SORT:
            _sort(line)
        else:
            _scan(line, block.scratch.of(block.nest.root.dtype))


def _scan(line: SerialLine, totals: Pointer) -> None:
    """Each thread totals a stretch, and then scans it from the totals of those before."""
    thread, share = threads.thread(), (line.length + (threads.COUNT - 1)) / threads.COUNT
    stretch = thread * share, least((thread + 1) * share, line.length)
    (totals + thread).store(line.scan(line.identity, *stretch, stores=False))
    threads.barrier()
    before = Variable(line.identity)
    for other in loop(0, thread):
        before.set(line.combine(before.get(), (totals + other).load()))
    line.scan(before.get(), *stretch)
    threads.barrier()


def _sort(line: SerialLine) -> None:
    """In each pass, every element finds its place by a binary search of the other run."""
    for i in loop(threads.thread(), line.length, threads.COUNT):
        (sorted_line(line) + i).store(i)
    for step in merge_passes(line):
        threads.barrier()
        for i in loop(threads.thread(), step.length, threads.COUNT):
            (step.destination + _merged_place(step, i)).store((step.source + i).load())


def _merged_place(step: MergePass, i: Value) -> Value:
    start = i & -(step.width * 2)
    (middle, end), key = step.ends(start), step.key(i)
    is_left = i < middle
    low, high = Variable(select(is_left, middle, start)), Variable(select(is_left, end, middle))
    with while_(lambda: low.get() < high.get()):
        probe = (low.get() + high.get()) >> 1
        other = step.key(probe)
        is_before = select(is_left, other < key, other <= key)
        low.set(select(is_before, probe + 1, low.get()))
        high.set(select(is_before, high.get(), probe))
    return i + low.get() - middle
