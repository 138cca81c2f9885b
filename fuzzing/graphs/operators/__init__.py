"""Functions that each add an operator to a draft, in PyTorch's spelling or in ONNX's."""

from collections.abc import Callable

from ..draft import Draft
from . import control, elementwise, indexing, movement, products, reductions, windows, writes

# Each as often as it should be drawn.
OPERATORS: list[Callable[[Draft], object]] = [
    operator
    for family in (elementwise, movement, reductions, products, windows, indexing, writes, control)
    for operator, share in family.SHARES.items()
    for _ in range(share)
]
