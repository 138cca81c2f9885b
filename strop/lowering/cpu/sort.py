"""Sort a line on one thread."""

from strop.mhlo_builder.core.dtypes import int64

from ..codegen.code import Variable, least, loop, select
from ..codegen.serial import SerialLine, merge_passes, sorted_line


def emit_sort(line: SerialLine) -> None:
    for i in loop(0, line.length):
        (sorted_line(line) + i).store(i)
    for step in merge_passes(line):
        for start in loop(0, step.length, step.width * 2):
            middle, end = step.ends(start)
            left, right = Variable(start), Variable(middle)
            for i in loop(start, end):
                a, b = left.get(), right.get()
                is_less = step.key(least(b, end - 1)) < step.key(least(a, end - 1))
                takes_right = (b < end) & ((a >= middle) | is_less)
                (step.destination + i).store((step.source + select(takes_right, b, a)).load())
                left.set(a + (~takes_right).to(int64))
                right.set(b + takes_right.to(int64))
