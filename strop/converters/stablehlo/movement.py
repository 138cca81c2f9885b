"""Operations that make or move elements, each in its static and its dynamic form."""

from typing import Any

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.errors import UnsupportedError
from strop.mhlo_builder import DType, Tensor
from strop.mhlo_builder.core.opcodes import Op
from strop.mhlo_builder.ops import stablehlo
from strop.mhlo_builder.ops.movement import strided_slice

from .conventions import Dims, Ints, Stated, custom_call
from .indexing import window_at
from .shapes import sizes_of

for _name, _function in stablehlo.OPERATIONS.items():
    converter(f"stablehlo::{_name}")(_function)

_PLACEMENTS = "Sharding", "LayoutConstraint", "annotate_device_placement"


@converter("stablehlo::optimization_barrier", "sdy::sharding_constraint", "sdy::reshard")
@converter(*map(custom_call, _PLACEMENTS), custom_call("xla.sdy.FuncResultSharding"))
def annotation(*operands: Tensor, **_: Any) -> tuple[Tensor, ...]:
    return operands


@converter(custom_call("AllocateBuffer"))
def allocate(*, shape: Stated, dtype: DType) -> Tensor:
    return hlo.full(_static(shape), 0, dtype)


def _static(shape: Stated) -> Ints:
    if None in shape:
        raise UnsupportedError("its result has a size that nothing gives")
    return shape


@converter("stablehlo::iota")
def iota(*, iota_dimension: int, shape: Dims, dtype: DType) -> Tensor:
    return hlo.iota(shape, iota_dimension, dtype)


@converter("stablehlo::dynamic_iota")
def dynamic_iota(sizes: Tensor, *, iota_dimension: int, dtype: DType) -> Tensor:
    return hlo.iota(sizes_of(sizes), iota_dimension, dtype)


@converter("stablehlo::reshape")
def reshape(x: Tensor, *, shape: Stated) -> Tensor:
    return hlo.reshape(x, _static(shape))


@converter("stablehlo::dynamic_reshape")
def dynamic_reshape(x: Tensor, sizes: Tensor) -> Tensor:
    return hlo.reshape(x, sizes_of(sizes))


@converter("stablehlo::broadcast_in_dim")
def broadcast_in_dim(x: Tensor, *, broadcast_dimensions: Ints, shape: Stated) -> Tensor:
    axes = sorted(broadcast_dimensions)
    x = hlo.transpose(x, [*map(broadcast_dimensions.index, axes)])
    return hlo.broadcast_in_dim(x, _static(shape), axes)


@converter("stablehlo::dynamic_broadcast_in_dim")
def dynamic_broadcast_in_dim(
    x: Tensor,
    sizes: Tensor,
    *,
    broadcast_dimensions: Ints,
    known_expanding_dimensions: Ints = (),
    known_nonexpanding_dimensions: Ints = (),
) -> Tensor:
    return broadcast_in_dim(x, broadcast_dimensions=broadcast_dimensions, shape=sizes_of(sizes))


@converter("stablehlo::slice")
def static_slice(x: Tensor, *, start_indices: Dims, limit_indices: Dims, strides: Ints) -> Tensor:
    for start, limit, size, stride in zip(
        start_indices, limit_indices, x.shape, strides, strict=True
    ):
        hlo.require_at_least(start, 0, "a slice's start")
        hlo.require_at_least(limit, start, "a slice's limit")
        hlo.require_at_least(size, limit, "the size of a sliced axis")
        hlo.require_at_least(stride, 1, "a slice's stride")
    return strided_slice(x, start_indices, limit_indices, strides)


@converter("stablehlo::real_dynamic_slice")
def real_dynamic_slice(x: Tensor, starts: Tensor, limits: Tensor, steps: Tensor) -> Tensor:
    strides = [*map(hlo.fixed, sizes_of(steps))]
    if starts.varies and limits.op == Op.ADD and limits.operands[0] is starts:
        # This is how JAX spells a dynamic_slice of symbolic lengths.
        lengths, origin = sizes_of(limits.operands[1]), [0] * x.ndim
        x = window_at(x, [hlo.take(starts, hlo.constant(n), 0) for n in range(x.ndim)], lengths)
        return static_slice(x, start_indices=origin, limit_indices=lengths, strides=strides)
    first, last = sizes_of(starts), sizes_of(limits)
    return static_slice(x, start_indices=first, limit_indices=last, strides=strides)


@converter("stablehlo::dynamic_pad")
def dynamic_pad(x: Tensor, value: Tensor, low: Tensor, high: Tensor, interior: Tensor) -> Tensor:
    gaps = [*map(hlo.fixed, sizes_of(interior))]
    hlo.require_at_least(min(gaps, default=0), 0, "the padding between elements")
    return hlo.pad(x, list(zip(sizes_of(low), sizes_of(high), strict=True)), value, gaps)
