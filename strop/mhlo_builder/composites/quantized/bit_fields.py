"""Rows of unsigned integers, read as streams of bits with the least significant bit first."""

from strop.mhlo_builder.core import dtypes
from strop.mhlo_builder.core.sizes import Dim, ceil_divide
from strop.mhlo_builder.core.tensor import Tensor
from strop.mhlo_builder.ops.creation import iota
from strop.mhlo_builder.ops.elementwise import shift_left, shift_right, where
from strop.mhlo_builder.ops.indexing import take
from strop.mhlo_builder.ops.movement import expand_dims, narrow, reshape
from strop.mhlo_builder.ops.reduction import sum


def regroup_bits(x: Tensor, old: int, new: int, count: Dim) -> Tensor:
    """Cut the last axis's fields of `old` bits into `count` fields of `new` bits.

    The type must hold both widths. Bits past the end of a row are 0.
    """
    *rows, length = x.shape
    if old % new == 0 and not count > length * (old // new):
        shifts = (iota([old // new]) * new).astype(x.dtype)
        fields = shift_right(expand_dims(x, -1), shifts) & (2**new - 1)
        return narrow(reshape(fields, [*rows, length * (old // new)]), -1, 0, count)
    grid = [count, ceil_divide(new + old - 1, old)]  # the old fields that a new one may overlap
    start = iota(grid, 0) * new
    source = start / old + iota(grid, 1)
    offset = source * old - start
    parts = where(source < length, take(x, source, -1), 0)
    distance = where(abs(offset) < dtypes.bit_width(x.dtype), abs(offset), -1).astype(x.dtype)
    moved = where(offset < 0, shift_right(parts, distance), shift_left(parts, distance))
    return sum(moved, -1) & (2**new - 1)
