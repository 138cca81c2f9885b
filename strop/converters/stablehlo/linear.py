"""Products and convolutions. They always have the full precision that `precision_config` allows."""

from collections.abc import Sequence
from typing import Any

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.errors import UnsupportedError
from strop.mhlo_builder import DType, Tensor
from strop.mhlo_builder.ops import stablehlo

from .conventions import Ints, Stated, or_ones, pairs
from .elementwise import convert
from .shapes import sizes_of


def _alike(x: Tensor, y: Tensor, result: DType) -> tuple[Tensor, Tensor]:
    """Return the operands in the type to sum their products in."""
    if floats := [dtype for dtype in (x.dtype, y.dtype, result) if hlo.is_float(dtype)]:
        common = hlo.float64 if hlo.float64 in floats else hlo.float32
    else:
        common = hlo.int32 if result == hlo.bool_ else result
    return x.astype(common), y.astype(common)


@converter("stablehlo::dot_general")
def dot_general(
    x: Tensor,
    y: Tensor,
    *,
    dtype: DType,
    precision_config: Any = None,
    algorithm: str | None = None,
    **numbers: Ints,
) -> Tensor:
    if algorithm is not None:
        raise UnsupportedError("it names an algorithm, which decides how it rounds")
    x, y = _alike(x, y, dtype)
    return convert(stablehlo.dot_general(x, y, **numbers), dtype=dtype)


@converter("stablehlo::dot")
def dot(x: Tensor, y: Tensor, *, dtype: DType, precision_config: Any = None) -> Tensor:
    return convert(hlo.matmul(*_alike(x, y, dtype)), dtype=dtype)


@converter("stablehlo::convolution")
def convolution(
    x: Tensor,
    weight: Tensor,
    *,
    input_batch_dimension: int,
    input_feature_dimension: int,
    input_spatial_dimensions: Ints,
    kernel_input_feature_dimension: int,
    kernel_output_feature_dimension: int,
    kernel_spatial_dimensions: Ints,
    output_batch_dimension: int,
    output_feature_dimension: int,
    output_spatial_dimensions: Ints,
    feature_group_count: int,
    batch_group_count: int,
    window_strides: Ints | None = None,
    padding: Any = None,
    lhs_dilation: Ints | None = None,
    rhs_dilation: Ints | None = None,
    window_reversal: Sequence[bool] = (),
    precision_config: Any = None,
    shape: Stated,
    dtype: DType,
) -> Tensor:
    rank = x.ndim - 2
    if 0 in (*shape, *weight.shape) and None not in shape:
        return hlo.full(shape, 0, dtype)
    x, weight = _alike(x, weight, dtype)
    x = hlo.transpose(
        x, [input_batch_dimension, input_feature_dimension, *input_spatial_dimensions]
    )
    features = kernel_output_feature_dimension, kernel_input_feature_dimension
    weight = hlo.transpose(weight, [*features, *kernel_spatial_dimensions])
    weight = hlo.flip(weight, [axis for axis, flips in enumerate(window_reversal, 2) if flips])
    x = hlo.pad(x, pairs(padding, rank), 0, [step - 1 for step in or_ones(lhs_dilation, rank)])
    steps = or_ones(window_strides, rank), or_ones(rhs_dilation, rank)
    window = hlo.Window(weight.shape[2:], *steps, [(0, 0)] * rank)
    x, groups = _batch_as_features(x, batch_group_count), feature_group_count * batch_group_count
    y = convert(hlo.convolution(x, weight, None, window, groups), dtype=dtype)
    places = [output_batch_dimension, output_feature_dimension, *output_spatial_dimensions]
    return hlo.move_axes(y, range(y.ndim), places)


def _batch_as_features(x: Tensor, groups: int) -> Tensor:
    """Turn groups of the batch into groups of the features."""
    if groups == 1:
        return x
    batch, features, *spatial = x.shape
    parts = hlo.swap_axes(hlo.reshape(x, [groups, batch // groups, features, *spatial]), 0, 1)
    return hlo.reshape(parts, [batch // groups, groups * features, *spatial])


@converter("stablehlo::dynamic_conv")
def dynamic_conv(
    x: Tensor, weight: Tensor, padding: Tensor, *, shape: Stated, dtype: DType, **attributes: Any
) -> Tensor:
    return convolution(x, weight, padding=sizes_of(padding), shape=shape, dtype=dtype, **attributes)
