"""Functions whose gradient at a kink follows PyTorch's convention."""

from ..core.tensor import Tensor
from ..ops.custom_gradients import custom_vjp
from ..ops.elementwise import maximum, minimum, where


def share_of(g: Tensor, loses: Tensor, ties: Tensor) -> Tensor:
    """Return the gradient of one of two rivals for an extreme."""
    return where(loses, 0, where(ties, g / 2, g))


@custom_vjp(lambda g, x, y: [share_of(g, x < y, x == y), share_of(g, x > y, x == y)])
def fair_maximum(x: Tensor, y: Tensor) -> Tensor:
    """Unlike `maximum`, split a tie's gradient even with a constant."""
    return maximum(x, y)


@custom_vjp(lambda g, x, y: [share_of(g, x > y, x == y), share_of(g, x < y, x == y)])
def fair_minimum(x: Tensor, y: Tensor) -> Tensor:
    return minimum(x, y)


@custom_vjp(lambda g, x: where(x == 0, 0, g))
def flat_at_zero(x: Tensor) -> Tensor:
    """Return `x`, with no gradient where it is 0. A norm's root is infinitely steep there."""
    return x
