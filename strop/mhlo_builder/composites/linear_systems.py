"""Factoring batches of matrices, and solving with the factors. Each loop step does one column."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..core import dtypes
from ..core.shapes import broadcast_shapes, is_zero, require_at_least, require_equal
from ..core.sizes import Dim, min_size
from ..core.tensor import Tensor
from ..ops.control import loops
from ..ops.creation import full, iota
from ..ops.elementwise import sqrt, where, widen
from ..ops.indexing import take_along_axis
from ..ops.movement import broadcast_to, flip, narrow, reshape, swap_axes
from ..ops.reduction import argmax
from ..ops.sort import argsort
from .subgradients import flat_at_zero


def square_size(x: Tensor) -> Dim:
    require_at_least(x.ndim, 2, "the rank of a matrix")
    require_equal(x.shape[-2], x.shape[-1], "a square matrix's sizes")
    return x.shape[-1]


def _repeat(step: Callable[..., list[Tensor]], state: list[Tensor], count: Dim) -> Sequence[Tensor]:
    return state if is_zero(count) else loops.scan(lambda *now: (step(*now), []), state, count)[0]


def take_rows(x: Tensor, order: Tensor) -> Tensor:
    """Rearrange each matrix's rows. `order` is a batch of columns."""
    x = broadcast_to(x, [*broadcast_shapes(x.shape[:-2], order.shape[:-2]), *x.shape[-2:]])
    return take_along_axis(x, broadcast_to(order, x.shape), -2)


def _swap_rows(x: Tensor, a: Dim, b: Tensor) -> Tensor:
    rows = iota([x.shape[-2], 1])
    return take_rows(x, where(rows == a, b, where(rows == b, a, rows)))


def _pivot_row(x: Tensor, step: Dim) -> Tensor:
    """Return the row, from the step's own on, that has the largest element in the step's column."""
    candidates = where(iota([x.shape[-2], 1]) >= step, abs(narrow(x, -1, step, 1)), -1)
    return argmax(candidates, -2, keepdims=True)


def determinant(x: Tensor) -> Tensor:
    """Eliminate as `lu_factor` does, but keep only the product of the pivots."""
    size, batch, wide = square_size(x), x.shape[:-2], widen(x)

    def step(i: Dim, matrix: Tensor, product: Tensor) -> list[Tensor]:
        best = _pivot_row(matrix, i)
        top = take_along_axis(matrix, broadcast_to(best, [*batch, 1, size]), -2)
        pivot = narrow(top, -1, i, 1)
        # Half of a swap is enough: the rows up to this step's are never read again.
        matrix = where(iota([size, 1]) == best, narrow(matrix, -2, i, 1), matrix)
        factors = where(pivot == 0, 0, narrow(matrix, -1, i, 1) / pivot)
        return [matrix - factors * top, product * where(best == i, pivot, -pivot)]

    _, product = _repeat(step, [wide, full([*batch, 1, 1], 1, wide.dtype)], size)
    if size != 1:  # PyTorch's choice of a gradient where the matrix is singular
        product = flat_at_zero(product)
    return reshape(product, batch).astype(x.dtype)


class Factors(NamedTuple):
    """A matrix, with its rows swapped, as a lower times an upper triangle."""

    triangles: Tensor  # both, without the lower one's diagonal of ones
    pivots: Tensor  # a column: the row that each step swapped with its own


def lu_factor(x: Tensor) -> Factors:
    """Eliminate with the largest pivot of each column."""
    require_at_least(x.ndim, 2, "the rank of a matrix")
    *batch, height, width = x.shape
    rows, columns, count = iota([height, 1]), iota([width]), min_size(height, width)

    def step(i: Dim, matrix: Tensor, pivots: Tensor) -> list[Tensor]:
        best = _pivot_row(matrix, i)
        matrix = _swap_rows(matrix, i, best)
        top, column = narrow(matrix, -2, i, 1), narrow(matrix, -1, i, 1)
        pivot = narrow(top, -1, i, 1)
        factors = where(pivot == 0, column, column / pivot)
        below = where(columns == i, factors, matrix - factors * top)
        matrix = where((rows > i) & (columns >= i), below, matrix)
        return [matrix, where(iota([count, 1]) == i, best, pivots)]

    return Factors(*_repeat(step, [x, full([*batch, count, 1], 0, dtypes.int64)], count))


def row_order(pivots: Tensor, height: Dim) -> Tensor:
    """Return a column that says where each row was before the swaps."""

    def step(i: Dim, order: Tensor) -> list[Tensor]:
        return [_swap_rows(order, i, narrow(pivots, -2, i, 1))]

    return _repeat(step, [iota([*pivots.shape[:-2], height, 1], -2)], pivots.shape[-2])[0]


def solve_triangular(a: Tensor, b: Tensor, *, upper: bool, unit: bool = False) -> Tensor:
    """Solve `a @ x = b`, reading one triangle of `a`. With `unit`, its diagonal counts as ones."""
    size = square_size(a)
    require_at_least(b.ndim, 2, "the rank of the right-hand side")
    require_equal(b.shape[-2], size, "the heights of the matrix and the right-hand side")
    if upper:
        return flip(solve_triangular(flip(a, [-2, -1]), flip(b, -2), upper=False, unit=unit), -2)
    rows = iota([size, 1])

    def step(i: Dim, x: Tensor) -> list[Tensor]:
        column, found = narrow(a, -1, i, 1), narrow(x, -2, i, 1)
        found = found if unit else found / narrow(column, -2, i, 1)
        return [where(rows > i, x - column * found, where(rows == i, found, x))]

    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return _repeat(step, [broadcast_to(b, [*batch, *b.shape[-2:]])], size)[0]


def lu_solve(factors: Factors, b: Tensor, *, transposed: bool = False) -> Tensor:
    """Solve `a @ x = b` given the factors of `a`, or of its transpose."""
    both, order = factors.triangles, row_order(factors.pivots, square_size(factors.triangles))
    require_at_least(b.ndim, 2, "the rank of the right-hand side")
    if not transposed:
        y = solve_triangular(both, take_rows(b, order), upper=False, unit=True)
        return solve_triangular(both, y, upper=True)
    both = swap_axes(both, -2, -1)
    y = solve_triangular(both, solve_triangular(both, b, upper=False), upper=True, unit=True)
    return take_rows(y, argsort(order, -2))


def cholesky(x: Tensor) -> Tensor:
    """Return the lower triangle `l` with `l @ l.T == x`, reading only the lower one of `x`.

    The diagonal has NaN from the first leading minor that is not positive definite.
    """
    size = square_size(x)
    rows, columns = iota([size, 1]), iota([size])

    def step(i: Dim, matrix: Tensor) -> list[Tensor]:
        column = narrow(matrix, -1, i, 1)
        column = column / sqrt(narrow(column, -2, i, 1))
        rest = matrix - column * swap_axes(column, -2, -1)
        return [where(columns > i, rest, where(columns == i, column, matrix))]

    return where(rows >= columns, _repeat(step, [x], size)[0], 0)
