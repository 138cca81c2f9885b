from strop.mhlo_builder.core import memo
from strop.mhlo_builder.core.builder import Builder
from strop.mhlo_builder.core.sizes import example, symbol


def test_a_size_is_made_once_while_a_builder_is_active():
    with Builder().active():
        half = (symbol("n") + 1) // 2
        assert (symbol("n") + 3 - 2) // 2 is half
    with Builder().active():
        assert (other := (symbol("n") + 1) // 2) == half and other is not half


def test_symbols_of_one_name_keep_their_own_limits_and_examples():
    with Builder().active():
        assert [(symbol("i", limit=limit) + 1) // 8 == 0 for limit in (7, 8, 7)] == [1, 0, 1]
        assert [example(symbol("n", example=n) * 2) for n in (3, 5)] == [6, 10]


def test_a_division_assumes_its_divisors_sign_again_after_an_undo():
    with Builder().active() as builder:
        n, m = symbol("n", example=9), symbol("m", example=5)
        undo = builder.checkpoint()
        quotient = n // (m - 3)
        undo()
        assert not builder.facts.assumptions
        assert n // (m - 3) == quotient and len(builder.facts.assumptions) == 1


def test_results_are_kept_only_in_a_builder_and_only_so_many(monkeypatch):
    assert memo.keep("key", 1) == 1 and memo.recall("key") is None
    monkeypatch.setattr(memo, "_MOST_RESULTS", 4)
    with Builder().active():
        for n in range(10):
            memo.keep(n, n)
        assert [n for n in range(10) if memo.recall(n) is not None] == [8, 9]
