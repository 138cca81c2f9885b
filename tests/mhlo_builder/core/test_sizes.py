import pytest
from hypothesis import given
from hypothesis import strategies as st

from strop.mhlo_builder.core import sizes
from strop.mhlo_builder.core.builder import Builder
from strop.mhlo_builder.core.facts import Facts
from strop.mhlo_builder.core.sizes import max_size, min_size, nonnegative, symbol
from tests.mhlo_builder.core.size_trees import SYMBOLS, evaluate, examples, m, n, points, trees


@pytest.fixture(autouse=True)
def _facts():
    with Builder().active():
        yield


@examples(500)
@given(trees())
def test_values_bounds_and_proofs_agree_with_integers(tree):
    size = evaluate(tree, SYMBOLS)
    (low, high), is_above, is_below = sizes.bounds(size), nonnegative(size), nonnegative(-size)
    for point in points(tree):
        expected = evaluate(tree, point)
        assert sizes.substitute(size, point) == expected
        assert low <= expected <= high
        assert (expected >= 0 or not is_above) and (expected <= 0 or not is_below)


@examples(150)
@given(trees("nmj"), trees("nmj"))
def test_substituting_a_size_agrees_with_integers(tree, inner):
    inner = ("%", inner, 100)  # an axis' size
    size = sizes.substitute(evaluate(tree, SYMBOLS), {"m": evaluate(inner, SYMBOLS)})
    for point in points(tree, lengths=(0, 1, 7)):
        expected = evaluate(tree, point | {"m": evaluate(inner, point)})
        assert sizes.substitute(size, point) == expected


QUESTIONS = {  # each gives its answer, and the same question on integers
    "decide": lambda facts, a, b: (facts.decide(a - b), lambda a, b: a >= b),
    "decide_equal": lambda facts, a, b: (facts.decide_equal(a, b), lambda a, b: a == b),
    "fix": lambda facts, a, b: (facts.fix(a), lambda a, b: a),
    "assume": lambda facts, a, b: (True, lambda a, b: a >= b) if facts.assume(a - b) else None,
    "assume_equal": lambda facts, a, b: (
        (True, lambda a, b: a == b) if facts.assume_equal(a, b) else None
    ),
}
SMALL = st.sampled_from(["n", "m", 3, 5]) | trees("nm")


@examples(150)
@given(st.lists(st.tuples(st.sampled_from(list(QUESTIONS)), SMALL, SMALL), min_size=1, max_size=4))
def test_answers_hold_wherever_the_assumptions_do(questions):
    facts, answers = Facts(), []
    for question, *pair in questions:
        a, b = (evaluate(tree, SYMBOLS) for tree in pair)
        if answered := QUESTIONS[question](facts, a, b):
            answers.append((*answered, pair, facts.resolve(a)))

    def is_covered(point):
        gaps = ((sizes.substitute(a.size, point), a.exact) for a in facts.assumptions)
        return all(gap == 0 if exact else gap >= 0 for gap, exact in gaps)

    assert is_covered({"n": 5, "m": 3})
    for point in filter(is_covered, ({"n": a, "m": b} for a in range(9) for b in range(7))):
        for answer, question, pair, resolved in answers:
            a, b = (evaluate(tree, point) for tree in pair)
            assert (question(a, b), sizes.substitute(resolved, point)) == (answer, a)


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
