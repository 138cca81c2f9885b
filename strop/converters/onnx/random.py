"""Random numbers. ONNX names no generator, so ours give other numbers than any runtime's."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx.helper import np_dtype_to_tensor_dtype

from strop import mhlo_builder as hlo
from strop.converters.registry import converter, current_node, for_each
from strop.mhlo_builder import Dim, Tensor
from strop.mhlo_builder.composites.random import categorical, uniform_between
from strop.mhlo_builder.core.dtypes import compute_type
from strop.mhlo_builder.core.shapes import require_rank

from .conventions import element_type, scalar


def _seed(seed: float | None) -> int | None:
    return None if seed is None else np.float64(seed).view(np.uint64).item()


def _float_type(code: int) -> hlo.DType:
    if not hlo.is_float(dtype := element_type(code)):
        raise hlo.ShapeError(f"random numbers cannot be {dtype}")
    return dtype


@converter("onnx::RandomNormal")
def random_normal(
    *,
    shape: Sequence[Dim],
    dtype: int = 1,
    mean: float = 0,
    scale: float = 1,
    seed: float | None = None,
) -> Tensor:
    wide = compute_type(_float_type(dtype))
    return (hlo.random_normal(shape, wide, _seed(seed)) * scale + mean).astype(element_type(dtype))


@converter("onnx::RandomUniform")
def random_uniform(
    *,
    shape: Sequence[Dim],
    dtype: int = 1,
    low: float = 0,
    high: float = 1,
    seed: float | None = None,
) -> Tensor:
    return uniform_between(shape, _float_type(dtype), low, high, _seed(seed))


@for_each({"onnx::RandomNormalLike": random_normal, "onnx::RandomUniformLike": random_uniform})
def like(draw: Callable[..., Tensor], x: Tensor, *, dtype: int = 0, **options: Any) -> Tensor:
    return draw(shape=x.shape, dtype=dtype or np_dtype_to_tensor_dtype(x.dtype), **options)


@converter("onnx::Bernoulli", since=15)
def bernoulli(x: Tensor, *, dtype: int | None = None, seed: float | None = None) -> Tensor:
    """Its function body has the comparison the wrong way round."""
    drawn = hlo.random_uniform(x.shape, compute_type(x.dtype), _seed(seed)) < hlo.widen(x)
    return drawn.astype(x.dtype if dtype is None else element_type(dtype))


@converter("onnx::Multinomial", since=7)
def multinomial(
    x: Tensor, *, dtype: int = 6, sample_size: int = 1, seed: float | None = None
) -> Tensor:
    require_rank(x, 2, "the input")
    weights = hlo.softmax(x.astype(hlo.float64), 1)
    return categorical(weights, sample_size, _seed(seed)).astype(element_type(dtype))


@converter("onnx::Dropout", since=7)
def dropout(
    x: Tensor,
    rate: Tensor | None,
    training: Tensor | None,
    *,
    ratio: float = 0.5,
    seed: int | None = None,
) -> tuple[Tensor, Tensor]:
    if training is None or not scalar(training):
        return x, hlo.full(x.shape, 1, hlo.bool_ if (current_node().opset or 0) >= 10 else x.dtype)
    wide = hlo.widen(x)
    share = hlo.full([], 0.5 if rate is None else hlo.reshape(rate, []), wide.dtype)
    hlo.check((share >= 0) & (share < 1), "the ratio must be at least 0 and below 1")
    kept = hlo.random_uniform(x.shape, wide.dtype, seed) >= share
    return (wide * kept.astype(wide.dtype) / (1 - share)).astype(x.dtype), kept
