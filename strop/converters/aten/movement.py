"""Views, and operators that rearrange or pad."""

from collections.abc import Sequence

from strop import mhlo_builder as hlo
from strop.converters.registry import converter, for_each
from strop.mhlo_builder import Dim, Tensor
from strop.mhlo_builder.composites.dynamic_integers import signed_size
from strop.mhlo_builder.composites.images.pixels import depth_to_space, space_to_depth
from strop.mhlo_builder.core.shapes import from_front
from strop.mhlo_builder.ops.movement import merge_axes, ravel, repeat_each, split_every, unstack
from strop.mhlo_builder.ops.padding import pad_from_edges

from .conventions import axes_of, fitting, promoted, with_axis
from .scalars import to_int

converter("aten::view.default", "aten::view_copy.default")(hlo.reshape)
converter("aten::reshape", "aten::_unsafe_view")(hlo.reshape)
converter("aten::unsqueeze", "aten::unsqueeze_copy")(hlo.expand_dims)
converter("aten::permute", "aten::permute_copy", "prims::transpose")(hlo.transpose)
converter("aten::unbind.int", "aten::unbind_copy")(unstack)
converter("aten::pixel_shuffle")(depth_to_space)
converter("aten::pixel_unshuffle")(space_to_depth)
converter("prims::broadcast_in_dim")(hlo.broadcast_in_dim)
converter("prims::squeeze")(hlo.squeeze)


@converter("aten::view_as", "aten::reshape_as")
def reshape_as(x: Tensor, other: Tensor) -> Tensor:
    return hlo.reshape(x, other.shape)


@converter("aten::flatten.using_ints", "prims::collapse_view", "prims::collapse")
def flatten(x: Tensor, start: int, end: int) -> Tensor:
    return merge_axes(with_axis(x), start, end)


@converter("aten::unflatten.int")
def unflatten(x: Tensor, dim: int, sizes: Sequence[Dim]) -> Tensor:
    axis = hlo.normalize_axis(dim, x.ndim)
    # The axis alone decides what -1 stands for, even where another axis is empty.
    sizes = hlo.reshape(hlo.iota([x.shape[axis]]), sizes).shape
    return hlo.reshape(x, [*x.shape[:axis], *sizes, *x.shape[axis + 1 :]])


@converter("prims::split_dim")
def split_dim(x: Tensor, axis: int, outer: Dim) -> Tensor:
    return hlo.reshape(x, [*x.shape[:axis], outer, x.shape[axis] // outer, *x.shape[axis + 1 :]])


@converter("aten::squeeze.default", "aten::squeeze.dim", "aten::squeeze.dims", "aten::squeeze_copy")
def squeeze(x: Tensor, dims: int | Sequence[int] | None = None) -> Tensor:
    axes = () if dims == [] else axes_of(x, dims)
    return hlo.squeeze(x, [axis for axis in axes if hlo.same_size(x.shape[axis], 1)])


@converter("aten::transpose.int", "aten::swapaxes", "aten::swapdims", "aten::transpose_copy")
def transpose(x: Tensor, a: int, b: int) -> Tensor:
    return hlo.swap_axes(x, *axes_of(x, a), *axes_of(x, b)) if x.ndim else x


@converter("aten::mT")
def transpose_matrices(x: Tensor) -> Tensor:
    return transpose(x, -2, -1)


@converter("aten::movedim", "aten::moveaxis")
def movedim(x: Tensor, source: int | list[int], destination: int | list[int]) -> Tensor:
    old, new = (() if dims == [] else axes_of(x, dims) for dims in (source, destination))
    hlo.require_equal(len(old), len(new), "the numbers of sources and destinations")
    return hlo.move_axes(x, old, new)


@converter("aten::t", "aten::t_copy")
def t(x: Tensor) -> Tensor:
    if x.ndim > 2:
        raise hlo.ShapeError(f"{x} has more than two axes")
    return reverse_axes(x)


@converter("aten::numpy_T")
def reverse_axes(x: Tensor) -> Tensor:
    return hlo.transpose(x, range(x.ndim)[::-1])


@converter("aten::expand", "aten::broadcast_to", "aten::expand_copy")
def expand(x: Tensor, size: Sequence[Dim], *, implicit: bool = False) -> Tensor:
    old = [-1] * (len(size) - x.ndim) + list(x.shape)
    return hlo.broadcast_to(
        x, [kept if new == -1 else new for new, kept in zip(size, old, strict=False)]
    )


@converter("aten::expand_as")
def expand_as(x: Tensor, other: Tensor) -> Tensor:
    return hlo.broadcast_to(x, other.shape)


@converter("aten::repeat")
def repeat(x: Tensor, repeats: Sequence[Dim]) -> Tensor:
    return hlo.tile(hlo.expand_dims(x, range(len(repeats) - x.ndim)), repeats)


@converter("aten::tile")
def tile(x: Tensor, repeats: Sequence[Dim]) -> Tensor:
    return repeat(x, [*[1] * (x.ndim - len(repeats)), *repeats])


@converter("aten::repeat_interleave.self_int")
def repeat_interleave(
    x: Tensor, count: Dim, dim: int | None, *, output_size: Dim | None = None
) -> Tensor:
    x = ravel(x) if dim is None else x
    axis = hlo.normalize_axis(dim or 0, x.ndim)
    if output_size is not None:
        hlo.require_equal(output_size, x.shape[axis] * count, "the given and the repeated sizes")
    return repeat_each(x, axis, count)


@converter("aten::roll")
def roll(x: Tensor, shifts: Sequence[Dim], dims: Sequence[int]) -> Tensor:
    if not dims:
        return hlo.reshape(roll(ravel(x), shifts, [0]), x.shape)
    hlo.require_equal(len(shifts), len(dims), "the numbers of shifts and axes")
    for shift, dim in zip(shifts, dims, strict=True):
        size = x.shape[hlo.normalize_axis(dim, x.ndim)]
        moved = shift % hlo.max_size(size, 1)
        x = hlo.concatenate(hlo.split(x, [size - moved, moved], dim)[::-1], dim)
    return x


@converter("aten::flip")
def flip(x: Tensor, dims: Sequence[int]) -> Tensor:
    return hlo.flip(x, axes_of(x, dims)) if dims else x


@converter("aten::slice.Tensor", "aten::slice_copy")
def slice_(x: Tensor, dim: int, start: Dim | None, end: Dim | None, step: Dim) -> Tensor:
    hlo.require_at_least(step, 1, "a slice's step")
    return hlo.slice_axis(x, dim, start, end, hlo.fixed(step))


@converter("aten::narrow.default", "aten::narrow.Tensor", "aten::narrow_copy")
def narrow(x: Tensor, dim: int, start: Dim | Tensor, length: Dim) -> Tensor:
    start = signed_size(to_int(start))
    return hlo.narrow(x, dim, from_front(start, x.shape[hlo.normalize_axis(dim, x.ndim)]), length)


@converter("aten::select.int", "aten::select_copy")
def select(x: Tensor, dim: int, index: Dim) -> Tensor:
    return hlo.squeeze(narrow(x, dim, index, 1), dim)


@converter(
    "aten::split.Tensor",
    "aten::split.sizes",
    "aten::split.default",
    "aten::split_copy",
    "aten::split_with_sizes",
    "aten::split_with_sizes_copy",
    "aten::unsafe_split",
    "aten::unsafe_split_with_sizes",
)
def split(x: Tensor, sizes: Dim | Sequence[Dim], dim: int) -> list[Tensor]:
    if isinstance(sizes, Sequence):
        return hlo.split(x, sizes, dim)
    is_empty = x.shape[hlo.normalize_axis(dim, x.ndim)] == 0
    return [x] if is_empty else split_every(x, sizes, dim) or [x]


@converter("aten::chunk", "aten::unsafe_chunk")
def chunk(x: Tensor, chunks: int, dim: int) -> list[Tensor]:
    hlo.require_at_least(chunks, 1, "the number of chunks")
    total = x.shape[hlo.normalize_axis(dim, x.ndim)]
    return split(x, hlo.ceil_divide(total, chunks), dim) if total else [x] * chunks


@converter("aten::cat.default", "aten::concat.default")
def cat(tensors: Sequence[Tensor], dim: int) -> Tensor:
    tensors = promoted(*tensors) if tensors else []
    highest = max((x.ndim for x in tensors), default=0)
    # A tensor of shape (0,) joins anything.
    kept = [x for x in tensors if not (x.ndim == 1 < highest and hlo.same_size(x.shape[0], 0))]
    return hlo.concatenate(kept, 0 if all(x.shape == (0,) for x in kept) else dim)


@converter("aten::stack")
def stack(tensors: Sequence[Tensor], dim: int) -> Tensor:
    return hlo.stack(promoted(*tensors) if tensors else [], dim)


@converter("aten::constant_pad_nd")
def constant_pad(x: Tensor, amounts: Sequence[Dim], value: hlo.Operand) -> Tensor:
    return hlo.pad(x, _pairs(amounts), fitting(value, x.dtype))


@converter("aten::pad")
def pad(x: Tensor, amounts: Sequence[Dim], mode: str, value: float | None) -> Tensor:
    if mode == "constant":
        return constant_pad(x, amounts, 0 if value is None else value)
    if mode not in ("reflect", "replicate", "circular"):
        raise hlo.ShapeError(f"there is no padding mode {mode!r}")
    padding = _pairs(amounts)
    for size, ends in zip(x.shape[::-1], padding[::-1], strict=False):
        if mode != "replicate":
            hlo.require_at_least(
                size, hlo.max_size(*ends) + (mode == "reflect"), f"a size with {mode} padding"
            )
    name = {"replicate": "edge", "circular": "wrap"}.get(mode, mode)
    return pad_from_edges(x, padding, name, crop_first=mode == "circular")


@for_each({tuple(f"aten::reflection_pad{rank}d" for rank in (1, 2, 3)): "reflect"})
@for_each({tuple(f"aten::replication_pad{rank}d" for rank in (1, 2, 3)): "replicate"})
def pad_in_mode(mode: str, x: Tensor, amounts: Sequence[Dim]) -> Tensor:
    return pad(x, amounts, mode, None)


def _pairs(amounts: Sequence[Dim]) -> list[tuple[Dim, Dim]]:
    """PyTorch lists the last axis first."""
    if len(amounts) % 2:
        raise hlo.ShapeError(f"the padding {list(amounts)} has an odd length")
    return list(zip(amounts[::2], amounts[1::2], strict=True))[::-1]
