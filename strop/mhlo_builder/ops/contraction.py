"""Matrix products."""

import re
from collections.abc import Sequence

from ..core.builder import emit
from ..core.dtypes import bool_
from ..core.errors import ShapeError
from ..core.opcodes import Op
from ..core.shapes import broadcast_shapes, normalize_axes, require_equal, shown
from ..core.sizes import Dim
from ..core.tensor import Tensor
from .creation import iota
from .elementwise import widen
from .indexing import gather
from .movement import broadcast_in_dim, broadcast_to, move_axes, reshape, transpose
from .reduction import reduce

AxisPairs = tuple[Sequence[int], Sequence[int]]
_TERM = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")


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
    if not contract[0]:  # with nothing to sum, it is element-wise and fuses as that
        x, y = move_axes(x, left, range(count)), move_axes(y, right, range(count))
        spread = broadcast_in_dim(y, shape, [*range(count), *range(x.ndim, len(shape))])
        return broadcast_in_dim(x, shape, range(x.ndim)) * spread
    operands = widen(x), widen(y)
    axes = {"batch": (left[:count], right[:count]), "contract": (left[count:], right[count:])}
    return emit(Op.DOT_GENERAL, operands, shape, operands[0].dtype, **axes).astype(x.dtype)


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


def einsum(equation: str, tensors: Sequence[Tensor]) -> Tensor:
    """Contract as `numpy.einsum` does, from left to right."""
    terms, output = _subscripts(equation, tensors)
    terms, tensors = zip(*map(_diagonals, terms, tensors), strict=True)
    sizes: dict[str, tuple[Dim, ...]] = {}
    for term, x in zip(terms, tensors, strict=True):
        for label, size in zip(term, x.shape, strict=True):
            sizes[label] = broadcast_shapes(sizes.get(label, ()), [size])
    first, *others = (
        broadcast_to(widen(x), [sizes[label][0] for label in term])
        for term, x in zip(terms, tensors, strict=True)
    )
    result, labels = first, terms[0]
    for number, y in enumerate(others, 1):
        term, needed = terms[number], output + "".join(terms[number + 1 :])
        batch = [label for label in labels if label in term and label in needed]
        summed = [label for label in labels if label in term and label not in needed]
        contract, paired = (
            ([*map(labels.index, group)], [*map(term.index, group)]) for group in (summed, batch)
        )
        result = dot_general(result, y, contract, paired)
        labels = "".join(batch + [label for label in labels + term if label not in batch + summed])
    result = reduce(result, Op.ADD, [n for n, label in enumerate(labels) if label not in output])
    kept = [label for label in labels if label in output]
    return transpose(result, [*map(kept.index, output)]).astype(tensors[0].dtype)


def _diagonals(term: str, x: Tensor) -> tuple[str, Tensor]:
    """Merge the axes that have the same label."""
    for label in dict.fromkeys(term):
        axes = [axis for axis, other in enumerate(term) if other == label]
        if len(axes) > 1:
            for axis in axes:
                require_equal(x.shape[axis], x.shape[axes[0]], f"the sizes labelled {label!r}")
            x = gather(x, [iota([x.shape[axes[0]]])] * len(axes), axes)
            term = label + term.replace(label, "")
    return term, x


def _subscripts(equation: str, tensors: Sequence[Tensor]) -> tuple[Sequence[str], str]:
    """Return a label per axis of each operand and of the result. An ellipsis gets digits."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    parts, misfit = left.split(","), ShapeError(f"{equation!r} does not fit {list(tensors)}")
    if len(parts) != len(tensors) or not all(map(_TERM.fullmatch, [*parts, right])):
        raise misfit
    counts = [x.ndim - len(p.replace("...", "")) for p, x in zip(parts, tensors, strict=True)]
    dots = "9876543210"[10 - max(counts) :]
    terms = [p.replace("...", dots[len(dots) - n :]) for p, n in zip(parts, counts, strict=True)]
    once = sorted(label for label in left if label.isalpha() and left.count(label) == 1)
    output = right.replace("...", dots) if arrow else dots + "".join(once)
    if [*map(len, terms)] != [x.ndim for x in tensors]:
        raise misfit
    if len(set(output) & set("".join(terms))) < len(output):
        raise misfit
    return terms, output
