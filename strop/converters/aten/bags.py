"""Embedding bags: sums, means or maxima of groups of an embedding's rows."""

from typing import Any

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.mhlo_builder import Tensor
from strop.mhlo_builder.reduction import identity
from strop.mhlo_builder.searching import search_sorted
from strop.mhlo_builder.shapes import from_front

from .indexing import embedding
from .linear import require_same_type

_SUM, _MEAN, _MAX = range(3)


@converter("aten::embedding_bag")
def embedding_bag(
    weight: Tensor,
    ids: Tensor,
    offsets: Tensor,
    scale_grad_by_freq: bool,
    mode: int,
    sparse: bool,
    scales: Tensor | None,
    has_last_offset: bool,
    padding_idx: int | None = None,
) -> tuple[Tensor, ...]:
    """Only PyTorch's backward pass reads the results after the first, so they are empty."""
    if ids.ndim != 1 or offsets.ndim != 1 or (scales is not None and mode != _SUM):
        raise hlo.ShapeError(f"cannot make bags of {ids} at {offsets} with these options")
    require_same_type(weight, scales)
    rows = hlo.widen(embedding(weight, ids, -1, scale_grad_by_freq, sparse))
    if scales is not None:
        rows = rows * hlo.reshape(hlo.widen(scales), [ids.size, 1])
    bags = _bag_of_each(ids, offsets.astype(hlo.int64))
    if padding_idx is not None:
        bags = hlo.where(ids == from_front(padding_idx, weight.shape[0]), -1, bags)
    count, combine = offsets.size - has_last_offset, "maximum" if mode == _MAX else "add"
    blank = hlo.full([count, weight.shape[1]], identity(combine, rows.dtype), rows.dtype)
    y = hlo.scatter(blank, [bags], [0], rows, combine)
    sizes = hlo.scatter(hlo.full([count, 1], 0, hlo.int64), [bags], [0], hlo.constant(1), "add")
    if mode != _SUM:
        y = hlo.where(sizes == 0, 0, y / sizes.astype(y.dtype) if mode == _MEAN else y)
    return y.astype(weight.dtype), *[hlo.full([0], 0, ids.dtype)] * 3


@converter("aten::_embedding_bag", "aten::_embedding_bag_forward_only")
def lowered_embedding_bag(*arguments: Any) -> tuple[Tensor, ...]:
    """Here a padding index of -1 means that there is none."""
    given = [*arguments[:-1], None if arguments[-1] < 0 else arguments[-1]]
    return embedding_bag(*given)


def _bag_of_each(ids: Tensor, offsets: Tensor) -> Tensor:
    number = hlo.iota(offsets.shape)
    is_in_order = hlo.where(number == 0, offsets == 0, offsets >= hlo.take(offsets, number - 1, 0))
    message = "offsets must rise from 0 to at most {}, but one is {}"
    hlo.check(is_in_order & (offsets <= ids.size), message, ids.size, offsets)
    return search_sorted(offsets, hlo.iota(ids.shape), right=True) - 1
