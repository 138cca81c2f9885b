import pytest

from strop.mhlo_builder.core.errors import NeedsExample
from strop.mhlo_builder.core.facts import Facts
from strop.mhlo_builder.core.sizes import min_size, symbol

n, m, other = symbol("n", example=7), symbol("m", example=7), symbol("other", example=9)


def test_equal_sizes_get_one_spelling():
    facts = Facts()
    assert facts.assume_equal(n, m) and facts.assume_equal(min_size(n, 512), m)
    assert facts.resolve(2 * n + min_size(n, 512)) == facts.resolve(3 * m)
    assert len(facts.assumptions) == 2


def test_the_example_can_contradict_an_assumption():
    facts = Facts()
    assert not facts.assume_equal(n, other)
    assert not facts.assume(n - 8)
    assert facts.assumptions == []


def test_a_decision_is_assumed_once_unless_proved():
    facts = Facts()
    assert facts.decide(n) and facts.assumptions == []
    assert not facts.decide(n - 8) and not facts.decide(n - 8)
    assert [assumption.size for assumption in facts.assumptions] == [7 - n]


def test_a_decision_needs_an_example():
    with pytest.raises(NeedsExample):
        Facts().decide(symbol("n") - 8)


def test_equalities_that_lead_in_a_circle_resolve():
    a, b, c = (symbol(name, example=3) for name in "abc")
    facts = Facts()
    assert facts.assume_equal(min_size(a, 5), b)
    assert facts.assume_equal(b, min_size(c, 5) + a - c)
    assert facts.assume_equal(c, a)
    assert facts.resolve(c) == facts.resolve(a)
    assert facts.resolve(b) == facts.resolve(min_size(c, 5))
