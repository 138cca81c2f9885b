"""Reading at positions that tensors give. Negative positions count from the end."""

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.mhlo_builder import Tensor


def _positions(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    return hlo.checked_index(indices, x.shape[hlo.normalize_axis(axis, x.ndim)], wrap=True)


@converter("onnx::Gather")
def gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return hlo.take(x, _positions(x, indices, axis), axis)


@converter("onnx::GatherElements", since=11)
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return hlo.take_along_axis(x, _positions(x, indices, axis), axis)


@converter("onnx::GatherND", since=11)
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    hlo.require_at_least(batch_dims, 0, "batch_dims")
    hlo.require_at_least(min(x.ndim, indices.ndim), batch_dims + 1, "the rank of each input")
    *shape, count = indices.shape
    positions = [hlo.iota(shape, axis) for axis in range(batch_dims)]
    for axis in range(batch_dims):
        hlo.require_equal(x.shape[axis], shape[axis], "the data's and the indices' batch sizes")
    for number in range(hlo.fixed(count)):
        column = hlo.squeeze(hlo.narrow(indices, -1, number, 1), -1)
        positions.append(_positions(x, column, batch_dims + number))
    return hlo.gather(x, positions, range(len(positions)))
