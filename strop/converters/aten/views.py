"""Views that are more than a slice or a new shape, and writing through a view."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from strop import mhlo_builder as hlo
from strop.converters.registry import converter, for_each
from strop.errors import UnsupportedError
from strop.mhlo_builder import Dim, Tensor
from strop.mhlo_builder.composites.quantized.bit_fields import regroup_bits
from strop.mhlo_builder.composites.view_updates import updated
from strop.mhlo_builder.core.shapes import require_shape
from strop.mhlo_builder.ops.creation import above_diagonal
from strop.mhlo_builder.ops.indexing import frames
from strop.mhlo_builder.ops.movement import select

from . import movement
from .conventions import cast, element_type, with_axis


@converter("aten::diagonal.default", "aten::diagonal_copy")
def diagonal(x: Tensor, offset: Dim, dim1: int, dim2: int) -> Tensor:
    axes = hlo.normalize_axes([dim1, dim2], x.ndim)
    row, column = hlo.max_size(-offset, 0), hlo.max_size(offset, 0)
    length = hlo.max_size(hlo.min_size(x.shape[axes[0]] - row, x.shape[axes[1]] - column), 0)
    along = hlo.iota([length])
    return hlo.move_axes(hlo.gather(x, [along + row, along + column], axes), 0, -1)


@converter("aten::diag_embed")
def diag_embed(x: Tensor, offset: int, dim1: int, dim2: int) -> Tensor:
    offset, length = hlo.fixed(offset), x.shape[hlo.normalize_axis(-1, x.ndim)]
    square = [length + abs(offset)] * 2
    rows = hlo.expand_dims(hlo.pad(x, [(max(-offset, 0), max(offset, 0))]), -1)
    y = hlo.where(above_diagonal(square) == offset, rows, cast(0, x.dtype))
    return hlo.move_axes(y, [-2, -1], [dim1, dim2])


@converter("aten::unfold", "aten::unfold_copy")
def unfold(x: Tensor, dim: int, size: Dim, step: Dim) -> Tensor:
    axis = hlo.normalize_axis(dim, max(x.ndim, 1))
    windows = frames(with_axis(x), axis, size, step)
    return hlo.move_axes(windows, axis + 1, -1) if x.ndim else select(windows, 0, 0)


@converter("aten::tensor_split")
def tensor_split(x: Tensor, at: Dim | Sequence[Dim] | Tensor, dim: int) -> list[Tensor]:
    cuts: Any = hlo.value(at) if isinstance(at, Tensor) else at
    total = x.shape[hlo.normalize_axis(dim, x.ndim)]
    if not isinstance(cuts, Sequence):
        hlo.require_at_least(count := hlo.fixed(cuts), 1, "the number of sections")
        cuts = [n * (total // count) + hlo.min_size(n, total % count) for n in range(1, count)]
    return [hlo.slice_axis(x, dim, a, b) for a, b in zip([0, *cuts], [*cuts, None], strict=True)]


@converter("aten::view.dtype", "aten::view_copy.dtype")
def view_as_type(x: Tensor, dtype: int) -> Tensor:
    new = element_type(dtype, x.dtype)
    if new != x.dtype and hlo.bool_ in (new, x.dtype):
        raise UnsupportedError("a bool has no bits to view here")
    if new.itemsize == x.dtype.itemsize:
        return hlo.bitcast(x, new)
    total = x.shape[hlo.normalize_axis(-1, x.ndim)] * x.dtype.itemsize
    hlo.require_equal(total % new.itemsize, 0, "the bytes that are left over in a row and 0")
    old_bits, new_bits = (np.dtype(f"u{each.itemsize}") for each in (x.dtype, new))
    wide = hlo.bitcast(x, old_bits).astype(np.promote_types(old_bits, new_bits))
    fields = regroup_bits(wide, 8 * x.dtype.itemsize, 8 * new.itemsize, total // new.itemsize)
    return hlo.bitcast(fields.astype(new_bits), new)


@for_each({"aten::slice_scatter": movement.slice_, "aten::select_scatter": movement.select})
@for_each({"aten::diagonal_scatter": diagonal})
def scatter_into(view: Callable[..., Tensor], x: Tensor, source: Tensor, *options: Any) -> Tensor:
    require_shape(source.shape, view(x, *options).shape, "the source")
    return updated(x, lambda base: view(base, *options), source.astype(x.dtype))
