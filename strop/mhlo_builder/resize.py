"""Reading an axis between its elements. Beyond its ends, the edge goes on."""

from collections.abc import Sequence

from . import dtypes
from .elementwise import floor, widen
from .indexing import take
from .movement import broadcast_in_dim
from .shapes import normalize_axis
from .tensor import Tensor


def sample_linear(x: Tensor, positions: Tensor, axis: int) -> Tensor:
    """Replace an axis by its linear interpolation at a vector of fractional positions."""
    t = positions - floor(positions)
    return _weighted(x, floor(positions), [1 - t, t], axis)


def sample_cubic(x: Tensor, positions: Tensor, axis: int, a: float = -0.75) -> Tensor:
    """Like `sample_linear`, by Keys' cubic convolution with the coefficient `a`."""

    def near(distance: Tensor) -> Tensor:
        return ((a + 2) * distance - (a + 3)) * distance * distance + 1

    def far(distance: Tensor) -> Tensor:
        return ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a

    t = positions - floor(positions)
    return _weighted(x, floor(positions) - 1, [far(t + 1), near(t), near(1 - t), far(2 - t)], axis)


def _weighted(x: Tensor, first: Tensor, weights: Sequence[Tensor], axis: int) -> Tensor:
    """Sum the elements from `first` on, each times its weight."""
    axis, terms = normalize_axis(axis, x.ndim), []
    for offset, weight in enumerate(weights):
        picked = take(widen(x), first.astype(dtypes.int64) + offset, axis)
        terms.append(picked * broadcast_in_dim(weight.astype(picked.dtype), picked.shape, [axis]))
    return sum(terms[1:], terms[0]).astype(x.dtype)
