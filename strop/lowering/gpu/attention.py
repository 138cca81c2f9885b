"""Emit attention in one pass over the keys, with an online softmax.

A block keeps its queries' greatest scores so far, and their weights and weighted values relative to
those. A tile of keys with a greater score scales all that down.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from operator import add

from strop.mhlo_builder.core.dtypes import float32
from strop.mhlo_builder.core.sizes import Dim, ceil_divide, estimate, symbol
from strop.mhlo_builder.core.tensor import Tensor

from ..codegen.code import Value, Variable, alike, constant, from_lanes, intrinsic, least, select
from ..codegen.task import TaskBlock
from ..ir.graph import SoftmaxFault
from . import threads
from .attention_tiles import AttentionTiles
from .epilogue import emit_epilogue
from .multipliers import Multiplier, multiplier_for
from .multipliers.nvidia import TensorCores
from .operands import Operand
from .shared_tiles import SharedTile, slabs
from .stages import Stream, fetch_now, pipelined

Rows = Sequence[Sequence[Value]]
_EXP2 = {"cuda": "nvvm.ex2.approx.ftz", "rocm": "amdgcn.exp2", "opencl": "exp2"}


def emit_attention(block: TaskBlock, tiles: AttentionTiles) -> None:
    nest, (keys,), zero = block.nest, block.nest.depth, constant(0)
    queries, streams = _operands(block, tiles)
    held = queries.tile_at(block.scratch)
    weights = SharedTile((block.scratch + queries.nbytes).of(held.start.dtype), held.lines)
    stages = block.scratch + (queries.nbytes + tiles.weight_bytes)
    fetch_now(queries, held, block.rows[0], tiles.scores.gpu)

    averages, count = multiplier_for(tiles.values), tiles.scores.columns
    softmax = _OnlineSoftmax(averages, nest.leader.attributes["fault"])
    steps = block.emitter.number(ceil_divide(keys, count))
    for step, (key_tile, value_tile) in pipelined(streams, steps, stages, tiles.scores):
        products = multiplier_for(tiles.scores)
        products.accumulate(held, key_tile, estimate(queries.shape[1]))
        rows = softmax.weights(_scores(block, products, step * count))
        if tiles.weight_bytes == 0:
            assert isinstance(averages, TensorCores)
            averages.accumulate_sums(rows, value_tile)
        else:
            _store(rows, products, weights)
            threads.barrier()
            averages.accumulate(weights, value_tile, count)
    emit_epilogue(block, averages, softmax.finished(), zero)


def _operands(block: TaskBlock, tiles: AttentionTiles) -> tuple[Operand, list[Stream]]:
    """Return the queries, and the keys and values that pass by them."""
    nest, count, zero = block.nest, tiles.scores.columns, constant(0)
    (query, key), value = nest.scores.operands, nest.leader.operands[1]
    position = symbol("key", limit=key.shape[-2])

    def operand(x: Tensor, line: Dim, lines: int) -> Operand:
        """`line` counts along the second to last axis."""
        feature = symbol("feature", limit=x.shape[-1])
        access, conditions = nest.found(x, (*block.row_index[:-2], line, feature))
        depth, shape = slabs(estimate(x.shape[-1]), x.dtype.itemsize), (x.shape[-2], x.shape[-1])
        emitter = block.at_row(block.rows[0])
        return Operand(emitter, access, conditions, line, feature, shape, lines, depth)

    values = Stream(v := operand(value, position, count), (zero, zero), (count, 0))
    if tiles.weight_bytes:  # then the second product is like any other, with the keys as its depth
        v = replace(v, line=v.depth, depth=v.line, shape=v.shape[::-1], lines=tiles.values.columns)
        values = Stream(
            replace(v, slabs=slabs(count, value.dtype.itemsize)), (zero, zero), (0, count)
        )
    queries = operand(query, block.row, tiles.scores.rows)
    return queries, [Stream(operand(key, position, count), (zero, zero), (count, 0)), values]


def _scores(block: TaskBlock, products: Multiplier, first: Value) -> Rows:
    """Scale and mask the products with a tile of keys, as the graph says."""
    nest, (keys,) = block.nest, block.nest.depth
    key, end = symbol("key", limit=keys), block.emitter.number(keys)
    index, is_cut = nest.operand_index(block.row_index, (key,)), keys % products.tile.columns != 0

    def score(row: Value, column: Value, product: Value) -> Value:
        emitter = block.at_row(least(block.rows[0] + row, block.rows[1] - 1))
        emitter = emitter.at(key, least(first + column, end - 1) if is_cut else first + column)
        value = replace(emitter, given={nest.scores: product}).element(nest.operand, index)
        value.forbid_fusing()  # the greatest must be exactly 0 below the top
        return select(column < end - first, value, -math.inf) if is_cut else value

    return [
        [score(row, column, x) for column, x in zip(products.columns, totals, strict=True)]
        for row, totals in zip(products.rows, products.totals(), strict=True)
    ]


def _store(rows: Rows, products: Multiplier, tile: SharedTile) -> None:
    run = min(products.run, tile.lanes)
    for line, row in zip(products.rows, rows, strict=True):
        for j in range(0, len(row), run):
            tile.element(line, products.columns[j], run).store(from_lanes(row[j : j + run]))


class _OnlineSoftmax:
    """A NaN never becomes a row's top, but spreads to its result through its own weight."""

    def __init__(self, averages: Multiplier, fault: SoftmaxFault) -> None:
        self._averages, self._gpu, self._fault = averages, averages.tile.gpu, fault
        self._tops = [Variable(constant(-math.inf, float32)) for _ in averages.rows]
        self._shares = [Variable(constant(0, float32)) for _ in averages.rows]  # of the totals

    def weights(self, scores: Rows) -> Rows:
        found, states = [], zip(self._tops, self._shares, self._averages.sums, strict=True)
        for row, (top, share, sums) in zip(scores, states, strict=True):
            old = top.get()
            top.set(new := self._across_row(reduce(_larger, row, old), _larger))
            new = select(new.equals(-math.inf), 0, new)
            factor, weights = self._exp(old - new), self._exp(from_lanes(row) - new)
            share.set(share.get() * factor + _sum_of_lanes(weights))
            if self._fault == SoftmaxFault.ZEROS:  # only the total notes a NaN
                factor, weights = (_larger(x, alike(0, x)[0]) for x in (factor, weights))
            scaled = from_lanes([each.get() for each in sums]) * factor
            for n, each in enumerate(sums):
                each.set(scaled.lane(n))
            found.append([*map(weights.lane, range(weights.lanes))])
        return found

    def finished(self) -> Rows:
        """Return the averages."""
        totals = [self._across_row(share.get(), add) for share in self._shares]
        factors = [1.0 / total for total in totals]
        if self._fault != SoftmaxFault.NAN:
            instead = (x if self._fault == SoftmaxFault.ZEROS_IF_MASKED else 0 for x in totals)
            factors = [*map(select, (total > 0 for total in totals), factors, instead)]
        rows = zip(self._averages.totals(), factors, strict=True)
        return [[x * factor for x in row] for row, factor in rows]

    def _across_row(self, x: Value, combine: Callable[[Value, Value], Value]) -> Value:
        for distance in self._averages.partners:
            x = combine(x, threads.exchange(x, distance, self._gpu.warp))
        return x

    def _exp(self, x: Value) -> Value:
        name, powers = _EXP2[self._gpu.kind], map((x * math.log2(math.e)).lane, range(x.lanes))
        return from_lanes([Value(intrinsic(name, y.raw.type, y.raw), float32) for y in powers])


def _sum_of_lanes(x: Value) -> Value:
    """It adds vectors, as some GPUs add two numbers in one instruction."""
    while (half := x.lanes // 2) > 0:
        x = x.part(0, half) + x.part(half, half)
    return x


def _larger(a: Value, b: Value) -> Value:
    return Value(intrinsic("maxnum", a.raw.type, a.raw, b.raw), float32, a.lanes)
