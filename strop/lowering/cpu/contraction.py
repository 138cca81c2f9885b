"""Emit a contraction: register tiles over packed panels, then the epilogue.

The tiles leave a block of sums in the thread's own memory. The epilogue reads them from the cache
in one plain loop, so its code exists once and not once per register. Only a light epilogue after
a short depth runs on the registers, where its stores then overlap with the next tile.

A tile's code is long. Where a call costs next to nothing, products share one function for it.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from strop.mhlo_builder.core.dtypes import bool_, int32, uint8
from strop.mhlo_builder.core.sizes import Dim, estimate, max_size, product, symbols

from ..codegen.code import Number, Value, Variable, constant, least, loop, select, when
from ..codegen.elemental_emitter import ElementalEmitter
from ..codegen.pointer import Pointer
from ..codegen.shared import call_shared
from ..codegen.task import TaskBlock
from ..ir.index_maps import flatten
from .block_product import BlockProduct, dequantize
from .contraction_indices import ContractionIndices
from .loops import vectors
from .multipliers import add_products, multiplier
from .tiles import DEQUANTIZED_ROWS, CacheBlocks

_CALL = 32  # multiply-adds of vectors that take as long as a call and its sums' way through memory
_AHEAD = 1536  # bytes. Panels of few bits are too short for the hardware to prefetch


def emit_contraction(
    block: TaskBlock, blocks: CacheBlocks, features: Collection[str], is_minor: bool
) -> None:
    def emit(blocks: CacheBlocks, rows: Dim) -> None:
        _Product(block, blocks, rows, features, is_minor).emit()

    rows = block.grid.rows
    if (other := blocks.for_one_row or blocks.for_few_rows) is None:
        emit(blocks, rows)
        return
    count = block.emitter.number(rows)
    is_few = count.equals(1) if blocks.for_one_row else count < DEQUANTIZED_ROWS
    with when(is_few):
        emit(other, 1 if blocks.for_one_row else rows)
    with when(~is_few):
        emit(blocks, rows)


@dataclass(frozen=True)
class _DepthBlock:
    """The part that a tile's panels have in one block of the depth."""

    column: Value  # its first
    panels: Sequence[Pointer]
    span: tuple[Value, Value]  # of the outermost depth loop
    sums: Sequence[Pointer]  # for each panel
    upcoming: Pointer  # the panel data of the next pass


class _TileOperands(NamedTuple):
    rows: Sequence[Pointer]  # where each starts in the first operand
    panels: Sequence[Pointer]
    sums: Sequence[Pointer]  # for each panel, the first row's
    upcoming: Pointer  # what to prefetch,
    pace: Value  # and how many bytes further at each step


class _Product:
    def __init__(
        self,
        block: TaskBlock,
        blocks: CacheBlocks,
        rows: Dim,
        features: Collection[str],
        is_minor: bool,
    ) -> None:
        """`rows` is the number of rows in a group."""
        self.block, self.blocks, self.rows, self.nest = block, blocks, rows, block.nest
        node, self.features = self.nest.leader, features
        self.is_unpacked = "blocks" in node.attributes and not blocks.dequantizes
        self.sums = block.scratch.of(node.dtype)
        self.multiply_add = multiplier(node.attributes["packed"], blocks.tile.lanes, features)
        self.indices = ContractionIndices.of(block, blocks)
        self.prefetches = blocks.streams and blocks.abreast == 1 and not blocks.dequantizes
        self.shorter = _shorter_tiles(blocks, rows)
        is_light = blocks.is_light and self.indices.is_one_pass and self._stores_vectors()
        full, likely = blocks.tile.rows, estimate(rows)
        fewest = self._rows_per_call(1 / 32 if is_minor else 1 / 128)
        # Whether the full tiles call a shared function, and the shorter one that runs once.
        self.shares = (is_minor or not is_light) and min(full, likely) >= fewest
        self.shares_last = self.shares or (likely > full and likely >= fewest)
        self.is_direct = is_light and not self.shares

    def _rows_per_call(self, overhead: float) -> float:
        """Return how many rows it takes for a call to add only this share to their time."""
        indices, blocks = self.indices, self.blocks
        if self.is_unpacked or indices.strides is None:
            return math.inf
        steps = max(estimate(indices.step * product(indices.extents[1:])), 1)
        return _CALL / overhead / (steps * blocks.tile.vectors * blocks.abreast)

    def emit(self) -> None:
        block, tile, column = self.block, self.blocks.tile, self.indices.column
        width, count = self.blocks.columns, self.nest.space[-1]
        first, end = block.columns_of(count)
        wide = tile.lanes * (
            1 if self.is_direct or self.blocks.column_unit % (2 * tile.lanes) else 2
        )
        for start in loop(first, end, width):
            stop = least(start + width, end)
            self._accumulate(start, stop)
            for row, unfinished in self._unfinished(start, stop):
                line = self.sums + ((row - block.rows[0]) * width - start)
                at_row = block.at_row(row)
                for inside in vectors(at_row, column, count, (unfinished, stop), tile.lanes, wide):
                    self._finish(inside, (line + inside.number(column)).load(inside.lanes))

    def _unfinished(self, start: Value, stop: Value) -> Iterator[tuple[Value, Value]]:
        """Loop over the rows that have sums in memory, with the first column of those."""
        (first, end), tile = self.block.rows, self.blocks.tile
        if not self.is_direct:
            yield from ((row, start) for row in loop(first, end))
            return
        is_even, edge = self.nest.space[-1] % tile.width == 0, stop / tile.width * tile.width
        if self.shorter and self.shares_last:
            left = (end - first) % tile.rows
            last = end - select(left <= max(self.shorter), left, 0)
            for row in loop(last if is_even else first, end):
                yield row, start if is_even else select(row < last, edge, start)
        elif not is_even:
            yield from ((row, edge) for row in loop(first, end))

    def _stores_vectors(self) -> bool:
        zero, lanes = constant(0), self.blocks.tile.lanes
        probe = self.block.at_row(zero).at(self.indices.column, zero, lanes)
        return probe.step(probe.layout.offset(self.nest.destination(self.indices.index))) == 1

    def _finish(self, emitter: ElementalEmitter, total: Value) -> None:
        """Apply the epilogue, and store the result."""
        emitter.finish(self.nest, self.indices.index, total)

    def _accumulate(self, start: Value, stop: Value) -> None:
        """Fill the sums for the block's rows and these columns."""
        block, width, abreast = self.block, self.blocks.tile.width, self.blocks.abreast
        emitter = block.at_row(block.rows[0])
        panels = emitter.buffers[self.nest.panel_buffer] + emitter.number(self.indices.group_offset)
        extents = self.indices.extents
        words = self.nest.panels.shape[-2]
        depth, extent, step = map(emitter.number, (words, extents[0], self.indices.step))
        per_step = emitter.number(product(extents[1:]) * width)
        for first in loop(0, emitter.number(max_size(extents[0], 1)), step):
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
                part = self._dequantized(part) if self.blocks.dequantizes else part
                for row, count in self._row_tiles():
                    self._tile(part, row, count)

    def _dequantized(self, part: _DepthBlock) -> _DepthBlock:
        """Return the same part, with its panel as floats."""
        tile, layout = self.blocks.tile, self.nest.leader.attributes["blocks"]
        floats = self.sums + self.block.emitter.number(self.blocks.sums)
        floats += -part.span[0] * tile.width  # as if the whole depth were there
        dequantize(layout, part.panels[0], floats, part.span, tile)
        return replace(part, panels=[floats])

    def _row_tiles(self) -> Iterator[tuple[Value, int]]:
        """Loop over the tiles' first rows, with the number of rows in each."""
        (first, end), full = self.block.rows, self.blocks.tile.rows
        shorter = self.shorter
        longest = max(shorter, default=0)
        if not isinstance(self.rows, int) or self.rows >= full:
            for row in loop(first, end - longest, full):
                yield row, full
        left = (end - first) % full
        for count, fewer in zip(shorter, [*shorter[1:], 0], strict=False):
            with when((left <= count) & (left > fewer)):
                yield end - left, count

    def _tile(self, part: _DepthBlock, first_row: Value, count: int) -> None:
        block, indices = self.block, self.indices
        numbers = [first_row + i for i in range(count)]
        if not isinstance(self.rows, int):
            numbers = [least(row, block.rows[1] - 1) for row in numbers]
        source = block.emitter.buffers[indices.buffer]
        operands = _TileOperands(
            [source + block.at_row(row).number(indices.row_offset) for row in numbers],
            part.panels,
            [sums + (first_row - block.rows[0]) * self.blocks.columns for sums in part.sums],
            *self._prefetching(part, first_row),
        )
        if self.is_unpacked:
            self._unpacking_tile(operands, numbers)
            return
        if self.shares if count == self.blocks.tile.rows else self.shares_last:
            self._shared_tile(operands, part.span)
            return

        def steps() -> Iterator[tuple[Value, Iterable[Value]]]:
            for emitter in self._depth(block.emitter, part.span, 0):
                step = emitter.number(flatten(indices.variables, indices.extents))
                yield step, self._column(operands, numbers, emitter)

        addresses = self._addresses(operands, self.blocks.columns)
        resumes = None if indices.is_one_pass else part.span[0] > 0
        self._leave(part, numbers, self._sum(operands, addresses, resumes, steps()), addresses)

    def _sum(
        self,
        operands: _TileOperands,
        addresses: Sequence[Pointer],
        resumes: Value | None,
        steps: Iterator[tuple[Value, Iterable[Value]]],
    ) -> list[Variable]:
        """`steps` loops over the depth, and yields the panels' row and each tile row's element."""
        lanes, totals = self.blocks.tile.lanes, self._zeros(len(addresses))
        if resumes is not None:
            with when(resumes):
                for total, address in zip(totals, addresses, strict=True):
                    total.set(address.load(lanes))
        prefetch = self._prefetcher(operands)
        for step, column in steps:
            weights = [place.load(lanes) for place in self._panel_row(operands, step)]
            prefetch()
            add_products(self.multiply_add, column, weights, totals)
        return totals

    def _shared_tile(self, operands: _TileOperands, span: tuple[Value, Value]) -> None:
        """Store the sums. Of all sizes, only the innermost stride is part of the code."""
        indices, tile, number = self.indices, self.blocks.tile, self.block.emitter.number
        assert indices.strides is not None
        *outer, innermost = indices.strides

        def emit(
            operands: _TileOperands,
            span: tuple[Value, Value],
            extents: Sequence[Value],
            strides: Sequence[Value],
            columns: Value,
        ) -> None:
            spans = [span, *((constant(0), extent) for extent in extents)]
            walk = _walk(operands.rows, spans, [*strides, number(innermost)], constant(0))
            is_packed = len(indices.moving) > 1
            steps = (
                (step, ((row.of(int32) if is_packed else row).load() for row in rows))
                for step, rows in walk
            )
            addresses = self._addresses(operands, columns)
            totals = self._sum(operands, addresses, span[0] > 0, steps)
            for total, address in zip(totals, addresses, strict=True):
                address.store(total.get())

        packed = self.nest.leader.attributes["packed"]
        key = "tile", tile.vectors, tile.lanes, packed, self.prefetches, innermost
        sizes = [*map(number, indices.extents[1:])], [*map(number, outer)]
        call_shared(key, emit, operands, span, *sizes, constant(self.blocks.columns))

    def _unpacking_tile(self, operands: _TileOperands, numbers: Sequence[Value]) -> None:
        """Its code is long. Products whose rows are contiguous share it, whatever their sizes."""
        a, indices, blocks = self.nest.leader.attributes, self.indices, self.blocks
        is_contiguous = indices.moving == [indices.variables[0]]

        def emit(operands: _TileOperands, depth: Value, columns: Value) -> None:
            def column_of_rows(step: Value) -> Iterable[Value]:
                if is_contiguous:
                    return ((start + step).load() for start in operands.rows)
                emitter = self.block.emitter.at(indices.variables[0], step)
                return self._column(operands, numbers, emitter)

            def row_of_panels(step: Value) -> list[Value]:
                places = self._panel_row(operands, step)
                for place in places if blocks.abreast > 1 else ():
                    (place.of(uint8) + _AHEAD).prefetch()
                return [place.load(blocks.tile.lanes) for place in places]

            addresses = self._addresses(operands, columns)
            reading = column_of_rows, row_of_panels, self._prefetcher(operands)
            product = BlockProduct(a["blocks"], a["packed"], self.features, *reading)
            product.add_to(totals := self._zeros(len(addresses)), depth)
            for total, address in zip(totals, addresses, strict=True):
                address.store(total.get())

        given = operands, constant(estimate(indices.extents[0])), constant(blocks.columns)
        if is_contiguous:
            call_shared((a["blocks"], a["packed"], blocks.tile, blocks.streams), emit, *given)
        else:
            emit(*given)

    def _zeros(self, count: int) -> list[Variable]:
        zero = constant(0, self.sums.dtype).spread(self.blocks.tile.lanes)
        return [Variable(zero) for _ in range(count)]

    def _addresses(self, operands: _TileOperands, columns: Number) -> list[Pointer]:
        """Return where the tile's sums go, if each row of them has so many."""
        tile = self.blocks.tile
        return [
            corner + (columns * i + j * tile.lanes)
            for i in range(len(operands.rows))
            for corner in operands.sums
            for j in range(tile.vectors)
        ]

    def _column(
        self, operands: _TileOperands, numbers: Sequence[Value], emitter: ElementalEmitter
    ) -> Iterator[Value]:
        """Yield each row's element for the emitter's step of the depth."""
        moves_with_row = str(self.block.row) in symbols(*self.indices.moving)
        for start, row in zip(operands.rows, numbers, strict=True):
            at_row = emitter.at(self.block.row, row) if moves_with_row else emitter
            yield _word(start, at_row, self.indices.moving)

    def _panel_row(self, operands: _TileOperands, step: Value) -> list[Pointer]:
        tile = self.blocks.tile
        rows = [panel + step * tile.width for panel in operands.panels]
        return [row + j * tile.lanes for row in rows for j in range(tile.vectors)]

    def _prefetcher(self, operands: _TileOperands) -> Callable[[], None]:
        """Return what to do for each row of the panels."""
        ahead = Variable(constant(0))

        def prefetch() -> None:
            if self.prefetches:
                (operands.upcoming + ahead.get()).prefetch()
                ahead.set(ahead.get() + operands.pace)

        return prefetch

    def _leave(
        self,
        part: _DepthBlock,
        numbers: Sequence[Value],
        totals: Sequence[Variable],
        addresses: Sequence[Pointer],
    ) -> None:
        """Finish the sums where they are, or else store them."""
        tile = self.blocks.tile

        def store() -> None:
            for total, address in zip(totals, addresses, strict=True):
                address.store(total.get())

        if not self.is_direct:
            store()
            return
        columns = self.nest.space[-1]
        is_even, is_whole = columns % tile.width == 0, constant(True, bool_)
        if not is_even:
            is_whole = part.column + tile.width <= self.block.emitter.number(columns)
        with when(is_whole):
            for n, total in enumerate(totals):
                at_row = self.block.at_row(numbers[n // tile.vectors])
                column = part.column + n % tile.vectors * tile.lanes
                self._finish(at_row.at(self.indices.column, column, tile.lanes), total.get())
        if not is_even:
            with when(~is_whole):
                store()

    def _prefetching(self, part: _DepthBlock, first_row: Value) -> tuple[Pointer, Value]:
        """Return this tile's share in fetching the next pass: a start and a step, in bytes."""
        if not self.prefetches:
            return part.panels[0].of(uint8), constant(0)
        (first, end), tile = self.block.rows, self.blocks.tile
        tiles = (end - first + (tile.rows - 1)) / tile.rows
        pace = (tiles + (tile.width * self.nest.panels.dtype.itemsize - 1)) / tiles
        inner_steps = product(self.indices.extents[1:])
        steps = (part.span[1] - part.span[0]) * self.block.emitter.number(inner_steps)
        return part.upcoming.of(uint8) + (first_row - first) / tile.rows * steps * pace, pace

    def _depth(
        self, emitter: ElementalEmitter, span: tuple[Value, Value], level: int
    ) -> Iterator[ElementalEmitter]:
        for k in loop(*span):
            inside = emitter.at(self.indices.variables[level], k)
            if level + 1 == len(self.indices.variables):
                yield inside
            else:
                whole = constant(0), emitter.number(self.indices.extents[level + 1])
                yield from self._depth(inside, whole, level + 1)


def _shorter_tiles(blocks: CacheBlocks, rows: Dim) -> list[int]:
    """Return the heights of the tiles for the rows that full ones leave, the tallest first."""
    full = blocks.tile.rows
    if isinstance(rows, int):
        counts = [rows % full]
    else:  # a tile that is too tall computes its last row again
        counts = [full // 2] if blocks.for_one_row else [2 * full // 3, full // 3]
    return [count for count in counts if count]


def _walk(
    rows: Sequence[Pointer],
    spans: Sequence[tuple[Value, Value]],
    strides: Sequence[Value],
    outer: Value,
) -> Iterator[tuple[Value, Sequence[Pointer]]]:
    """Nest a loop for each span. Yield the step's number, and where the rows have got to."""
    if not spans:
        yield outer, rows
        return
    for k in loop(*spans[0]):
        distance = k * strides[0]
        moved = [row + distance for row in rows]
        yield from _walk(moved, spans[1:], strides[1:], outer * spans[0][1] + k)


def _word(start: Pointer, emitter: ElementalEmitter, offsets: Sequence[Dim]) -> Value:
    """Load an element, or the bits of several as an int32."""
    if len(offsets) == 1:
        return (start + emitter.number(offsets[0])).load()
    if all(offset - offsets[0] == n for n, offset in enumerate(offsets)):
        return (start + emitter.number(offsets[0])).of(int32).load()
    bits, field = 32 // len(offsets), np.dtype(f"u{start.dtype.itemsize}")
    fields = ((start + emitter.number(offset)).of(field).load().to(int32) for offset in offsets)
    return reduce(or_, (x << n * bits for n, x in enumerate(fields)))
