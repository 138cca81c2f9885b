"""Reading at positions that tensors give."""

from collections.abc import Sequence

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.errors import UnsupportedError
from strop.mhlo_builder import Tensor


def _with_axis(x: Tensor) -> Tensor:
    return x if x.ndim else hlo.reshape(x, [1])


@converter("aten::embedding")
def embedding(
    weight: Tensor, ids: Tensor, padding_idx: int, scale_grad_by_freq: bool, sparse: bool
) -> Tensor:
    """The options only affect the gradient."""
    hlo.require_equal(weight.ndim, 2, "an embedding's rank and 2")
    return hlo.take(weight, hlo.checked_index(ids, weight.shape[0], wrap=False), 0)


@converter("aten::index_select.default")
def index_select(x: Tensor, dim: int, index: Tensor) -> Tensor:
    hlo.require_at_least(1, index.ndim, "1, the highest rank of an index,")
    source = _with_axis(x)
    size = source.shape[hlo.normalize_axis(dim, source.ndim)]
    picked = hlo.take(source, hlo.checked_index(_with_axis(index), size, wrap=False), dim)
    return picked if x.ndim else hlo.reshape(picked, [])


@converter("aten::gather.default")
def gather(x: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False) -> Tensor:
    source = _with_axis(x)
    size = source.shape[hlo.normalize_axis(dim, source.ndim)]
    if index.size == 0:
        return hlo.full(index.shape, 0, x.dtype)
    positions = hlo.checked_index(_with_axis(index), size, wrap=False)
    return hlo.reshape(hlo.take_along_axis(source, positions, dim), index.shape)


@converter("aten::index.Tensor", "aten::index.Tensor_hacked_twin")
def index(x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    given = {axis: item for axis, item in enumerate(indices) if item is not None}
    if any(item.dtype in (hlo.bool_, hlo.uint8) for item in given.values()):
        raise UnsupportedError("indexing with a mask gives a size that depends on the data")
    hlo.require_at_least(x.ndim, len(indices), "the rank of the indexed tensor")
    if not (axes := list(given)):
        return x
    positions = [hlo.checked_index(item, x.shape[axis], wrap=True) for axis, item in given.items()]
    picked = hlo.gather(x, positions, axes)
    if axes[-1] - axes[0] >= len(axes):  # a slice lies between them, so their axes stay first
        return picked
    count = picked.ndim - (x.ndim - len(axes))
    return hlo.move_axes(picked, range(count), range(axes[0], axes[0] + count))
