"""Reading at positions that tensors give. Negative positions count from the end."""

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.mhlo_builder import Tensor
from strop.mhlo_builder.ops.movement import unstack

from .conventions import one_of


def checked_positions(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    return hlo.checked_index(indices, x.shape[hlo.normalize_axis(axis, x.ndim)], wrap=True)


@converter("onnx::Gather")
def gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return hlo.take(x, checked_positions(x, indices, axis), axis)


@converter("onnx::GatherElements", since=11)
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return hlo.take_along_axis(x, checked_positions(x, indices, axis), axis)


@converter("onnx::GatherND", since=11)
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    hlo.require_at_least(batch_dims, 0, "batch_dims")
    hlo.require_at_least(min(x.ndim, indices.ndim), batch_dims + 1, "the rank of each input")
    shape = indices.shape[:-1]
    positions = [hlo.iota(shape, axis) for axis in range(batch_dims)]
    for axis in range(batch_dims):
        hlo.require_equal(x.shape[axis], shape[axis], "the data's and the indices' batch sizes")
    for axis, column in enumerate(unstack(indices, -1), batch_dims):
        positions.append(checked_positions(x, column, axis))
    return hlo.gather(x, positions, range(len(positions)))


@converter("onnx::ReverseSequence", since=10)
def reverse_sequence(
    x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0
) -> Tensor:
    one_of("pair batch_axis, time_axis", (batch_axis, time_axis), (0, 1), (1, 0))
    hlo.require_at_least(x.ndim, 2, "the rank of the input")
    hlo.require_equal(lengths.size, x.shape[batch_axis], "the numbers of lengths and of sequences")
    grid, steps = x.shape[:2], x.shape[time_axis]
    fits = (lengths >= 0) & (lengths <= steps)
    hlo.check(fits, "a sequence's length is {}, but there are {} steps", lengths, steps)
    length, time = hlo.broadcast_in_dim(lengths, grid, [batch_axis]), hlo.iota(grid, time_axis)
    source = hlo.where(time < length, length - 1 - time, time)
    return hlo.gather(x, [hlo.iota(grid, batch_axis), source], [batch_axis, time_axis])
