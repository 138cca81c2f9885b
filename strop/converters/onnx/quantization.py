"""Quantized operators. Sums of products are exact, in int32."""

from collections.abc import Sequence
from typing import Any

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.errors import ModelError, UnsupportedError
from strop.mhlo_builder import Tensor
from strop.mhlo_builder.composites.quantized import gguf
from strop.mhlo_builder.composites.quantized.quantization import (
    centered,
    centered_matmul,
    dequantize,
    quantize_to_fit,
    repeat_blocks,
    to_codes,
)
from strop.mhlo_builder.core import dtypes
from strop.mhlo_builder.core.shapes import require_rank
from strop.mhlo_builder.core.sizes import product
from strop.mhlo_builder.ops.custom_gradients import no_derivative

from .conventions import element_type, one_of, optional_scalar
from .windows import conv


def spread(parameter: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """Make a scale or a zero point per tensor, per axis or per block broadcast against `x`."""
    hlo.require_at_least(block_size, 0, "block_size")
    if parameter.ndim <= 1 and hlo.same_size(parameter.size, 1):
        return hlo.reshape(parameter, [])
    axis = hlo.normalize_axis(axis, x.ndim)
    require_rank(parameter, x.ndim if block_size else 1, "a scale or a zero point")
    if block_size:
        return hlo.broadcast_to(repeat_blocks(parameter, axis, block_size, x.shape[axis]), x.shape)
    hlo.require_equal(parameter.size, x.shape[axis], f"the scale's size and that of axis {axis}")
    return hlo.broadcast_in_dim(parameter, x.shape, [axis])


@converter("onnx::QuantizeLinear", since=10)
def quantize_linear(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Tensor:
    dtype = (
        element_type(output_dtype) if output_dtype else hlo.uint8 if zero is None else zero.dtype
    )
    if zero is not None and zero.dtype != dtype:
        raise ModelError(f"the zero point is {zero.dtype}, but output_dtype is {dtype}")
    if dtype not in (hlo.int8, hlo.uint8, hlo.int16, hlo.uint16, *dtypes.NARROW):
        raise ModelError(f"cannot quantize to {dtype}")
    working = element_type(precision) if precision else scale.dtype
    if not hlo.is_float(working) or working in dtypes.NARROW:
        working = hlo.float64 if x.dtype == hlo.int32 else hlo.float32
    steps = x.astype(working) / spread(scale, x, axis, block_size).astype(working)
    zero = None if zero is None else spread(zero, x, axis, block_size)
    if saturate or hlo.is_integer(dtype):
        return to_codes(steps, zero, dtype)
    return no_derivative(
        (steps if zero is None else steps + zero.astype(working)).astype(dtype), steps
    )


@converter("onnx::DequantizeLinear", since=10)
def dequantize_linear(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    dtype = element_type(output_dtype) if output_dtype else scale.dtype
    if dtype not in (hlo.float32, hlo.float16, hlo.bfloat16):
        raise ModelError(f"cannot dequantize to {dtype}; set output_dtype to a wider float")
    zero = None if zero is None else spread(zero, x, axis, block_size)
    return dequantize(x, spread(scale, x, axis, block_size), zero).astype(dtype)


converter("onnx::DynamicQuantizeLinear", since=11)(quantize_to_fit)


@converter("onnx::DequantizePacked", since=29)
def dequantize_packed(
    x: Tensor, *, format: str, shape: Sequence[int], output_dtype: int = 1
) -> Tensor:
    one_of("output_dtype", output_dtype, 1, 10, 11, 16)
    family, _, name = format.partition(":")
    if family != "gguf" or (layout := gguf.FORMATS.get(name)) is None:
        raise UnsupportedError(f"the format {format!r} is not among gguf:{', '.join(gguf.FORMATS)}")
    if not shape or min(shape) < 0 or shape[-1] % layout.elements:
        raise ModelError(f"the shape {shape} does not have rows of whole {format} blocks")
    count = product(shape) // layout.elements
    require_rank(x, 1, "the packed input")
    hlo.require_equal(x.size, count * layout.size, "the bytes given and those that the shape needs")
    numbers = layout.decode(hlo.reshape(x, [count, layout.size]))
    return hlo.reshape(numbers, shape).astype(element_type(output_dtype))


def per_row(parameter: Tensor) -> Tensor:
    """A vector of scales or zero points for a product's first operand has one per row."""
    return hlo.expand_dims(parameter, 1) if parameter.ndim == 1 else parameter


@converter("onnx::MatMulInteger", since=10)
def matmul_integer(a: Tensor, b: Tensor, a_zero: Tensor | None, b_zero: Tensor | None) -> Tensor:
    return centered_matmul(a, None if a_zero is None else per_row(a_zero), b, b_zero)


def product_scale(a: Tensor, a_scale: Tensor, b: Tensor, b_scale: Tensor) -> Tensor:
    """Return the scale of `a @ b`, which lacks an axis for each operand that is a vector."""
    rows = hlo.reshape(a_scale, []) if a.ndim == 1 else per_row(a_scale)
    scale = hlo.widen(rows) * hlo.widen(b_scale)
    if b.ndim == 1 and scale.ndim:
        return hlo.squeeze(scale, -1)
    return hlo.squeeze(scale, -2) if a.ndim == 1 and scale.ndim > 1 else scale


@converter("onnx::QLinearMatMul", since=10)
def qlinear_matmul(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
) -> Tensor:
    total = matmul_integer(a, b, a_zero, b_zero).astype(hlo.float32)
    factor = product_scale(a, a_scale, b, b_scale) / hlo.widen(hlo.reshape(scale, []))
    steps = total * hlo.broadcast_to(factor, total.shape)
    return to_codes(steps, hlo.reshape(zero, []), zero.dtype)


def _integer_conv(
    x: Tensor,
    x_zero: Tensor | None,
    weight: Tensor,
    weight_zero: Tensor | None,
    bias: Tensor | None,
    options: dict[str, Any],
) -> Tensor:
    x = centered(x, optional_scalar(x_zero))
    weight = centered(weight, None if weight_zero is None else spread(weight_zero, weight, 0))
    return conv(x, weight, bias, **options)


@converter("onnx::ConvInteger", since=10)
def conv_integer(
    x: Tensor, weight: Tensor, x_zero: Tensor | None, weight_zero: Tensor | None, **options: Any
) -> Tensor:
    return _integer_conv(x, x_zero, weight, weight_zero, None, options)


@converter("onnx::QLinearConv", since=10)
def qlinear_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    weight: Tensor,
    weight_scale: Tensor,
    weight_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
    bias: Tensor | None,
    **options: Any,
) -> Tensor:
    total = _integer_conv(x, x_zero, weight, weight_zero, bias, options).astype(hlo.float32)
    factor = hlo.reshape(x_scale, []) * weight_scale / hlo.reshape(scale, [])
    return to_codes(total * spread(factor, total, 1), hlo.reshape(zero, []), zero.dtype)
