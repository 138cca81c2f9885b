"""The work on one line of a scan, a scatter or a sort, for every target."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from operator import and_

from strop.mhlo_builder.core.opcodes import Op
from strop.mhlo_builder.core.sizes import product, symbol

from ..ir import index_maps
from ..ir.index_maps import Index
from ..schedule.loop_nest import Access, Stage
from .code import Number, Value, Variable, constant, least, loop, while_
from .elemental_emitter import Point
from .elementwise import combined, identity_of
from .pointer import Pointer


@dataclass(frozen=True)
class Line:
    stage: Stage
    point: Point
    index: Index  # in the stage's space

    @property
    def length(self) -> Value:
        return self.point.number(product(self.stage.depth))

    @property
    def identity(self) -> Value:
        return identity_of(self.stage.root)

    def combine(self, a: Value, b: Value) -> Value:
        return combined(self.stage.root, a, b)

    def steps(self, start: Number, stop: Value) -> Iterator[tuple[Point, Index]]:
        """Loop over a stretch of the line, with the index into the stage's operand."""
        k = symbol("step", limit=product(self.stage.depth))
        index = self.stage.operand_index(self.index, (k,) * len(self.stage.depth))
        for number in loop(start, stop):
            yield self.point.at(k, number), index

    def emit(self) -> None:
        """Do a whole line of a scan or a scatter."""
        if self.stage.kind == Op.SCAN:
            self.scan(self.identity, 0, self.length)
        else:
            self._scatter()

    def scan(self, before: Value, start: Number, stop: Value, *, stores: bool = True) -> Value:
        """Go on from the total `before` through a stretch, and return the total after it."""
        total = Variable(before.spread(self.point.lanes))
        for point, index in self.steps(start, stop):
            total.set(self.combine(total.get(), point.element(self.stage.operand, index)))
            if stores:
                point.store(Access(self.stage.root, index), total.get())
        return total.get()

    def _scatter(self) -> None:
        root = self.stage.root
        symbols = index_maps.data_positions(root)
        ends = [self.point.number(root.shape[axis]) for axis in root.attributes["axes"]]
        for point, index in self.steps(0, self.length):
            positions = [
                point.element(root.operands[1], at) for at in index_maps.point_indices(root, index)
            ]
            fits = ((p >= 0) & (p < end) for p, end in zip(positions, ends, strict=True))
            with point.where(reduce(and_, fits)) as inside:
                new = inside.element(self.stage.operand, index)
                for name, position in zip(symbols, positions, strict=True):
                    inside = inside.at(name, position)
                place = Access(root, index_maps.scattered_index(root, index, symbols))
                inside.store(
                    place,
                    self.combine(inside.load(place), new) if root.attributes["combine"] else new,
                )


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


def sorted_line(line: Line) -> Pointer:
    """Return where a sort keeps the line's positions. A second line's room follows."""
    return line.point.address(Access(line.stage.root, (*line.index, 0, 0)))


def merge_passes(line: Line) -> Iterator[MergePass]:
    """Loop over the passes. Their number is even, so that the last ends where the first starts."""
    keys = line.point.address(Access(line.stage.operand, (*line.index, 0)))
    first, length, width = sorted_line(line), line.length, Variable(constant(1))
    with while_(lambda: width.get() < length):
        for half in loop(0, 2):
            yield MergePass(
                keys, first + half * length, first + (1 - half) * length, width.get(), length
            )
            width.set(width.get() * 2)
