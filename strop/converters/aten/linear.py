"""Matrix products and attention."""

from collections.abc import Sequence

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.errors import UnsupportedError
from strop.mhlo_builder import Scalar, Tensor

from .conventions import promoted


def require_same_type(*tensors: Tensor | None) -> None:
    if len(types := {str(x.dtype) for x in tensors if x is not None}) > 1:
        raise hlo.ShapeError(f"the element types {' and '.join(sorted(types))} differ")


@converter("aten::matmul")
def matmul(x: Tensor, y: Tensor) -> Tensor:
    return x @ y


@converter("aten::mm.default")
def mm(x: Tensor, y: Tensor) -> Tensor:
    if not x.ndim == y.ndim == 2:
        raise hlo.ShapeError(f"{x} and {y} must both be matrices")
    return x @ y


@converter("aten::bmm.default")
def bmm(x: Tensor, y: Tensor) -> Tensor:
    if not x.ndim == y.ndim == 3:
        raise hlo.ShapeError(f"{x} and {y} must both be batches of matrices")
    return hlo.dot_general(x, y, ([2], [1]), ([0], [0]))


@converter("aten::outer")
def outer(x: Tensor, y: Tensor) -> Tensor:
    if not x.ndim == y.ndim == 1:
        raise hlo.ShapeError(f"{x} and {y} must both be vectors")
    return hlo.multiply(*promoted(hlo.expand_dims(x, 1), y))


@converter("aten::einsum.default")
def einsum(equation: str, tensors: Sequence[Tensor], *, path: list[int] | None = None) -> Tensor:
    """The path only orders the work."""
    require_same_type(*tensors)
    return hlo.einsum(equation, tensors)


@converter("aten::linear")
def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    require_same_type(x, weight, bias)
    y = hlo.dot_general(hlo.widen(x), hlo.widen(weight), ([-1], [-1]))
    return (y if bias is None else y + hlo.widen(bias)).astype(x.dtype)


@converter("aten::addmm.default", "aten::baddbmm.default")
def addmm(x: Tensor, a: Tensor, b: Tensor, *, beta: Scalar = 1, alpha: Scalar = 1) -> Tensor:
    require_same_type(x, a, b)
    y = (hlo.widen(a) @ hlo.widen(b)) * hlo.constant(alpha, hlo.compute_type(x.dtype))
    added = hlo.broadcast_to(hlo.widen(x), y.shape)
    # With a beta of 0 the input is not read, so its NaNs do not count.
    return (y if beta == 0 else y + added * hlo.constant(beta, y.dtype)).astype(x.dtype)


@converter("aten::scaled_dot_product_attention")
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    dropout: float,
    is_causal: bool,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    if dropout:
        raise UnsupportedError("attention with dropout is random; call .eval() on the model first")
    if enable_gqa:
        heads = query.shape[hlo.normalize_axis(-3, query.ndim)]
        key, value = hlo.repeat_heads(key, heads), hlo.repeat_heads(value, heads)
    return hlo.attention(query, key, value, mask, causal=is_causal, scale=scale)
