"""Reading an axis between its elements. Beyond its ends, the edge goes on."""

from collections.abc import Callable, Sequence

from strop.mhlo_builder.core import dtypes
from strop.mhlo_builder.core.shapes import normalize_axis
from strop.mhlo_builder.core.sizes import Dim
from strop.mhlo_builder.core.tensor import Tensor
from strop.mhlo_builder.ops import reduction
from strop.mhlo_builder.ops.creation import iota
from strop.mhlo_builder.ops.elementwise import floor, maximum, where, widen
from strop.mhlo_builder.ops.indexing import take
from strop.mhlo_builder.ops.movement import broadcast_in_dim, expand_dims


def linear_filter(distance: Tensor) -> Tensor:
    """Return the weight of an element at this distance, which is 0 from 1 on."""
    return maximum(1 - distance, 0)


def cubic_filter(distance: Tensor, a: float = -0.75) -> Tensor:
    """Return the weight in Keys' cubic convolution with the coefficient `a`: 0 from 2 on."""
    return where(distance <= 1, _near(distance, a), where(distance < 2, _far(distance, a), 0))


def _near(distance: Tensor, a: float) -> Tensor:
    return ((a + 2) * distance - (a + 3)) * distance * distance + 1


def _far(distance: Tensor, a: float) -> Tensor:
    return ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a


def cubic_weights(t: Tensor, a: float = -0.75) -> list[Tensor]:
    """Return the weights of the elements -1, 0, 1 and 2 for a position `t` between 0 and 1."""
    return [_far(t + 1, a), _near(t, a), _near(1 - t, a), _far(2 - t, a)]


def sample_linear(x: Tensor, positions: Tensor, axis: int) -> Tensor:
    """Replace an axis by its linear interpolation at a vector of fractional positions."""
    t = positions - floor(positions)
    return _weighted(x, floor(positions), [1 - t, t], axis)


def sample_cubic(x: Tensor, positions: Tensor, axis: int, a: float = -0.75) -> Tensor:
    """Like `sample_linear`, by Keys' cubic convolution with the coefficient `a`."""
    return _weighted(x, floor(positions) - 1, cubic_weights(positions - floor(positions), a), axis)


def sample_filtered(
    x: Tensor,
    positions: Tensor,
    axis: int,
    weigh: Callable[[Tensor], Tensor],
    reach: Dim,
    *,
    exclude_outside: bool,
) -> Tensor:
    """Like `sample_linear`, averaging the elements within `reach` by `weigh` of their distance."""
    axis, centers = normalize_axis(axis, x.ndim), expand_dims(positions, 1)
    places = floor(centers) + (iota([2 * reach]) + 1 - reach).astype(centers.dtype)
    weights = weigh(abs(places - centers))
    if exclude_outside:
        weights = where((places >= 0) & (places < x.shape[axis]), weights, 0)
    total = reduction.sum(weights, 1, keepdims=True)
    picked = take(widen(x), places.astype(dtypes.int64), axis)
    shares = (weights / where(total == 0, 1, total)).astype(picked.dtype)
    spread = broadcast_in_dim(shares, picked.shape, [axis, axis + 1])
    terms = where(spread == 0, 0, picked * spread)  # no infinity from beyond the filter's reach
    return reduction.sum(terms, axis + 1).astype(x.dtype)


def _weighted(x: Tensor, first: Tensor, weights: Sequence[Tensor], axis: int) -> Tensor:
    """Sum the elements from `first` on, each times its weight."""
    axis, terms = normalize_axis(axis, x.ndim), []
    for offset, weight in enumerate(weights):
        picked = take(widen(x), first.astype(dtypes.int64) + offset, axis)
        terms.append(picked * broadcast_in_dim(weight.astype(picked.dtype), picked.shape, [axis]))
    return sum(terms[1:], terms[0]).astype(x.dtype)
