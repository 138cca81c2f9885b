"""Operators that rearrange or pad. The checker lets an opset have an option in only one form."""

from collections.abc import Sequence

from strop import mhlo_builder as hlo
from strop.converters.registry import converter, current_node
from strop.mhlo_builder import Dim, Tensor

from .conventions import listed

Ints = Tensor | list[int] | None


@converter("onnx::Reshape", since=5)
def reshape(x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    sizes = listed(shape)
    for axis, size in enumerate(sizes):
        if not allowzero and size not in x.shape[axis : axis + 1] and hlo.is_zero(size):
            sizes[axis] = x.shape[hlo.normalize_axis(axis, x.ndim)]
    return hlo.reshape(x, sizes)


@converter("onnx::Flatten")
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    cut = axis if axis == x.ndim else hlo.normalize_axis(axis, x.ndim)
    return hlo.reshape(x, [hlo.product(x.shape[:cut]), hlo.product(x.shape[cut:])])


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
    if not (lengths := listed(split)):
        total, count = (
            x.shape[hlo.normalize_axis(axis, x.ndim)],
            num_outputs or current_node().outputs,
        )
        part = hlo.ceil_divide(total, count)
        last = part if num_outputs is None else total - part * (count - 1)
        lengths = [*[part] * (count - 1), last]
    return hlo.split(x, lengths, axis)


@converter("onnx::Slice")
def slice_(x: Tensor, starts: Ints, ends: Ints, axes: Ints = None, steps: Ints = None) -> Tensor:
    firsts, limits = listed(starts), listed(ends)
    chosen = hlo.normalize_axes(listed(axes) or range(len(firsts)), x.ndim)
    strides = [hlo.fixed(step) for step in listed(steps) or [1] * len(firsts)]
    if not len(firsts) == len(limits) == len(chosen) == len(strides):
        raise hlo.ShapeError("a slice's starts, ends, axes and steps differ in length")
    for axis, start, end, step in zip(chosen, firsts, limits, strides, strict=True):
        if (
            step < 0 and start < 0
        ):  # unlike in Python, a start before the first element is the first
            start = hlo.max_size(start + x.shape[axis], 0)
        x = hlo.slice_axis(x, axis, start, end, step)
    return x


@converter("onnx::Pad", since=2)
def pad(
    x: Tensor,
    pads: Ints,
    value: Tensor | float | None = None,
    axes: Ints = None,
    *,
    mode: str = "constant",
) -> Tensor:
    amounts, chosen = listed(pads), hlo.normalize_axes(listed(axes), x.ndim)
    hlo.require_equal(
        len(amounts), 2 * len(chosen), "the number of pads and twice that of the axes"
    )
    by_axis = {axis: (amounts[i], amounts[i + len(chosen)]) for i, axis in enumerate(chosen)}
    padding: Sequence[tuple[Dim, Dim]] = [by_axis.get(axis, (0, 0)) for axis in range(x.ndim)]
    if mode == "constant":
        return hlo.pad(
            x,
            padding,
            0 if value is None or (isinstance(value, Tensor) and value.size == 0) else value,
        )
    return hlo.pad_from_edges(x, padding, mode, crop_first=True)
