"""Operators that rearrange or pad. The checker lets an opset have an option in only one form."""

from collections.abc import Callable, Sequence

from strop import mhlo_builder as hlo
from strop.converters.registry import converter, current_node, for_each
from strop.mhlo_builder import Dim, Tensor
from strop.mhlo_builder.composites.dynamic_integers import (
    entries,
    follows_counter,
    guess_at_least,
    signed_size,
    vanish_together,
)
from strop.mhlo_builder.composites.images.pixels import depth_to_space, space_to_depth
from strop.mhlo_builder.core.builder import current
from strop.mhlo_builder.core.shapes import is_zero, require_rank
from strop.mhlo_builder.core.sizes import product
from strop.mhlo_builder.ops.padding import pad_from_edges

from .conventions import listed, one_of

Given = Tensor | list[int]
Ints = Given | None


@converter("onnx::Reshape", since=5)
def reshape(x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    sizes = listed(shape)
    for axis, size in enumerate(sizes):
        if allowzero or (axis < x.ndim and vanish_together(size, x.shape[axis])):
            continue
        if axis < x.ndim and current().facts.needs_data(size):  # a 0 may only stand for a 0
            hlo.require_at_least(size, hlo.min_size(x.shape[axis], 1), "a size from data")
        elif is_zero(size):
            sizes[axis] = x.shape[hlo.normalize_axis(axis, x.ndim)]
    return hlo.reshape(x, sizes)


@converter("onnx::Flatten")
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    cut = axis if axis == x.ndim else hlo.normalize_axis(axis, x.ndim)
    return hlo.reshape(x, [product(x.shape[:cut]), product(x.shape[cut:])])


@converter("onnx::Squeeze")
def squeeze(x: Tensor, axes: Ints = None) -> Tensor:
    if not (given := listed(axes)):
        given = [axis for axis, size in enumerate(x.shape) if hlo.same_size(size, 1)]
    return hlo.squeeze(x, given)


@converter("onnx::Unsqueeze")
def unsqueeze(x: Tensor, axes: Ints) -> Tensor:
    return hlo.expand_dims(x, listed(axes))


@converter("onnx::Transpose")
def transpose(x: Tensor, *, perm: list[int] | None = None) -> Tensor:
    return hlo.transpose(x, range(x.ndim)[::-1] if perm is None else perm)


@for_each({"onnx::DepthToSpace": depth_to_space, "onnx::SpaceToDepth": space_to_depth})
def blocks(move: Callable[..., Tensor], x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    one_of("mode", mode, "DCR", "CRD")
    require_rank(x, 4, "the input")
    return move(x, blocksize, block_first=mode == "DCR")


@converter("onnx::Expand", since=8)
def expand(x: Tensor, shape: Tensor) -> Tensor:
    return hlo.broadcast_to(x, hlo.broadcast_shapes(x.shape, listed(shape)))


@converter("onnx::Tile", since=6)
def tile(x: Tensor, repeats: Tensor) -> Tensor:
    return hlo.tile(x, listed(repeats))


@converter("onnx::Concat", since=4)
def concat(*tensors: Tensor, axis: int) -> Tensor:
    return hlo.concatenate(tensors, axis)


@converter("onnx::Split", since=2)
def split(
    x: Tensor, split: Ints = None, *, axis: int = 0, num_outputs: int | None = None
) -> list[Tensor]:
    count = current_node().outputs
    if not (lengths := listed(split)):
        one_of("num_outputs", num_outputs, None, count)
        total = x.shape[hlo.normalize_axis(axis, x.ndim)]
        part = hlo.ceil_divide(total, count)
        last = part if num_outputs is None else total - part * (count - 1)
        lengths = [*[part] * (count - 1), last]
    hlo.require_equal(len(lengths), count, "the numbers of parts and of outputs")
    return hlo.split(x, lengths, axis)


@converter("onnx::Slice")
def slice_(x: Tensor, starts: Given, ends: Given, axes: Ints = None, steps: Ints = None) -> Tensor:
    firsts, limits = entries(starts), entries(ends)
    chosen = hlo.normalize_axes(listed(axes) or range(len(firsts)), x.ndim)
    strides = [hlo.fixed(step) for step in listed(steps) or [1] * len(firsts)]
    if not len(firsts) == len(limits) == len(chosen) == len(strides):
        raise hlo.ShapeError("a slice's starts, ends, axes and steps differ in length")
    for axis, start, end, step in zip(chosen, firsts, limits, strides, strict=True):
        size = x.shape[axis]
        if step == 1 and follows_counter(start) and _is_one_element(start, end, size):
            x = hlo.narrow(x, axis, start, 1)  # so that an iteration's shapes stay static
        else:
            x = hlo.slice_axis(x, axis, _start(start, size, step), _end(end, size, step), step)
    return x


def _is_one_element(start: Dim, end: Dim | Tensor, size: Dim) -> bool:
    return not isinstance(end, Tensor) and end - start == 1 and guess_at_least(size, end)


def _start(start: Dim | Tensor, size: Dim, step: int) -> Dim:
    """Unlike in Python, a start before the first element is the first, even going backward."""
    if isinstance(start, Tensor):
        return hlo.size_from(hlo.clamp(hlo.where(start < 0, start + size, start), 0, size))
    return hlo.max_size(start + size, 0) if step < 0 and start < 0 else start


def _end(end: Dim | Tensor, size: Dim, step: int) -> Dim:
    if not isinstance(end, Tensor):
        return end
    if step > 0:
        return _start(end, size, step)
    # Going backward it may lie before the first element, which only a count from the end can say.
    from_front = hlo.clamp(hlo.where(end < 0, end + size, end), -1, size - 1)
    return -1 - hlo.size_from(size - 1 - from_front)


@converter("onnx::Pad", since=2)
def pad(
    x: Tensor,
    pads: Given,
    value: Tensor | float | None = None,
    axes: Ints = None,
    *,
    mode: str = "constant",
) -> Tensor:
    one_of("mode", mode, "constant", "edge", "reflect", "wrap")
    amounts, chosen = [*map(signed_size, entries(pads))], hlo.normalize_axes(listed(axes), x.ndim)
    hlo.require_equal(len(amounts), 2 * len(chosen), "the numbers of pads and of the axes' ends")
    by_axis = {axis: (amounts[i], amounts[i + len(chosen)]) for i, axis in enumerate(chosen)}
    padding: Sequence[tuple[Dim, Dim]] = [by_axis.get(axis, (0, 0)) for axis in range(x.ndim)]
    if mode == "constant":
        if value is None or (isinstance(value, Tensor) and value.size == 0):
            value = 0
        return hlo.pad(x, padding, value)
    return pad_from_edges(x, padding, mode, crop_first=True)
