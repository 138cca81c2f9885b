"""A merge sort, for which a whole block of threads works on one line."""

from collections.abc import Iterator
from dataclasses import dataclass

from ..codegen.code import Value, Variable, constant, least, loop, select, while_
from ..codegen.pointer import Pointer
from ..codegen.serial import SerialLine, line_of_keys, sorted_line
from . import threads


@dataclass(frozen=True)
class MergePass:
    """One pass of a merge sort. It joins neighbouring sorted runs of positions in pairs."""

    keys: Pointer
    source: Pointer
    destination: Pointer
    width: Value  # of a run
    length: Value

    def key(self, place: Value) -> Value:
        return (self.keys + (self.source + place).load()).load()

    def ends(self, start: Value) -> tuple[Value, Value]:
        """Return where the two runs from `start` end."""
        return least(start + self.width, self.length), least(start + self.width * 2, self.length)


def emit_sort(line: SerialLine) -> None:
    """In each pass, every element finds its place by a binary search of the other run."""
    for i in loop(threads.thread(), line.length, threads.COUNT):
        (sorted_line(line) + i).store(i)
    for step in _merge_passes(line):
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


def _merge_passes(line: SerialLine) -> Iterator[MergePass]:
    """Loop over the passes. Their number is even, so that the last ends where the first starts."""
    keys = line_of_keys(line)
    first, length, width = sorted_line(line), line.length, Variable(constant(1))
    with while_(lambda: width.get() < length):
        for half in loop(0, 2):
            source, destination = first + half * length, first + (1 - half) * length
            yield MergePass(keys, source, destination, width.get(), length)
            width.set(width.get() * 2)
