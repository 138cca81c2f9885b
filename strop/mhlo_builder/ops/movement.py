"""Operations that move elements and compute nothing."""

from collections.abc import Iterable, Sequence
from itertools import accumulate

from strop.support.limits import NODES, require

from ..core import sizes
from ..core.builder import current, emit
from ..core.dtypes import int64
from ..core.errors import ShapeError
from ..core.opcodes import Op
from ..core.shapes import (
    broadcast_shapes,
    distance,
    fixed,
    from_front,
    normalize_axes,
    normalize_axis,
    require_at_least,
    require_equal,
    shown,
)
from ..core.sizes import Dim, max_size, min_size, product
from ..core.tensor import Tensor


def broadcast_in_dim(x: Tensor, shape: Sequence[Dim], axes: Sequence[int]) -> Tensor:
    """Repeat `x` to fill `shape`, where its axes become the ascending `axes`."""
    facts = current().facts
    if len(axes) != x.ndim or list(axes) != sorted(normalize_axes(axes, len(shape))):
        raise ShapeError(f"cannot broadcast {shown(x.shape)} to {shown(shape)}")
    for size in shape:
        require_at_least(size, 0, "a size")
    for own, (size, axis) in enumerate(zip(x.shape, axes, strict=True)):
        if size != 1 and facts.must_stretch(size, shape[axis]):
            x = _stretched(x, own, shape[axis])
        elif size != 1 and not (
            facts.assume_equal(size, shape[axis]) or facts.assume_equal(size, 1)
        ):
            raise ShapeError(f"cannot broadcast {shown(x.shape)} to {shown(shape)}")
    shape = tuple(map(facts.resolve, shape))
    if x.op == Op.BROADCAST:
        x, axes = x.operands[0], [axes[axis] for axis in x.attributes["axes"]]
    if [size for size in shape if size != 1] == [size for size in x.shape if size != 1]:
        return reshape(x, shape)
    return emit(Op.BROADCAST, [x], shape, x.dtype, axes=tuple(axes))


def _stretched(x: Tensor, axis: int, size: Dim) -> Tensor:
    """Broadcast an axis that has either this size or 1. A gather's clamping does both."""
    misfit = min_size(distance(x.shape[axis], 1), distance(x.shape[axis], size))
    require_at_least(0, misfit, "0, as the sizes must broadcast,")
    places = emit(Op.IOTA, (), [size, 1], int64, axis=0)
    others = [length for a, length in enumerate(x.shape) if a != axis]
    return move_axes(emit(Op.GATHER, [x, places], [size, *others], x.dtype, axes=(axis,)), 0, axis)


def broadcast_to(x: Tensor, shape: Sequence[Dim]) -> Tensor:
    """Repeat `x` to fill `shape`, by numpy's rule."""
    if x.shape == tuple(shape):
        return x
    return broadcast_in_dim(x, shape, range(max(len(shape) - x.ndim, 0), len(shape)))


def broadcast(*tensors: Tensor) -> list[Tensor]:
    """Broadcast the tensors against each other."""
    if len(shapes := dict.fromkeys(x.shape for x in tensors)) == 1:
        return list(tensors)
    shape = broadcast_shapes(*shapes)
    return [broadcast_to(x, shape) for x in tensors]


def reshape(x: Tensor, shape: Sequence[Dim]) -> Tensor:
    """Give the elements another shape, in which one size may be -1."""
    facts = current().facts
    result = [facts.resolve(size) for size in shape]
    if result.count(-1) == 1 and (rest := product(s for s in result if s != -1)) != 0:
        result[result.index(-1)] = x.size // rest
    if not all(map(facts.assume, result)) or not facts.assume_equal(product(result), x.size):
        raise ShapeError(f"cannot reshape {shown(x.shape)} to {shown(shape)}")
    result = [facts.resolve(size) for size in result]
    if x.op == Op.RESHAPE:
        x = x.operands[0]
    return x if x.shape == tuple(result) else emit(Op.RESHAPE, [x], result, x.dtype)


def ravel(x: Tensor) -> Tensor:
    """Return all of the elements as a vector."""
    return reshape(x, [x.size])


def merge_axes(x: Tensor, first: int, last: int) -> Tensor:
    """Make one axis of those from `first` to `last`, both included."""
    first, last = normalize_axis(first, x.ndim), normalize_axis(last, x.ndim)
    require_at_least(last, first, "the last merged axis")
    return reshape(x, [*x.shape[:first], product(x.shape[first : last + 1]), *x.shape[last + 1 :]])


def transpose(x: Tensor, order: Sequence[int]) -> Tensor:
    """Permute the axes: the result's axis `i` is `order[i]` of `x`."""
    if len(order) != x.ndim:
        raise ShapeError(f"{list(order)} is not an order of {x.ndim} axes")
    order = normalize_axes(order, x.ndim)
    if x.op == Op.TRANSPOSE:
        x, order = x.operands[0], tuple(x.attributes["order"][axis] for axis in order)
    if order == tuple(range(x.ndim)):
        return x
    return emit(Op.TRANSPOSE, [x], [x.shape[axis] for axis in order], x.dtype, order=order)


def move_axes(x: Tensor, source: int | Iterable[int], destination: int | Iterable[int]) -> Tensor:
    """Move axes to new positions, keeping the others in order."""
    sources = normalize_axes(source, x.ndim)
    order = [axis for axis in range(x.ndim) if axis not in sources]
    for position, axis in sorted(zip(normalize_axes(destination, x.ndim), sources, strict=True)):
        order.insert(position, axis)
    return transpose(x, order)


def swap_axes(x: Tensor, a: int, b: int) -> Tensor:
    """Exchange two axes."""
    order = list(range(x.ndim))
    a, b = normalize_axis(a, x.ndim), normalize_axis(b, x.ndim)
    order[a], order[b] = b, a
    return transpose(x, order)


def expand_dims(x: Tensor, axes: int | Sequence[int]) -> Tensor:
    """Insert axes of size 1, at these positions of the result."""
    shape = list(x.shape)
    for axis in sorted(
        normalize_axes(axes, x.ndim + (len(axes) if isinstance(axes, Sequence) else 1))
    ):
        shape.insert(axis, 1)
    return reshape(x, shape)


def squeeze(x: Tensor, axes: int | Sequence[int]) -> Tensor:
    """Remove these axes, whose size must be 1."""
    removed = normalize_axes(axes, x.ndim)
    for axis in removed:
        require_equal(x.shape[axis], 1, f"the size of the squeezed axis {axis} and 1")
    return reshape(x, [size for axis, size in enumerate(x.shape) if axis not in removed])


def flip(x: Tensor, axes: int | Iterable[int]) -> Tensor:
    """Reverse the elements along the axes."""
    flipped = tuple(sorted(a for a in normalize_axes(axes, x.ndim) if x.shape[a] != 1))
    return emit(Op.REVERSE, [x], x.shape, x.dtype, axes=flipped) if flipped else x


def strided_slice(
    x: Tensor, starts: Sequence[Dim], limits: Sequence[Dim], strides: Sequence[int]
) -> Tensor:
    """StableHLO's slice. The caller sees to `0 <= start <= limit <= size`."""
    starts, limits = (tuple(map(current().facts.resolve, ends)) for ends in (starts, limits))
    shape = [sizes.ceil_divide(b - a, s) for a, b, s in zip(starts, limits, strides, strict=True)]
    if tuple(shape) == x.shape:
        return x
    return emit(Op.SLICE, [x], shape, x.dtype, starts=starts, limits=limits, strides=tuple(strides))


def slice_axis(
    x: Tensor, axis: int, start: Dim | None = None, stop: Dim | None = None, step: int = 1
) -> Tensor:
    """Return `[start:stop:step]` along one axis, with Python's rules for the bounds."""
    axis = normalize_axis(axis, x.ndim)
    size = x.shape[axis]
    if step == 0:
        raise ShapeError("a slice's step must not be 0")

    def position(bound: Dim | None, default: Dim) -> Dim:
        """Return the bound from 0 on, counted in the direction of the step."""
        if bound is None:
            return default
        bound = from_front(bound, size)
        return max_size(bound if step > 0 else size - 1 - bound, 0)

    first, end = position(start, 0), min_size(position(stop, size), size)
    starts: list[Dim] = [0] * x.ndim
    limits, strides = list(x.shape), [1] * x.ndim
    # Spelled so, the length names the size once, and a chain of slices keeps it simple.
    starts[axis] = min_size(first, size)
    limits[axis] = starts[axis] + max_size(end - first, 0)
    strides[axis] = min(abs(step), sizes.LARGEST_AXIS)
    return strided_slice(x if step > 0 else flip(x, axis), starts, limits, strides)


def narrow(x: Tensor, axis: int, start: Dim, length: Dim) -> Tensor:
    """Return `length` elements from `start` along one axis, all of which must exist."""
    axis = normalize_axis(axis, x.ndim)
    require_at_least(start, 0, "a slice's start")
    require_at_least(length, 0, "a slice's length")
    require_at_least(x.shape[axis], start + length, f"the size of axis {axis}")
    starts = [start if a == axis else 0 for a in range(x.ndim)]
    limits = [start + length if a == axis else size for a, size in enumerate(x.shape)]
    return strided_slice(x, starts, limits, [1] * x.ndim)


def select(x: Tensor, axis: int, position: Dim) -> Tensor:
    """Return the slice at one position of an axis, without that axis."""
    return squeeze(narrow(x, axis, position, 1), axis)


def split(x: Tensor, lengths: Sequence[Dim], axis: int) -> list[Tensor]:
    """Cut an axis into parts of these lengths."""
    require_equal(sum(lengths), x.shape[normalize_axis(axis, x.ndim)], "the parts and the whole")
    starts = accumulate(lengths, initial=0)
    return [narrow(x, axis, start, length) for start, length in zip(starts, lengths, strict=False)]


def split_every(x: Tensor, length: Dim, axis: int) -> list[Tensor]:
    """Cut an axis into parts of one length, and a rest. The program is specialized on how many."""
    require_at_least(length, 1, "a part's length")
    total = x.shape[normalize_axis(axis, x.ndim)]
    count = fixed(sizes.ceil_divide(total, length))
    require(count, NODES, "a sequence of {} tensors")
    return split(x, [*[length] * (count - 1), total - (count - 1) * length], axis) if count else []


def concatenate(parts: Sequence[Tensor], axis: int) -> Tensor:
    """Join tensors along an axis that they have."""
    if not parts:
        raise ShapeError("there is nothing to concatenate")
    first = parts[0]
    axis = normalize_axis(axis, first.ndim)
    for part in parts[1:]:
        if part.ndim != first.ndim or part.dtype != first.dtype:
            raise ShapeError(f"cannot concatenate {first} and {part}")
        for other in set(range(first.ndim)) - {axis}:
            require_equal(
                first.shape[other], part.shape[other], f"the parts' sizes on axis {other}"
            )
    parts = [part for part in parts if part.shape[axis] != 0] or [first]
    if len(parts) == 1:
        return parts[0]
    shape = list(first.shape)
    shape[axis] = sizes.total(part.shape[axis] for part in parts)
    return emit(Op.CONCATENATE, parts, shape, first.dtype, axis=axis)


def stack(parts: Sequence[Tensor], axis: int) -> Tensor:
    """Join tensors along a new axis."""
    return concatenate([expand_dims(part, axis) for part in parts], axis)


def unstack(x: Tensor, axis: int) -> list[Tensor]:
    """Return the slices along an axis, without it. The program is specialized on their number."""
    count = fixed(x.shape[normalize_axis(axis, x.ndim)])
    return [select(x, axis, position) for position in range(count)]


def tile(x: Tensor, repeats: Sequence[Dim]) -> Tensor:
    """Repeat the whole tensor along each axis."""
    if len(repeats) != x.ndim:
        raise ShapeError(f"{shown(repeats)} does not give a count for each of {x.ndim} axes")
    pairs = list(zip(repeats, x.shape, strict=True))
    spread = broadcast_in_dim(x, [size for pair in pairs for size in pair], range(1, 2 * x.ndim, 2))
    return reshape(spread, [count * size for count, size in pairs])


def repeat_each(x: Tensor, axis: int, count: Dim) -> Tensor:
    """Give each position of an axis `count` copies that follow each other."""
    axis = normalize_axis(axis, x.ndim)
    shape = [*x.shape[: axis + 1], count, *x.shape[axis + 1 :]]
    copies = broadcast_in_dim(x, shape, [a for a in range(x.ndim + 1) if a != axis + 1])
    return merge_axes(copies, axis, axis + 1)
