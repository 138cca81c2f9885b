"""The primitives as StableHLO spells them. A function's keywords are the attributes' names.

Lowering and the converters for StableHLO both read modules with these.
"""

from collections.abc import Callable, Sequence

import numpy as np

from ..core import dtypes, extensions
from ..core.builder import current
from ..core.folding import SMALL
from ..core.sizes import Dim
from ..core.tensor import Tensor
from . import checks, contraction, creation, elementwise, movement, padding
from .evaluation import size_from
from .sort import cumulative


def constant(*, value: np.ndarray) -> Tensor:
    if value.size > SMALL and not any(value.strides):
        return movement.broadcast_to(creation.constant(value.flat[0]), value.shape)
    return current().constant(value, dtypes.supported(value.dtype))


def get_dimension_size(x: Tensor, *, dimension: int) -> Tensor:
    if isinstance(size := x.shape[dimension], int):
        return creation.constant(size, dtypes.int32)
    # A conversion would not fold where the bounds allow more than an int32, as those of `2 * n` do.
    return x.builder.constant(np.array(size, object), dtypes.int32)


def transpose(x: Tensor, *, permutation: Sequence[int]) -> Tensor:
    return movement.transpose(x, permutation)


def reverse(x: Tensor, *, dimensions: Sequence[int]) -> Tensor:
    return movement.flip(x, dimensions)


def concatenate(*parts: Tensor, dimension: int) -> Tensor:
    return movement.concatenate(parts, dimension)


def pad(
    x: Tensor,
    value: Tensor,
    *,
    edge_padding_low: Sequence[Dim],
    edge_padding_high: Sequence[Dim],
    interior_padding: Sequence[int],
) -> Tensor:
    ends = list(zip(edge_padding_low, edge_padding_high, strict=True))
    return padding.pad(x, ends, value, interior_padding)


def dot_general(
    x: Tensor,
    y: Tensor,
    *,
    lhs_batching_dimensions: Sequence[int],
    rhs_batching_dimensions: Sequence[int],
    lhs_contracting_dimensions: Sequence[int],
    rhs_contracting_dimensions: Sequence[int],
) -> Tensor:
    contract = lhs_contracting_dimensions, rhs_contracting_dimensions
    batch = lhs_batching_dimensions, rhs_batching_dimensions
    return contraction.dot_general(x, y, contract, batch)


def size(x: Tensor) -> Tensor:
    return creation.constant(size_from(x))


def scan(x: Tensor, *, backend_config: str) -> Tensor:
    combine, axis = backend_config.split()
    return cumulative(x, combine, int(axis))


def check(condition: Tensor, *quoted: Tensor, backend_config: str = "") -> None:
    checks.check(condition, backend_config, *quoted)


# Those that mean the same in any module as in ours.
OPERATIONS: dict[str, Callable[..., Tensor]] = {
    "constant": constant,
    "get_dimension_size": get_dimension_size,
    "transpose": transpose,
    "reverse": reverse,
    "concatenate": concatenate,
    "pad": pad,
    "select": elementwise.guarding_where,
}
CUSTOM_CALLS: dict[str, Callable[..., Tensor | None]] = {
    extensions.ERF: elementwise.erf,
    extensions.SIZE: size,
    extensions.SCAN: scan,
    extensions.CHECK: check,
}
