"""Activations, and products and convolutions with a neighbour folded in."""

from collections.abc import Sequence
from typing import Any

from strop import mhlo_builder as hlo
from strop.converters.registry import converter, for_each
from strop.errors import UnsupportedError
from strop.mhlo_builder import Tensor

from .. import activations
from ..conventions import with_options_of
from ..linear import gemm
from ..windows import conv
from .normalization import wide_sum


@for_each({("com.microsoft::Gelu", "com.microsoft::BiasGelu"): False})
@for_each({"com.microsoft::FastGelu": True})
def gelu(is_fast: bool, x: Tensor, bias: Tensor | None) -> Tensor:
    return hlo.gelu(wide_sum(x, bias), approximate=is_fast).astype(x.dtype)


@converter("com.microsoft::QuickGelu")
def quick_gelu(x: Tensor, *, alpha: float = 1.702) -> Tensor:
    return activations.swish(x, alpha=alpha)


def _transposed(x: Tensor, matrix: int, batch: int) -> Tensor:
    """With `batch`, the first axis is the matrix's rows."""
    x = hlo.move_axes(x, 0, -2) if batch else x
    return hlo.swap_axes(x, -1, -2) if matrix and x.ndim > 1 else x


@converter("com.microsoft::FusedMatMul", "com.microsoft::TransposeMatMul")
def fused_matmul(
    a: Tensor,
    b: Tensor,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Tensor:
    left, right = _transposed(a, transA, transBatchA), _transposed(b, transB, transBatchB)
    return (hlo.widen(left) @ hlo.widen(right) * alpha).astype(a.dtype)


_ACTIVATIONS: activations.Named = {
    **activations.BY_NAME,
    "": (lambda x: x, ()),
    "HardSwish": (activations.hard_swish, ()),
    "ThresholdedRelu": (activations.thresholded_relu, ["alpha"]),
    "Selu": (activations.selu, ["alpha", "gamma"]),
    "Clip": (hlo.clamp, ["low", "high"]),
}


def _activated(x: Tensor, name: str, parameters: Sequence[float]) -> Tensor:
    function, keys = _ACTIVATIONS.get(name, (None, ()))
    if function is None or (keys and len(keys) != len(parameters)):
        raise UnsupportedError(f"the activation {name} with {list(parameters)} is not supported")
    return function(x, **dict(zip(keys, parameters, strict=False)))


@converter("com.microsoft::FusedGemm")
@with_options_of(gemm)
def fused_gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None,
    *,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    **options: Any,
) -> Tensor:
    given = [p for p in (activation_alpha, activation_beta, activation_gamma) if p is not None]
    return _activated(gemm(a, b, c, **options), activation, given)


@converter("com.microsoft::FusedConv")
@with_options_of(conv)
def fused_conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    **options: Any,
) -> Tensor:
    y = wide_sum(conv(x, weight, bias, **options), residual)
    return _activated(y, activation, activation_params).astype(x.dtype)
