"""Determinants."""

from .. import loops
from ..creation import full, iota
from ..elementwise import where, widen
from ..indexing import take_along_axis
from ..kinks import flat_at_zero
from ..movement import broadcast_to, narrow, reshape
from ..reduction import argmax
from ..shapes import is_zero, require_at_least, require_equal
from ..sizes import Dim
from ..tensor import Tensor


def determinant(x: Tensor) -> Tensor:
    """Return each matrix's determinant, by elimination with the largest pivot of each column."""
    require_at_least(x.ndim, 2, "the rank of a matrix")
    require_equal(x.shape[-2], x.shape[-1], "a square matrix's sizes")
    *batch, size, _ = x.shape
    if is_zero(size):
        return full(batch, 1, x.dtype)
    rows = iota([size, 1])

    def eliminate(step: Dim, matrix: Tensor, product: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        best = argmax(where(rows >= step, abs(narrow(matrix, -1, step, 1)), -1), -2, keepdims=True)
        top = take_along_axis(matrix, broadcast_to(best, [*batch, 1, size]), -2)
        pivot = narrow(top, -1, step, 1)
        # Half of a swap is enough: the rows up to this step's are never read again.
        matrix = where(rows == best, narrow(matrix, -2, step, 1), matrix)
        factors = where(pivot == 0, 0, narrow(matrix, -1, step, 1) / pivot)
        return [matrix - factors * top, product * where(best == step, pivot, -pivot)], []

    wide = widen(x)
    (_, product), _ = loops.scan(eliminate, [wide, full([*batch, 1, 1], 1, wide.dtype)], size)
    product = (
        product if size == 1 else flat_at_zero(product)
    )  # PyTorch's choice where it is singular
    return reshape(product, batch).astype(x.dtype)
