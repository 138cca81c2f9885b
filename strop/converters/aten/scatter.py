"""Writing at positions that tensors give."""

from collections.abc import Callable
from typing import TypeAlias

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.mhlo_builder import Operand, Tensor
from strop.mhlo_builder.core.opcodes import Op, identity
from strop.mhlo_builder.core.shapes import require_shape
from strop.mhlo_builder.ops.custom_gradients import straight_through
from strop.mhlo_builder.ops.indexing import scatter_along_axis
from strop.mhlo_builder.ops.movement import ravel

from .conventions import cast, fitting, require_same_type, with_axis
from .creation import fill
from .indexing import Indices, by_first_axis, is_mask, place_of, positions_in, require_mask
from .numbers import Number

# From a tensor, updates and a combination to the tensor with the updates at fixed positions.
Write: TypeAlias = Callable[[Tensor, Tensor, Op | None], Tensor]
REDUCTIONS = {
    "sum": Op.ADD,
    "mean": Op.ADD,
    "prod": Op.MULTIPLY,
    "amax": Op.MAXIMUM,
    "max": Op.MAXIMUM,
    "amin": Op.MINIMUM,
    "min": Op.MINIMUM,
}


def _values_for(x: Tensor, values: Operand) -> Tensor:
    if isinstance(values, Tensor) and not isinstance(values, Number):
        require_same_type(x, values)
    return cast(fitting(values, x.dtype), x.dtype)


@converter("aten::index_put", "aten::_unsafe_index_put", "aten::_index_put_impl_")
def index_put(
    x: Tensor, indices: Indices, values: Operand, accumulate: bool, unsafe: bool = False
) -> Tensor:
    given = list(by_first_axis(x, indices).items())
    if not given:
        raise hlo.ShapeError("there is no index to write at")
    axis, first = given[0]
    is_masked = len(given) == 1 and is_mask(first)
    if is_masked and isinstance(values, Tensor) and values.size == 1 and not accumulate:
        values = hlo.reshape(values, []).astype(x.dtype)
    values = _values_for(x, values)
    if is_masked and (y := _put_everywhere(x, axis, first, values, accumulate)) is not None:
        return y
    positions, axes = positions_in(x, indices)
    points, place = hlo.broadcast_shapes(*(each.shape for each in positions)), place_of(axes)
    kept = [size for axis, size in enumerate(x.shape) if axis not in axes]
    values = hlo.broadcast_to(values, [*kept[:place], *points, *kept[place:]])
    updates = hlo.move_axes(values, range(place, place + len(points)), range(len(points)))
    return hlo.scatter(
        x, positions, axes, updates, Op.ADD if accumulate else None, unique=is_masked
    )


def _put_everywhere(
    x: Tensor, axis: int, mask: Tensor, values: Tensor, accumulate: bool
) -> Tensor | None:
    """If all that a mask picks gets the same values, nothing needs to be counted."""
    before, after = x.shape[:axis], x.shape[axis + mask.ndim :]
    if values.ndim > len(after) and values.shape[-len(after) - 1] != 1:
        return None
    values = hlo.broadcast_to(values, [*before, 1, *after])
    values = hlo.reshape(values, [*before, *[1] * mask.ndim, *after])
    picked = hlo.broadcast_in_dim(mask.astype(hlo.bool_), x.shape, range(axis, axis + mask.ndim))
    if accumulate:
        values = x | values if x.dtype == hlo.bool_ else x + values
    return hlo.where(picked, values, x)


@converter("aten::put")
def put(x: Tensor, index: Tensor, source: Tensor, accumulate: bool) -> Tensor:
    hlo.require_equal(index.size, source.size, "the numbers of indices and of values")
    flat, index, source = map(ravel, (x, index, source))
    return hlo.reshape(index_put(flat, [index], source, accumulate), x.shape)


@converter("aten::masked_scatter")
def masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    require_mask(mask)
    require_same_type(x, source)
    x, mask = hlo.broadcast(x, mask)
    ones = ravel(mask).astype(hlo.int64)
    needed = hlo.sum(ones)
    hlo.check(needed <= source.size, "the mask needs {} values, but got {}", needed, source.size)
    places = hlo.reshape(hlo.cumulative(ones, "add", 0) - 1, x.shape)
    values = hlo.pad(ravel(source), [(0, 1)])  # an empty source has nothing to read
    return hlo.where(mask, hlo.take(values, places, 0), x)


def _reduced(x: Tensor, updates: Tensor, write: Write, reduce: str, include_self: bool) -> Tensor:
    if (combine := REDUCTIONS.get(reduce)) is None:
        raise hlo.ShapeError(f"there is no reduction {reduce!r}")
    blanks = hlo.full(updates.shape, identity(combine, x.dtype), x.dtype)
    base = x if include_self else write(x, blanks, None)
    y = write(base, updates, combine)
    if not include_self and combine in (Op.MAXIMUM, Op.MINIMUM):
        # In PyTorch an element that is left out still takes its share of a tie's gradient.
        rivals = straight_through(hlo.where(x == y, x, base), base)
        y = straight_through(y, write(rivals, updates, combine))
    if reduce != "mean":
        return y
    start, ones = hlo.full(x.shape, include_self, hlo.int64), hlo.full(updates.shape, 1, hlo.int64)
    count = hlo.maximum(write(start, ones, Op.ADD), 1).astype(x.dtype)
    return y / count if hlo.is_float(x.dtype) else y // count


def _elements(x: Tensor, dim: int, index: Tensor, source: Operand) -> tuple[Tensor, Write]:
    """Return the updates of an operator that has an index for each element, and how to write."""
    x, index, updates = with_axis(x), with_axis(index), _values_for(x, source)
    size = x.shape[hlo.normalize_axis(dim, x.ndim)]
    if index.size == 0:
        return updates, lambda into, *_: into
    if isinstance(source, Tensor) and not isinstance(source, Number):
        updates = with_axis(updates)
        hlo.require_equal(updates.ndim, index.ndim, "the source's and the index's ranks")
        for axis, length in enumerate(index.shape):
            updates = hlo.narrow(updates, axis, 0, length)
    positions = hlo.checked_index(index, size, wrap=False)

    def write(into: Tensor, new: Tensor, combine: Op | None) -> Tensor:
        y = scatter_along_axis(with_axis(into), positions, new, dim, combine)
        return hlo.reshape(y, into.shape)

    return updates, write


@converter("aten::scatter")
def scatter(
    x: Tensor, dim: int, index: Tensor, source: Operand, *, reduce: str | None = None
) -> Tensor:
    if reduce not in (None, "add", "multiply"):
        raise hlo.ShapeError(f"there is no reduction {reduce!r}")
    updates, write = _elements(x, dim, index, source)
    return write(x, updates, None if reduce is None else Op(reduce))


@converter("aten::scatter_add")
def scatter_add(x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    return scatter(x, dim, index, source, reduce="add")


@converter("aten::scatter_reduce")
def scatter_reduce(
    x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    return _reduced(x, *_elements(x, dim, index, source), reduce, include_self)


def _slices(x: Tensor, dim: int, index: Tensor, source: Tensor) -> tuple[Tensor, Write]:
    """Like `_elements`, for an operator that has an index for each slice."""
    require_same_type(x, source)
    hlo.require_at_least(1, index.ndim, "1, the highest rank of an index,")
    x, source = with_axis(x), with_axis(source)
    axis = hlo.normalize_axis(dim, x.ndim)
    require_shape(source.shape, [*x.shape[:axis], index.size, *x.shape[axis + 1 :]], "the source")
    positions = hlo.checked_index(with_axis(index), x.shape[axis], wrap=False)

    def write(into: Tensor, new: Tensor, combine: Op | None) -> Tensor:
        y = hlo.scatter(with_axis(into), [positions], [axis], new, combine)
        return hlo.reshape(y, into.shape)

    return hlo.move_axes(source, axis, 0), write


@converter("aten::index_copy")
def index_copy(x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    updates, write = _slices(x, dim, index, source)
    return write(x, updates, None)


@converter("aten::index_add")
def index_add(x: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Operand = 1) -> Tensor:
    updates, write = _slices(x, dim, index, source)
    scale = cast(fitting(alpha, x.dtype), x.dtype)
    return write(x, updates & scale if x.dtype == hlo.bool_ else updates * scale, Op.ADD)


@converter("aten::index_reduce")
def index_reduce(
    x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    if reduce == "sum":
        raise hlo.ShapeError("there is no reduction 'sum' here: that is index_add")
    return _reduced(x, *_slices(x, dim, index, source), reduce, include_self)


@converter("aten::index_fill")
def index_fill(x: Tensor, dim: int, index: Tensor, value: Operand) -> Tensor:
    hlo.require_at_least(1, index.ndim, "1, the highest rank of an index,")
    into = with_axis(x)
    positions = hlo.checked_index(index, into.shape[hlo.normalize_axis(dim, into.ndim)], wrap=True)
    update = fill(hlo.full([], 0, x.dtype), value)
    is_filled = hlo.scatter(
        hlo.full(into.shape, False, hlo.bool_), [positions], [dim], hlo.constant(True)
    )
    y = hlo.scatter(into, [positions], [dim], update)
    # A repeated index must not add to the value's gradient.
    once = hlo.where(is_filled, update, into)
    return hlo.reshape(straight_through(y, once), x.shape)
