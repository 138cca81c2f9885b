"""Choose the tile of a product that a block of threads works on, by a model of its time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum
from functools import partial

from strop.mhlo_builder.core.dtypes import DType, bfloat16, compute_type, float16, float32

from ..ir.graph import Product
from ..target import GpuTarget
from .shared_tiles import LINE_BYTES

_SIDES = (32, 64, 128)
_MOST_STAGES = 8
# Cycles, and what a processor gets done in one.
_LAUNCH, _STEP, _LATENCY = 3000, 80, 800
_LOADED_BYTES, _FINISHED_SUMS = 36, 8


class Unit(Enum):
    """What multiplies."""

    FMA = "multiply-adds"
    MMA = "mma.sync"
    WGMMA = "wgmma"
    MFMA = "mfma"
    WMMA = "wmma"


# A processor's multiply-adds in a cycle, times the bytes of an operand.
_RATES = {Unit.FMA: 400, Unit.MMA: 2200, Unit.WGMMA: 3600, Unit.MFMA: 1500, Unit.WMMA: 800}


@dataclass(frozen=True)
class BlockTile:
    """The sums that a block holds in registers, and how their operands come to it."""

    gpu: GpuTarget
    unit: Unit
    dtype: DType  # of the operands
    rows: int
    columns: int
    stages: int  # steps along the depth that shared memory has room for
    lag: int = 0  # how many earlier steps may still be multiplying when one starts
    whole_rows: bool = False  # whether all of a row must be in one warp

    @property
    def depth(self) -> int:
        return LINE_BYTES // self.dtype.itemsize

    @property
    def stage_bytes(self) -> int:
        return (self.rows + self.columns) * LINE_BYTES

    @property
    def sum_bytes(self) -> int:
        return self.rows * self.columns * compute_type(self.dtype).itemsize

    @property
    def nbytes(self) -> int:
        """The shared memory, which is first for the operands and then for the sums."""
        return max(self.stages * self.stage_bytes, self.sum_bytes)

    def __str__(self) -> str:
        block = f"block tile of {self.rows} rows x {self.columns} columns x {self.depth} deep"
        return f"{block}, in {self.stages} stages; {self.unit.value}"


def _blocks(product: Product, tile: BlockTile) -> int:
    return product.groups * -(-product.rows // tile.rows) * -(-product.columns // tile.columns)


def _steps(product: Product) -> int:
    return -(-product.depth * product.dtype.itemsize // LINE_BYTES)


def _is_async(gpu: GpuTarget, product: Product) -> bool:
    return gpu.copies_async and product.is_aligned and not product.is_quantized


def _cycles(product: Product, tile: BlockTile) -> float:
    """Blocks that share a processor hide each other's waits, and most of their epilogues."""
    gpu, sums = tile.gpu, tile.rows * tile.columns
    waves = -(-_blocks(product, tile) // gpu.processors)
    sharing = max(min(waves, gpu.shared_bytes // tile.nbytes, 2 if sums > 2048 else 4), 1)
    multiplying, loading = sums * LINE_BYTES / _RATES[tile.unit], tile.stage_bytes / _LOADED_BYTES
    step = max(multiplying, loading) + loading / 2 + multiplying / 8 + _STEP
    if not _is_async(gpu, product):  # its loads are only one step ahead
        step = max(step, _LATENCY / sharing)
    shorter, longer = sorted([_steps(product) * step, sums / _FINISHED_SUMS])
    return _LAUNCH + waves * (longer + (shorter + 2 * _LATENCY) / sharing)


def unit_for(gpu: GpuTarget, dtype: DType, tf32: bool) -> Unit:
    """Return the fastest with which a single warp multiplies this type."""
    is_narrow = dtype in (float16, bfloat16)
    if gpu.is_spirv:
        return Unit.FMA
    if gpu.kind == "cuda":
        needs_ampere = is_narrow or (dtype == float32 and tf32)
        return Unit.MMA if dtype == float16 or (needs_ampere and gpu.generation >= 80) else Unit.FMA
    if gpu.warp == 32:
        return Unit.WMMA if is_narrow else Unit.FMA
    return Unit.MFMA if is_narrow or dtype == float32 else Unit.FMA


def choose_tile(gpu: GpuTarget, product: Product) -> BlockTile:
    """Rows that come element by element take many registers."""
    tiles = (tile for tile in _candidates(gpu, product) if product.is_aligned or tile.rows < 128)
    return min(tiles, key=partial(_cycles, product))


def stitched_tile(gpu: GpuTarget, product: Product, rows: int) -> BlockTile:
    """Return a small one, which leaves shared memory for the kernel's other loop nests."""
    unit = unit_for(gpu, product.dtype, product.tf32)
    columns = 32 if product.columns <= 32 and unit != Unit.WMMA else 64
    return BlockTile(gpu, unit, product.dtype, rows, columns, stages=2)


def depth_parts(gpu: GpuTarget, product: Product) -> int:
    """Return into how many parts to cut the depth, if there are too few tiles to fill the GPU."""
    steps = _steps(product)

    def cycles(count: int) -> float:
        parts = replace(product, groups=product.groups * count, depth=-(-product.depth // count))
        nbytes = 4 * parts.groups * parts.rows * parts.columns
        adding = _LAUNCH + 20 * count + 2 * nbytes / (gpu.processors * _LOADED_BYTES / 2)
        return _cycles(parts, choose_tile(gpu, parts)) + adding * (count > 1)

    return min(
        (n for n in (1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 128) if n <= max(steps, 1)), key=cycles
    )


def _candidates(gpu: GpuTarget, product: Product) -> Iterator[BlockTile]:
    dtype, unit = product.dtype, unit_for(gpu, product.dtype, product.tf32)
    # A thread of Intel's has a quarter of the registers that the others' have.
    sides = _SIDES[:2] if unit == Unit.FMA and (dtype != float32 or gpu.is_spirv) else _SIDES
    for rows in sides:
        for columns in sides[unit == Unit.WMMA :]:  # each of its 8 warps needs a square of 16
            yield _staged(BlockTile(gpu, unit, dtype, rows, columns, 2), product)
    if gpu.has_wgmma and dtype.itemsize == 2 and unit == Unit.MMA:
        for rows, columns in ((64, 64), (64, 128), (128, 64), (128, 128), (128, 256)):
            yield _staged(BlockTile(gpu, Unit.WGMMA, dtype, rows, columns, 2), product)


def _staged(tile: BlockTile, product: Product) -> BlockTile:
    """Take the stages that there is room for. Two blocks share a processor if each gets three."""
    gpu = tile.gpu
    if not _is_async(gpu, product):
        return tile
    stages, half = gpu.shared_bytes // tile.stage_bytes, (gpu.shared_bytes - 1024) // 2
    if _blocks(product, tile) > gpu.processors and half // tile.stage_bytes >= 3:
        stages = min(half // tile.stage_bytes, 4)
    stages = max(min(stages, _MOST_STAGES, _steps(product) + 1), 2)
    return replace(tile, stages=stages, lag=int(tile.unit == Unit.WGMMA and stages > 3))
