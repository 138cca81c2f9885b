"""Branches, loops and sizes that depend on data, on the CPU and on both emulated GPUs."""

import numpy as np
import pytest

from strop import InputError, UnsupportedError
from strop import mhlo_builder as hlo
from tests.building import Compiled, assert_close, randn

YES, NO = np.array(True), np.array(False)


def test_branches_read_outer_values_and_prepare_their_weights(anywhere):
    x, w = randn(5, 40), randn(40, 40)

    def model(x, flag):
        y = hlo.tanh(x)
        return hlo.cond(flag, lambda: [y @ hlo.constant(w)], lambda: [x])[0] + y

    fast = Compiled(model, x, YES, gpu=anywhere)
    assert_close(fast(x, YES), np.tanh(x) @ w + np.tanh(x))
    assert_close(fast(x, NO), x + np.tanh(x))
    assert fast.program.preparation is not None


def test_branches_give_different_sizes(anywhere):
    def model(x, flag):
        y, z = hlo.cond(flag, lambda: [hlo.concatenate([x, x], 0), x], lambda: [x + 1, x * 2])
        return hlo.softmax(y, 0), y, z

    fast = Compiled(model, randn(3), YES, free=[0], gpu=anywhere)
    for x, flag in [(randn(3), YES), (randn(70), NO), (randn(70), YES), (randn(0), NO)]:
        y = np.tile(x, 2) if flag else x + 1
        for got, wanted in zip(
            fast(x, flag), [np.exp(y) / np.exp(y).sum(), y, x * (2 - flag)], strict=True
        ):
            assert_close(got, wanted)


def test_a_branch_that_does_not_fit_fails_only_when_taken(anywhere):
    def model(x, flag):
        return hlo.cond(flag, lambda: [hlo.reshape(x, [2, 2])], lambda: [hlo.reshape(x, [3, 2])])[0]

    fast = Compiled(model, randn(6), YES, free=[0], gpu=anywhere)
    with pytest.raises(InputError, match=r"cannot reshape \[6\] to \[2, 2\]"):
        fast(randn(6), YES)
    assert_close(fast(randn(6), NO), randn(6).reshape(3, 2))
    assert fast.plan(randn(4), YES) is None


def test_a_branchs_assumptions_hold_only_inside_it(anywhere):
    def model(x):
        found = hlo.take(x, hlo.reshape(hlo.nonzero(x > 0), [-1]), 0)
        pair = hlo.constant([10.0, 20.0])
        is_pair = hlo.constant(found.size) == 2
        return hlo.cond(is_pair, lambda: [found + pair], lambda: [found])[0], found * 2

    fast = Compiled(model, randn(4), gpu=anywhere)
    for x, wanted in [([1, -1, 2, -2], [11, 22]), ([1, 2, 3, -2], [1, 2, 3]), ([0, 0, 0, 0], [])]:
        x = np.float32(x)
        got, doubled = fast(x)
        assert got.tolist() == wanted
        assert doubled.tolist() == (x[x > 0] * 2).tolist()


def test_a_branchs_result_is_checked_after_it_is_written(anywhere):
    def model(x, flag):
        (y,) = hlo.cond(flag, lambda: [hlo.tile(x, [100])], lambda: [x])
        hlo.require_equal(y.size, 3, "the size and 3")
        return y

    fast = Compiled(model, randn(3), NO, gpu=anywhere)
    with pytest.raises(InputError, match="does not fit"):
        fast(randn(3), YES)
    assert_close(fast(randn(3), NO), randn(3))


def test_sizes_decide_a_branch_when_it_is_compiled():
    def model(x):
        return hlo.cond(hlo.constant(x.size) > 4, lambda: [hlo.expand_dims(x, 0)], lambda: [x])[0]

    fast = Compiled(model, randn(9), free=[0])
    assert fast(randn(5)).shape == (1, 5)
    assert fast.plan(randn(4)) is None


def test_branches_of_different_ranks_are_refused():
    with pytest.raises(UnsupportedError, match="different ranks"):
        Compiled(lambda x: hlo.cond(hlo.sum(x) > 0, lambda: [x], lambda: [hlo.sum(x)])[0], randn(3))


def test_a_recurrence_stacks_its_steps(anywhere):
    w = randn(20, 20) / 4

    def model(xs):
        def step(i, h):
            h = hlo.tanh(h @ hlo.constant(w) + hlo.squeeze(hlo.narrow(xs, 0, i, 1), 0))
            return [h], [h]

        (h,), (hs,) = hlo.scan(step, [hlo.full(xs.shape[1:], 0, xs.dtype)], xs.shape[0])
        return h, hs

    fast = Compiled(model, randn(4, 3, 20), free=[0, 1], gpu=anywhere)
    for xs in [randn(4, 3, 20), randn(7, 1, 20), randn(0, 2, 20)]:
        hs = [np.zeros(xs.shape[1:])]
        for x in xs:
            hs.append(np.tanh(hs[-1] @ w + x))
        h, stacked = fast(xs)
        assert_close(h, hs[-1])
        assert_close(stacked, np.stack(hs)[1:])


def test_a_stack_is_updated_in_place():
    fast = Compiled(lambda x: hlo.scan(lambda i: ([], [x + i]), [], 1000)[1][0], randn(8))
    assert [k.kind for k in fast.program.kernels if "1000" in k.result] == [
        "loop",
        "scatter",
        "loop",
    ]


def test_a_row_that_is_made_of_the_same_buffer_is_written_in_place(anywhere):
    def model(x):
        def step(i, out):
            shifted = hlo.flip(hlo.narrow(out, 0, i, 2), 0) * 0.5  # the rows that it writes
            out = hlo.scatter(out, [hlo.iota([2]) + i], [0], shifted, unique=True)
            return [hlo.scatter(out, [hlo.constant([0])], [0], hlo.narrow(out, 0, i, 1), "add")], []

        return hlo.scan(step, [x], 99)[0][0]

    fast, wanted = Compiled(model, x := randn(100, 40), gpu=anywhere), x.copy()
    for i in range(99):
        wanted[i : i + 2] = wanted[i : i + 2][::-1] * 0.5
        wanted[0] += wanted[i].copy()
    assert_close(fast(x), wanted)
    whole = [k.kind for k in fast.program.kernels if k.result == "float32[100, 40]"]
    assert whole == ["loop", "scatter", "scatter", "loop"]  # the copies are outside the loop


def test_a_value_that_is_read_after_a_write_keeps_its_elements(anywhere):
    def model(x):
        def step(i, out, total):
            row = hlo.narrow(out, 0, i, 1)
            out = hlo.scatter(out, [hlo.reshape(hlo.constant(i), [1])], [0], row * 2, unique=True)
            return [out, total + row * hlo.narrow(out, 0, i, 1)], []

        return tuple(hlo.scan(step, [x, hlo.narrow(x, 0, 0, 1)], 9)[0])

    doubled, total = Compiled(model, x := randn(9, 5), gpu=anywhere)(x)
    assert_close(doubled, x * 2)
    assert_close(total, x[:1] + (2 * x * x).sum(0))


def test_carried_values_change_places_and_sizes(anywhere):
    def model(a, b, c, count):
        def step(i, a, b, c, grown):
            return [b, a, c, hlo.concatenate([grown, a + c], 0)], []

        return tuple(hlo.scan(step, [a, b, c, a], hlo.size_from(count))[0])

    a, b, c = randn(3, 2)
    fast = Compiled(model, a, b, c, np.array(0), gpu=anywhere)
    for count in (3, 0, 2):
        grown = np.concatenate([a, *[a + c, b + c, a + c][:count]])
        wanted = [*([b, a] if count % 2 else [a, b]), c, grown]
        for got, desired in zip(fast(a, b, c, np.array(count)), wanted, strict=True):
            assert_close(got, desired)


def test_an_update_does_not_disturb_a_reader_of_the_old_value(anywhere):
    def model(x):
        def step(i, x, total):
            return [hlo.scatter(x, [hlo.constant(i)], [0], hlo.constant(0.0)), total + x], []

        return tuple(hlo.scan(step, [x, x * 0], 3)[0])

    cleared, total = Compiled(model, randn(3), gpu=anywhere)(np.float32([1, 10, 100]))
    assert cleared.tolist() == [0, 0, 0]
    assert total.tolist() == [1, 20, 300]


@pytest.mark.parametrize("most", [None, 20])
def test_a_loop_stacks_until_the_data_stops_it(anywhere, most):
    def model(n):
        def step(i, n):
            (n,) = hlo.cond(n % 2 == 0, lambda: [n / 2], lambda: [3 * n + 1])
            return n != 1, [n], [n + 1000 * i]

        return hlo.loop(step, [n], most, n != 1)[1][0]

    fast = Compiled(model, np.array(0), gpu=anywhere)
    for start in (1, 6, 2**16, 27):
        n, wanted = start, []
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            wanted.append(n + 1000 * len(wanted))
        assert fast(np.array(start)).tolist() == wanted[:most]


def test_a_failed_check_ends_an_endless_loop(anywhere):
    def model(n):
        def step(i, n):
            hlo.check(n < 5, "{} is too many", n)
            return n >= 0, [n + 1], []

        return hlo.loop(step, [n])[0][0]

    fast = Compiled(model, np.array(0), gpu=anywhere)
    with pytest.raises(InputError, match="5 is too many"):
        fast(np.array(0))
    assert fast(np.array(-7)) == -6


def test_products_and_rows_take_sizes_from_data(anywhere):
    def model(x, lengths):
        rows, _ = hlo.value(hlo.stack([hlo.sum(lengths), hlo.constant(x.shape[1])], 0))
        x = hlo.narrow(x, 1, 0, rows)
        return hlo.attention(x, x, x)

    x = randn(4, 90, 16)
    fast = Compiled(model, x, np.array([1, 2]), gpu=anywhere)
    for count in (3, 90, 0, 33):
        weights = np.exp(x[:, :count] @ x[:, :count].swapaxes(1, 2) / 4)
        assert_close(
            fast(x, np.array([count, 0])), weights / weights.sum(2, keepdims=True) @ x[:, :count]
        )
    with pytest.raises(InputError, match="does not fit"):
        fast(x, np.array([90, 1]))
    with pytest.raises(InputError, match="-4 from the data is not a valid size"):
        fast(x, np.array([-5, 1]))


def test_sizes_whose_product_wraps_around_are_out_of_memory():
    def model(n):
        return hlo.full([hlo.size_from(n)] * 3, 1, hlo.float32)

    fast = Compiled(model, np.array(0))
    with pytest.raises(MemoryError):
        fast(np.array(2**30))
    first, second = fast(np.array(2)), fast(np.array(2))
    assert first.sum() == 8
    assert not np.shares_memory(first, second)


def test_a_loop_shrinks_a_value_whose_first_size_is_a_product():
    def model(x):
        def halve(i, y):
            return True, [hlo.narrow(y, 0, 0, y.shape[0] // 2)], []

        return hlo.loop(halve, [hlo.reshape(x, [x.size])], 2)[0][0]

    x = randn(3, 4)
    assert_close(Compiled(model, x, free=[0, 1])(x), x.ravel()[:3])
