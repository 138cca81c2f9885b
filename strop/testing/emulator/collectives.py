"""What a warp's shuffles and matrix instructions do, after the vendors' manuals.

Each takes the bytes of its operands, packed in order, as (warps, lanes, bytes), and gives the
result as (warps, lanes, elements).
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from strop.mhlo_builder import DType, bfloat16, float16


class Collective(NamedTuple):
    warp: int
    apply: Callable[[np.ndarray], np.ndarray]


def _from_lanes(values: np.ndarray, sources: np.ndarray) -> np.ndarray:
    return np.take_along_axis(values, sources, 1)[..., None]


def _shuffle_butterfly(operands: np.ndarray) -> np.ndarray:
    """PTX ISA, shfl.sync.bfly: a lane outside the segment or past the clamp keeps its own value."""
    members, value, distance, c = np.moveaxis(operands.view(np.int32)[..., :4], -1, 0)
    assert (members == -1).all(), "a shuffle among part of a warp"
    lane, segment = np.arange(32), c >> 8 & 31
    source = lane ^ (distance & 31)
    is_reached = source <= (lane & segment) | (c & 31 & ~segment)
    return _from_lanes(value, np.where(is_reached, source, lane))


def _swizzle(operands: np.ndarray) -> np.ndarray:
    """CDNA ISA, DS_SWIZZLE_B32 in its bit mode, which works within each half of the wavefront."""
    value, pattern = np.moveaxis(operands.view(np.int32)[..., :2], -1, 0)
    assert (pattern < 0x8000).all(), "a swizzle in another mode"
    lane = np.arange(64)
    source = ((lane & pattern & 31) | (pattern >> 5 & 31)) ^ (pattern >> 10 & 31)
    return _from_lanes(value, lane & 32 | source)


def _backward_permute(operands: np.ndarray) -> np.ndarray:
    """CDNA ISA, DS_BPERMUTE_B32: each lane names its source by a byte address."""
    address, value = np.moveaxis(operands.view(np.int32)[..., :2], -1, 0)
    return _from_lanes(value, address // 4 % 64)


def _product(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return (a.astype(np.float64) @ b.astype(np.float64) + c).astype(np.float32)


def _mma(dtype: DType, operands: np.ndarray) -> np.ndarray:
    """PTX ISA, "Matrix Fragments for mma.m16n8k16 with floating point type"."""
    narrow, wide, warps = operands.view(dtype), operands.view(np.float32), len(operands)
    lane, i = np.arange(32)[:, None], np.arange(8)
    group, in_group = lane >> 2, lane % 4
    a, b = np.empty((warps, 16, 16), dtype), np.empty((warps, 16, 8), dtype)
    c = np.empty((warps, 16, 8))
    upper = (i < 2) | ((i >= 4) & (i < 6))
    row, column = np.where(upper, group, group + 8), in_group * 2 + (i & 1) + np.where(i < 4, 0, 8)
    a[:, row, column] = narrow[..., :8]
    i = np.arange(4)
    b[:, in_group * 2 + (i & 1) + np.where(i < 2, 0, 8), group] = narrow[..., 8:12]
    row, column = np.where(i < 2, group, group + 8), in_group * 2 + (i & 1)
    c[:, row, column] = wide[..., 6:10]
    return _product(a, b, c)[:, row, column]


def _mfma(dtype: DType, operands: np.ndarray) -> np.ndarray:
    """AMD's Matrix Instruction Calculator, V_MFMA_F32_16X16X16: where each element lies."""
    narrow, wide = operands.view(dtype), operands.view(np.float32)
    assert not operands.view(np.int32)[..., 8:11].any(), "an mfma with broadcast modifiers"
    first, second = np.indices((16, 16))
    a = narrow[:, 16 * (second // 4) + first, second % 4]
    b = narrow[:, 16 * (first // 4) + second, 4 + first % 4]
    lane, register = 16 * (first // 4) + second, first % 4
    d = np.empty((len(operands), 64, 4), np.float32)
    d[:, lane, register] = _product(a, b, wide[:, lane, 4 + register])
    return d


COLLECTIVES = {
    "nvvm.shfl.sync.bfly.i32": Collective(32, _shuffle_butterfly),
    "nvvm.mma.m16n8k16.row.col.f32.f32": Collective(32, partial(_mma, float16)),
    "nvvm.mma.m16n8k16.row.col.bf16": Collective(32, partial(_mma, bfloat16)),
    "amdgcn.ds.swizzle": Collective(64, _swizzle),
    "amdgcn.ds.bpermute": Collective(64, _backward_permute),
    "amdgcn.mfma.f32.16x16x16f16": Collective(64, partial(_mfma, float16)),
    "amdgcn.mfma.f32.16x16x16bf16.1k": Collective(64, partial(_mfma, bfloat16)),
}
