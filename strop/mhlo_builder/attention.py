"""Scaled dot-product attention."""

import math

from . import dtypes
from .creation import constant, iota
from .elementwise import exp, rsqrt, where, widen
from .facts import ShapeError
from .movement import broadcast_in_dim, broadcast_to, reshape, swap_axes
from .reduction import amax, sum
from .shapes import require_equal
from .sizes import Dim
from .tensor import Tensor


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    *,
    causal: bool = False,
    scale: float | None = None,
) -> Tensor:
    """Attend over (..., positions, features). A query that may see no key gives zeros.

    A bool mask keeps the keys where it is true, and any other is added to the scores.
    """
    if min(query.ndim, key.ndim, value.ndim) < 2 or not query.dtype == key.dtype == value.dtype:
        raise ShapeError(f"cannot attend with {query}, {key} and {value}")
    scores = widen(query) @ swap_axes(widen(key), -1, -2)
    features = query.shape[-1]
    if scale is None and isinstance(features, int) and features:
        scale = 1 / math.sqrt(features)
    scores = scores * (rsqrt(constant(features, scores.dtype)) if scale is None else scale)
    if causal:
        square = scores.shape[-2:]
        scores = where(iota(square, 1) <= iota(square, 0), scores, -math.inf)
    if mask is not None:  # added, not selected with: a masked NaN spreads in the frameworks too
        zero = constant(0, scores.dtype)
        bias = where(mask, zero, -math.inf) if mask.dtype == dtypes.bool_ else mask
        scores = scores + broadcast_to(bias.astype(scores.dtype), scores.shape)
    top = amax(scores, -1, keepdims=True)
    weights = exp(scores - where(top == -math.inf, 0, top))
    total = sum(weights, -1, keepdims=True)
    return ((weights @ widen(value)) * where(total == 0, 0, 1 / total)).astype(query.dtype)


def repeat_heads(x: Tensor, heads: Dim) -> Tensor:
    """Give keys or values of (..., groups, positions, features) one copy per head of a group."""
    if x.ndim < 3:
        raise ShapeError(f"{x} has no axis of heads")
    *batch, groups, positions, features = x.shape
    require_equal(heads % groups, 0, "the heads left over by the groups and 0")
    shape = [*batch, groups, heads // groups, positions, features]
    copies = broadcast_in_dim(x, shape, [*range(x.ndim - 2), x.ndim - 1, x.ndim])
    return reshape(copies, [*batch, heads, positions, features])
