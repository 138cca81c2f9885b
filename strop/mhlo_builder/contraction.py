"""Matrix products."""

from collections.abc import Sequence

from .builder import emit
from .dtypes import bool_
from .elementwise import widen
from .facts import ShapeError
from .movement import broadcast_to, reshape
from .shapes import broadcast_shapes, normalize_axes, require_equal, shown
from .tensor import Tensor

AxisPairs = tuple[Sequence[int], Sequence[int]]


def dot_general(x: Tensor, y: Tensor, contract: AxisPairs, batch: AxisPairs = ((), ())) -> Tensor:
    """Sum products over the `contract` axes of `x` and of `y`.

    The result has the `batch` axes, then the other axes of `x`, then those of `y`.
    """
    if x.dtype != y.dtype or x.dtype == bool_:
        raise ShapeError(f"cannot multiply matrices of {x.dtype} and {y.dtype}")
    left = normalize_axes([*batch[0], *contract[0]], x.ndim)
    right = normalize_axes([*batch[1], *contract[1]], y.ndim)
    for a, b in zip(left, right, strict=True):
        what = f"in the product of {shown(x.shape)} and {shown(y.shape)}, the matched sizes"
        require_equal(x.shape[a], y.shape[b], what)
    count = len(batch[0])
    shape = [
        *(x.shape[axis] for axis in left[:count]),
        *(size for axis, size in enumerate(x.shape) if axis not in left),
        *(size for axis, size in enumerate(y.shape) if axis not in right),
    ]
    operands = widen(x), widen(y)
    axes = {"batch": (left[:count], right[:count]), "contract": (left[count:], right[count:])}
    return emit("dot_general", operands, shape, operands[0].dtype, **axes).astype(x.dtype)


def matmul(x: Tensor, y: Tensor) -> Tensor:
    """Multiply as `numpy.matmul` does."""
    if x.ndim == 0 or y.ndim == 0:
        raise ShapeError(f"a matrix product needs axes, but got {x} and {y}")
    if y.ndim <= 2 or x.ndim == 1:
        return dot_general(x, y, ([-1], [max(y.ndim - 2, 0)]))
    batch = broadcast_shapes(x.shape[:-2], y.shape[:-2])
    x = broadcast_to(x, [*batch, *x.shape[-2:]])
    if all(size == 1 for size in y.shape[:-2]):
        return matmul(x, reshape(y, y.shape[-2:]))
    axes = range(len(batch))
    return dot_general(x, broadcast_to(y, [*batch, *y.shape[-2:]]), ([-1], [-2]), (axes, axes))
