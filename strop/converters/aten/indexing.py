"""Reading at positions that tensors give."""

from collections.abc import Sequence

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.errors import UnsupportedError
from strop.mhlo_builder import Dim, Tensor
from strop.mhlo_builder.composites.normalization import p_norm
from strop.mhlo_builder.core.shapes import require_rank, require_shape
from strop.mhlo_builder.ops.movement import ravel, unstack
from strop.mhlo_builder.ops.sort import flat_nonzero

from .conventions import with_axis

Indices = Sequence[Tensor | None]


@converter("aten::embedding")
def embedding(
    weight: Tensor, ids: Tensor, padding_idx: int, scale_grad_by_freq: bool, sparse: bool
) -> Tensor:
    """The options only affect the gradient, which is always dense."""
    require_rank(weight, 2, "an embedding")
    count = weight.shape[0]
    ids = hlo.checked_index(ids, count, wrap=False)
    rows = hlo.take(weight, ids, 0)
    if padding_idx == -1 and not scale_grad_by_freq:
        return rows
    share = (ids != padding_idx).astype(rows.dtype)
    if scale_grad_by_freq:
        uses = hlo.scatter(hlo.full([count], 0, rows.dtype), [ids], [0], share * 0 + 1, "add")
        share /= hlo.take(uses, ids, 0)
    return _scaling_gradient(rows, hlo.expand_dims(share, -1))


@hlo.custom_vjp(lambda g, x, share: (hlo.where(share == 0, 0, g * share), None))
def _scaling_gradient(x: Tensor, share: Tensor) -> Tensor:
    return x


@converter("aten::embedding_renorm")
def embedding_renorm(weight: Tensor, ids: Tensor, limit: float, order: float) -> Tensor:
    """Shrink the rows in use to a norm of at most `limit`."""
    require_rank(weight, 2, "an embedding")
    rows, wide = hlo.checked_index(ids, weight.shape[0], wrap=True), hlo.widen(weight)
    is_used = hlo.scatter(
        hlo.full([weight.shape[0], 1], False, hlo.bool_), [rows], [0], hlo.constant(True)
    )
    norm = p_norm(wide, order, 1, keepdims=True)
    shrunk = wide * (limit / (norm + 1e-7))
    return hlo.where(is_used & (norm > limit), shrunk, wide).astype(weight.dtype)


@converter("aten::index_select.default")
def index_select(x: Tensor, dim: int, index: Tensor) -> Tensor:
    hlo.require_at_least(1, index.ndim, "1, the highest rank of an index,")
    source = with_axis(x)
    size = source.shape[hlo.normalize_axis(dim, source.ndim)]
    picked = hlo.take(source, hlo.checked_index(with_axis(index), size, wrap=False), dim)
    return picked if x.ndim else hlo.reshape(picked, [])


@converter("aten::gather.default")
def gather(x: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False) -> Tensor:
    source = with_axis(x)
    size = source.shape[hlo.normalize_axis(dim, source.ndim)]
    if index.size == 0:
        return hlo.full(index.shape, 0, x.dtype)
    positions = hlo.checked_index(with_axis(index), size, wrap=False)
    return hlo.reshape(hlo.take_along_axis(source, positions, dim), index.shape)


@converter("aten::take")
def take(x: Tensor, index: Tensor) -> Tensor:
    return hlo.take(ravel(x), hlo.checked_index(index, x.size, wrap=True), 0)


def is_mask(index: Tensor) -> bool:
    return index.dtype in (hlo.bool_, hlo.uint8)


def by_first_axis(x: Tensor, indices: Indices) -> dict[int, Tensor]:
    """Return each index under the first axis that it applies to. A mask covers several."""
    axis, found = 0, {}
    for index in indices:
        covered = index.shape if index is not None and is_mask(index) else None
        if covered == ():
            raise UnsupportedError("a mask without axes is not supported")
        count = len(covered) if covered else 1
        hlo.require_at_least(x.ndim, axis + count, "the rank of the indexed tensor")
        if covered:
            require_shape(covered, x.shape[axis : axis + count], "the mask")
        if index is not None:
            found[axis] = index
        axis += count
    return found


def positions_in(x: Tensor, indices: Indices) -> tuple[list[Tensor], list[int]]:
    """Return checked positions, and their axes."""
    found: dict[int, Tensor] = {}
    for axis, index in by_first_axis(x, indices).items():
        if is_mask(index):
            found.update(enumerate(unstack(hlo.nonzero(index), 1), axis))
        else:
            found[axis] = hlo.checked_index(index, x.shape[axis], wrap=True)
    return list(found.values()), list(found)


def place_of(axes: Sequence[int]) -> int:
    """Return where the indices' axes go: first, if a slice lies between the indexed ones."""
    return 0 if axes[-1] - axes[0] >= len(axes) else axes[0]


@converter("aten::index.Tensor", "aten::index.Tensor_hacked_twin", "aten::_unsafe_index")
def index(x: Tensor, indices: Indices) -> Tensor:
    positions, axes = positions_in(x, indices)
    if not axes:
        return x
    picked, first = hlo.gather(x, positions, axes), place_of(axes)
    count = picked.ndim - (x.ndim - len(axes))
    return hlo.move_axes(picked, range(count), range(first, first + count))


def require_mask(mask: Tensor) -> None:
    if mask.dtype != hlo.bool_:
        raise hlo.ShapeError(f"a mask must be bool, not {mask.dtype}")


@converter("aten::masked_select")
def masked_select(x: Tensor, mask: Tensor) -> Tensor:
    require_mask(mask)
    x, mask = hlo.broadcast(x, mask)
    return hlo.take(ravel(x), flat_nonzero(mask), 0)


converter("aten::nonzero", "aten::argwhere")(hlo.nonzero)


@converter("aten::nonzero_numpy", "aten::where.default")
def nonzero_by_axis(x: Tensor) -> list[Tensor]:
    return unstack(hlo.nonzero(with_axis(x)), 1)


@converter("aten::nonzero_static")
def nonzero_static(x: Tensor, *, size: Dim, fill_value: int = -1) -> Tensor:
    blank = hlo.full([size, x.ndim], fill_value, hlo.int64)
    if x.ndim == 0:
        return blank
    found = ravel(x).astype(hlo.bool_)
    rows = hlo.where(found, hlo.cumulative(found.astype(hlo.int64), "add", 0) - 1, -1)
    points = hlo.stack([ravel(hlo.iota(x.shape, axis)) for axis in range(x.ndim)], 1)
    return hlo.scatter(blank, [rows], [0], points, unique=True)
