import operator

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from strop.mhlo_builder import sizes
from strop.mhlo_builder.sizes import max_size, min_size, nonnegative, symbol

n, m = symbol("n"), symbol("m")

OPERATIONS = {
    "+": (operator.add, operator.add),
    "-": (operator.sub, operator.sub),
    "*": (operator.mul, operator.mul),
    "min": (min_size, min),
    "max": (max_size, max),
    "//": (lambda a, b: a // max_size(b, 1), lambda a, b: a // max(b, 1)),
    "%": (lambda a, b: a % max_size(b, 1), lambda a, b: a % max(b, 1)),
}
TREES = st.recursive(
    st.sampled_from("nmi") | st.integers(-6, 12),
    lambda tree: st.tuples(st.sampled_from(list(OPERATIONS)), tree, tree),
    max_leaves=9,
)


def evaluate(tree, leaves, on_integers):
    if isinstance(tree, tuple):
        operands = (evaluate(operand, leaves, on_integers) for operand in tree[1:])
        return OPERATIONS[tree[0]][on_integers](*operands)
    return leaves.get(tree, tree)


@settings(max_examples=1500, deadline=None, derandomize=True, database=None)
@given(TREES, st.integers(0, 20), st.integers(0, 20), st.integers(0, 19))
def test_algebra_agrees_with_integers(tree, a, b, c):
    values = {"n": a, "m": b, "i": c % max(a, 1)}
    assume(a > 0 or "'i'" not in repr(tree))
    size = evaluate(tree, {"n": n, "m": m, "i": symbol("i", limit=n)}, on_integers=False)
    expected = evaluate(tree, values, on_integers=True)
    low, high = sizes.bounds(size)
    assert sizes.substitute(size, values) == expected
    assert low <= expected <= high
    assert expected >= 0 or not nonnegative(size)


def test_equal_polynomials_are_one_expression():
    assert (n + 1) * (n - 1) == n * n - 1
    assert hash(n * m + 2) == hash(2 + m * n)
    assert n - n == 0 and isinstance(n - n, int)


def test_exact_division_cancels():
    area = (n // 2 + 1) * (m // 2 + 1)
    assert 12 * n * m // (3 * m) == 4 * n
    assert 5 * area // area == 5
    assert (8 * n + 3) % 4 == 3
    assert n // 2 // 3 == n // 6


def test_loop_variables_know_their_limits():
    row, column = symbol("row", limit=n), symbol("column", limit=m)
    assert (row * m + column) // m == row
    assert (row * m + column) % m == column


def test_bounds_decide_extremes():
    assert min_size(n, 2**63 - 1) == n
    assert max_size(n, 0) == n
    assert nonnegative(n - min_size(n, 8))
    assert nonnegative((n - min_size(n, 5) + 2) // 3)


def test_division_by_zero_is_an_error():
    with pytest.raises(ZeroDivisionError):
        n // 0


def test_a_proof_gives_up_before_its_search_explodes():
    axes = [symbol(f"n{axis}") for axis in range(4)]
    volume = sizes.product(size + 2 * max_size(size - 1, 0) - 3 for size in axes)
    assert not nonnegative(volume)
