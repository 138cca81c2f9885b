"""The primitives that PyTorch's decompositions end in."""

from collections.abc import Sequence

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.mhlo_builder import Dim, Tensor
from strop.mhlo_builder.ops.movement import merge_axes

from .conventions import element_type, with_axis


@converter("prims::convert_element_type")
def convert_element_type(x: Tensor, dtype: int) -> Tensor:
    return x.astype(element_type(dtype, x.dtype))


@converter("prims::iota")
def iota(
    length: Dim, *, start: Dim, step: Dim, dtype: int, device: str, requires_grad: bool
) -> Tensor:
    return (hlo.iota([length]) * step + start).astype(element_type(dtype, hlo.int64))


@converter("prims::broadcast_in_dim")
def broadcast_in_dim(x: Tensor, shape: Sequence[Dim], axes: Sequence[int]) -> Tensor:
    return hlo.broadcast_in_dim(x, shape, axes)


@converter("prims::collapse_view", "prims::collapse")
def collapse(x: Tensor, first: int, last: int) -> Tensor:
    return merge_axes(with_axis(x), first, last)


@converter("prims::split_dim")
def split_dim(x: Tensor, axis: int, outer: Dim) -> Tensor:
    return hlo.reshape(x, [*x.shape[:axis], outer, x.shape[axis] // outer, *x.shape[axis + 1 :]])


@converter("prims::view_of")
def view_of(x: Tensor) -> Tensor:
    return x


@converter("prims::squeeze")
def squeeze(x: Tensor, axes: Sequence[int]) -> Tensor:
    return hlo.squeeze(x, axes)


@converter("prims::transpose")
def transpose(x: Tensor, order: Sequence[int]) -> Tensor:
    return hlo.transpose(x, order)
