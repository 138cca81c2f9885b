"""Two ways for a block to multiply the operands that it has loaded into shared memory."""

from typing import Any, Protocol

from strop.mhlo_builder.core.dtypes import DType, bfloat16, float16, float32, int16, int32
from strop.mhlo_builder.stablehlo.mlir import ir

from ..codegen import code
from ..codegen.code import Value, Variable, constant, intrinsic, operation, type_of
from ..codegen.pointer import Pointer
from ..target import GpuTarget
from . import threads
from .tiles import LANES, PADDING, BlockTile


class Multiplier(Protocol):
    def left(self, row: Value, k: Value) -> Pointer:
        """Return where an element of the first operand goes."""

    def right(self, k: Value, column: Value) -> Pointer:
        """Return where an element of the second operand goes."""

    def accumulate(self) -> None:
        """Add the product of what has been loaded to the sums."""

    def store(self, sums: Pointer) -> None:
        """Write the tile's sums, row by row."""


def vector_at(address: Pointer, lanes: int) -> Pointer:
    """Return the address, as that of a vector that is aligned to its own size."""
    return address.aligned(min(16, lanes * address.dtype.itemsize))


class Registers:
    """Each thread holds a few rows of four sums, and does plain multiply-adds."""

    def __init__(self, tile: BlockTile, shared: Pointer) -> None:
        across = tile.columns // LANES
        self.tile, self.shared, self.height = tile, shared, tile.thread_rows
        self.row = threads.thread() / across * self.height
        self.column = threads.thread() % across * LANES
        self.totals = [
            Variable(constant(0, shared.dtype).spread(LANES)) for _ in range(self.height)
        ]

    def left(self, row: Value, k: Value | int) -> Pointer:
        # The padding spreads the threads that store one row over the memory's banks.
        return self.shared + (
            row + k * (self.tile.rows + LANES) + self.tile.depth * self.tile.columns
        )

    def right(self, k: Value | int, column: Value) -> Pointer:
        return self.shared + (column + k * self.tile.columns)

    def accumulate(self) -> None:
        lanes = min(self.height, LANES)
        for k in range(self.tile.depth):
            weights = vector_at(self.right(k, self.column), LANES).load(LANES)
            for first in range(0, self.height, lanes):
                xs = vector_at(self.left(self.row + first, k), lanes).load(lanes)
                for lane, total in enumerate(self.totals[first : first + lanes]):
                    total.set(xs.lane(lane) * weights + total.get())

    def store(self, sums: Pointer) -> None:
        for i, total in enumerate(self.totals):
            address = sums + ((self.row + i) * self.tile.columns + self.column)
            vector_at(address, LANES).store(total.get())


class MatrixUnits:
    """Each warp holds fragments of 16 rows, for NVIDIA's m16n8k16 or AMD's 16x16x16 instruction."""

    def __init__(self, tile: BlockTile, shared: Pointer, gpu: GpuTarget) -> None:
        self.tile, self.shared, self.is_cuda = tile, shared, gpu.kind == "cuda"
        warp, lane = threads.thread() / gpu.warp, threads.thread() % gpu.warp
        # A lane reads one line of each operand, and a run of `k` from it.
        self.line, self.k = (lane / 4, lane % 4 * 2) if self.is_cuda else (lane % 16, lane / 16 * 4)
        warps, width = threads.COUNT // gpu.warp, 8 if self.is_cuda else 16
        down = min(tile.rows // 16, warps)
        self.rows = [warp % down * 16 + row for row in range(0, tile.rows, 16 * down)]
        step = warps // down * width
        self.columns = [warp / down * width + column for column in range(0, tile.columns, step)]
        zero = constant(0, float32).spread(4)
        self.totals = [[Variable(zero) for _ in self.columns] for _ in self.rows]

    def left(self, row: Value, k: Value) -> Pointer:
        return self.shared + (row * (self.tile.depth + PADDING) + k)

    def right(self, k: Value, column: Value) -> Pointer:
        return self.left(column + self.tile.rows, k)

    def accumulate(self) -> None:
        instruction = _mma if self.is_cuda else _mfma
        for start in range(0, self.tile.depth, 16):
            ks = [self.k + start, self.k + (start + 8)] if self.is_cuda else [self.k + start]
            lines = [self.line, self.line + 8] if self.is_cuda else [self.line]
            right = [
                [self._run(self.right(k, column + self.line)) for k in ks]
                for column in self.columns
            ]
            for row, totals in zip(self.rows, self.totals, strict=True):
                left = [self._run(self.left(row + line, k)) for k in ks for line in lines]
                for fragment, total in zip(right, totals, strict=True):
                    total.set(instruction(self.shared.dtype, [*left, *fragment], total.get()))

    def _run(self, address: Pointer) -> Any:
        """Load a lane's run of elements, in the type that the instruction takes."""
        lanes = 2 if self.is_cuda else 4
        bits = vector_at(address.of(int16), lanes).load(lanes)
        if self.shared.dtype == float16:
            return bits.bits_as(float16).raw
        return operation("llvm.bitcast", type_of(int32), bits.raw) if self.is_cuda else bits.raw

    def store(self, sums: Pointer) -> None:
        for row, totals in zip(self.rows, self.totals, strict=True):
            for column, total in zip(self.columns, totals, strict=True):
                for i in range(4):
                    if self.is_cuda:
                        down, across = self.line + i // 2 * 8, self.k + i % 2
                    else:
                        down, across = self.k + i, self.line
                    address = sums + ((row + down) * self.tile.columns + column + across)
                    address.store(total.get().lane(i))


def _mma(dtype: DType, operands: list[Any], total: Value) -> Value:
    name = f"nvvm.mma.m16n8k16.row.col.{'bf16' if dtype == bfloat16 else 'f32.f32'}"
    sums = (total.lane(i).raw for i in range(4))
    result = intrinsic(name, code.parsed("!llvm.struct<(f32, f32, f32, f32)>"), *operands, *sums)
    positions = (ir.DenseI64ArrayAttr.get([i]) for i in range(4))
    parts = (
        operation("llvm.extractvalue", type_of(float32), result, position=p) for p in positions
    )
    return code.from_lanes([Value(part, float32) for part in parts])


def _mfma(dtype: DType, operands: list[Any], total: Value) -> Value:
    name = f"amdgcn.mfma.f32.16x16x16{'bf16.1k' if dtype == bfloat16 else 'f16'}"
    no_broadcast = [constant(0, int32).raw] * 3
    return Value(intrinsic(name, total.raw.type, *operands, total.raw, *no_broadcast), float32, 4)
