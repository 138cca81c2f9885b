"""Emit a stage that multiplies: register tiles over packed panels, then the epilogue.

The tiles leave a block of sums in the thread's own memory. The epilogue reads them from the cache
in one plain loop, so its code exists once and not once per register. Only a light epilogue after
a short depth runs on the registers, where its stores then overlap with the next tile.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from strop.mhlo_builder.core.dtypes import bool_, uint8
from strop.mhlo_builder.core.sizes import Dim, max_size, product, symbols

from ..codegen.code import Value, Variable, constant, least, loop, select, when
from ..codegen.elemental_emitter import Point
from ..codegen.grid import Block, Nest
from ..codegen.pointer import Pointer
from ..ir.index_maps import flatten
from .loops import vectors
from .multipliers import MultiplyAdd, multiplier
from .tiles import Blocks
from .walk import Walk


def emit_contraction(
    nest: Nest, block: Block, blocks: Blocks, rows: Dim, scratch: Pointer, features: Collection[str]
) -> None:
    """`rows` is the number of rows in a group."""
    if blocks.for_one_row is None:
        _emit(nest, block, blocks, rows, scratch, features)
        return
    is_one = block.point.number(rows).equals(1)
    with when(is_one):
        _emit(nest, block, blocks.for_one_row, 1, scratch, features)
    with when(~is_one):
        _emit(nest, block, blocks, rows, scratch, features)


def _emit(
    nest: Nest, block: Block, blocks: Blocks, rows: Dim, scratch: Pointer, features: Collection[str]
) -> None:
    stage, point, tile = nest.stage, block.point, blocks.tile
    width, count = blocks.columns, stage.space[-1]
    first, end = block.columns or (constant(0), point.number(count))
    multiply_add = multiplier(stage.leader.attributes["word"], tile.lanes, features)
    work = _Product(nest, block, blocks, rows, scratch.of(stage.leader.dtype), multiply_add)
    wide = tile.lanes if work.is_direct or width % (2 * tile.lanes) else 2 * tile.lanes
    for start in loop(first, end, width):
        stop = least(start + width, end)
        work.accumulate(start, stop)
        if work.is_direct and count % tile.width == 0:
            continue
        unfinished = (stop / tile.width * tile.width if work.is_direct else start), stop
        for row in loop(*block.rows):
            line = work.sums + ((row - block.rows[0]) * width - start)
            at_row = point.at(block.row, row)
            for inside in vectors(at_row, work.walk.column, count, unfinished, tile.lanes, wide):
                work.finish(inside, (line + inside.number(work.walk.column)).load(inside.lanes))


@dataclass(frozen=True)
class _DepthBlock:
    """The part that a tile's panels have in one block of the depth."""

    column: Value  # its first
    panels: Sequence[Pointer]
    span: tuple[Value, Value]  # of the outermost depth loop
    sums: Sequence[Pointer]  # for each panel
    upcoming: Pointer  # the panel data of the next pass


class _Product:
    def __init__(
        self,
        nest: Nest,
        block: Block,
        blocks: Blocks,
        rows: Dim,
        sums: Pointer,
        multiply_add: MultiplyAdd,
    ) -> None:
        self.block, self.rows, self.sums, self.blocks = block, rows, sums, blocks
        self.multiply_add = multiply_add
        self.stage = nest.stage
        self.walk = walk = Walk.of(nest, block, blocks)
        self.source = block.point.buffers[walk.buffer]
        self.is_direct = blocks.is_light and walk.is_one_pass and self._stores_vectors()

    def _stores_vectors(self) -> bool:
        point = self.block.point.at(self.block.row, constant(0))
        point = point.at(self.walk.column, constant(0), self.blocks.tile.lanes)
        return point.step(point.layout.offset(self.stage.destination(self.walk.index))) == 1

    def finish(self, point: Point, total: Value) -> None:
        """Apply the epilogue, and store the result."""
        point.finish(self.stage, self.walk.index, total)

    def accumulate(self, start: Value, stop: Value) -> None:
        """Fill the sums for the block's rows and these columns."""
        block, width, abreast = self.block, self.blocks.tile.width, self.blocks.abreast
        point = block.point.at(block.row, block.rows[0])
        panels = point.buffers[self.stage.panels] + point.number(self.walk.group_offset)
        depth, extent, step = map(
            point.number, (product(self.walk.extents), self.walk.extents[0], self.walk.step)
        )
        per_step = point.number(product(self.walk.extents[1:]) * width)
        for first in loop(0, point.number(max_size(self.walk.extents[0], 1)), step):
            end = least(first + step, extent)
            after = select(end < extent, start * depth + end * per_step, stop * depth)
            for column in loop(start, stop, width * abreast):
                # Past the last panel, a tile does that one again.
                final = column + (stop - 1 - column) / width * width
                columns = [column, *(least(column + n * width, final) for n in range(1, abreast))]
                following = select(
                    column + width < stop, (column + width) * depth + first * per_step, after
                )
                part = _DepthBlock(
                    column,
                    [panels + each * depth for each in columns],
                    (first, end),
                    [self.sums + (each - start) for each in columns],
                    panels + following,
                )
                for row, count in self._row_tiles():
                    self._tile(part, row, count)

    def _row_tiles(self) -> Iterator[tuple[Value, int]]:
        """Loop over the tiles' first rows, with the number of rows in each."""
        (first, end), full = self.block.rows, self.blocks.tile.rows
        if isinstance(self.rows, int):
            shorter = [self.rows % full] if self.rows % full else []
        else:  # a tile that is too tall computes its last row again
            shorter = [count for count in (2 * full // 3, full // 3) if count]
        longest = max(shorter, default=0)
        if not isinstance(self.rows, int) or self.rows >= full:
            for row in loop(first, end - longest, full):
                yield row, full
        left = (end - first) % full
        for count, fewer in zip(shorter, [*shorter[1:], 0], strict=False):
            with when((left <= count) & (left > fewer)):
                yield end - left, count

    def _tile(self, part: _DepthBlock, first_row: Value, count: int) -> None:
        block, tile = self.block, self.blocks.tile
        numbers = [first_row + i for i in range(count)]
        if not isinstance(self.rows, int):
            numbers = [least(row, block.rows[1] - 1) for row in numbers]
        corners = [sums + (first_row - block.rows[0]) * self.blocks.columns for sums in part.sums]
        homes = [
            corner + (i * self.blocks.columns + j * tile.lanes)
            for i in range(count)
            for corner in corners
            for j in range(tile.vectors)
        ]
        totals = [Variable(constant(0, self.sums.dtype).spread(tile.lanes)) for _ in homes]
        if not self.walk.is_one_pass:
            with when(part.span[0] > 0):
                for total, home in zip(totals, homes, strict=True):
                    total.set(home.load(tile.lanes))
        self._multiply(part, numbers, totals)
        self._leave(part, numbers, totals, homes)

    def _multiply(
        self, part: _DepthBlock, numbers: Sequence[Value], totals: Sequence[Variable]
    ) -> None:
        """Add this block of the depth to the sums of these rows."""
        block, tile = self.block, self.blocks.tile
        starts = [
            self.source + block.point.at(block.row, row).number(self.walk.row_offset)
            for row in numbers
        ]
        ahead, pace = self._prefetching(part, numbers[0])
        for point in self._depth(block.point, part.span, 0):
            offset = point.number(flatten(self.walk.variables, self.walk.extents) * tile.width)
            row_of_panel = [
                (panel + offset + j * tile.lanes).load(tile.lanes)
                for panel in part.panels
                for j in range(tile.vectors)
            ]
            if self.blocks.streams and self.blocks.abreast == 1:
                (part.upcoming.of(uint8) + ahead.get()).prefetch()
                ahead.set(ahead.get() + pace)
            for i, (start, row) in enumerate(zip(starts, numbers, strict=True)):
                at_row = (
                    point.at(block.row, row)
                    if str(block.row) in symbols(self.walk.moving)
                    else point
                )
                x = (start + at_row.number(self.walk.moving)).load().spread(tile.lanes)
                for total, weight in zip(
                    totals[i * len(row_of_panel) :], row_of_panel, strict=False
                ):
                    total.set(self.multiply_add(x, weight, total.get()))

    def _leave(
        self,
        part: _DepthBlock,
        numbers: Sequence[Value],
        totals: Sequence[Variable],
        homes: Sequence[Pointer],
    ) -> None:
        """Finish the sums where they are, or else store them."""
        block, tile, is_whole = self.block, self.blocks.tile, constant(False, bool_)
        if self.is_direct:
            columns = self.stage.space[-1]
            is_whole = (
                ~is_whole
                if columns % tile.width == 0
                else part.column + tile.width <= block.point.number(columns)
            )
            with when(is_whole):
                for n, total in enumerate(totals):
                    at_row = block.point.at(block.row, numbers[n // tile.vectors])
                    column = part.column + n % tile.vectors * tile.lanes
                    self.finish(at_row.at(self.walk.column, column, tile.lanes), total.get())
        with when(~is_whole):
            for total, home in zip(totals, homes, strict=True):
                home.store(total.get())

    def _prefetching(self, part: _DepthBlock, first_row: Value) -> tuple[Variable, Value]:
        """Return this tile's share in fetching the next pass: a start and a step, in bytes."""
        (first, end), tile = self.block.rows, self.blocks.tile
        tiles = (end - first + (tile.rows - 1)) / tile.rows
        pace = (tiles + (tile.width * self.stage.panels.dtype.itemsize - 1)) / tiles
        steps = (part.span[1] - part.span[0]) * self.block.point.number(
            product(self.walk.extents[1:])
        )
        return Variable((first_row - first) / tile.rows * steps * pace), pace

    def _depth(self, point: Point, span: tuple[Value, Value], level: int) -> Iterator[Point]:
        for k in loop(*span):
            inside = point.at(self.walk.variables[level], k)
            if level + 1 == len(self.walk.variables):
                yield inside
            else:
                yield from self._depth(
                    inside, (constant(0), point.number(self.walk.extents[level + 1])), level + 1
                )
