import pytest
import torch
from torch import randn, tensor

from strop.testing import assert_converts
from tests.converters.aten.checks import (
    INF,
    assert_both_raise,
    assert_free,
    awkward,
    scripted,
)

COMPARISONS = torch.eq, torch.ne, torch.lt, torch.le, torch.gt, torch.ge


def test_comparisons():
    def f(x, y, n):
        return [g(a, b) for g in COMPARISONS for a, b in [(x, y), (x, 0.5), (n, 2.5), (n, y)]]

    assert_converts(f, (awkward()[:, None], awkward(), torch.arange(-3, 9).int()))


def test_comparing_with_a_number_beyond_the_type():
    assert_converts(
        lambda x: [g(x, n) for g in COMPARISONS for n in (-1, 300)], (tensor([0, 44, 255]).byte(),)
    )


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int64], ids=str)
def test_bitwise(dtype):
    def f(x, y):
        z = x.clone()
        z &= y
        return x & y, x | y, x ^ y, ~x, z, x.bitwise_and(6), x | 1, x.bitwise_xor(y.int())

    assert_converts(f, (tensor([0, 0, 5, -3]).to(dtype), tensor([0, 9, 0, 7]).to(dtype)))


def test_logic_and_classes_of_floats():
    def f(x, n):
        classes = [g(y) for g in (torch.isnan, torch.isinf, torch.isfinite) for y in (x, n)]
        return *classes, x.logical_and(n), x.logical_or(n), x.logical_xor(n), x.logical_not()

    assert_converts(f, (awkward(), tensor([[0], [2]])))


def test_selection():
    def f(x, mask):
        chosen = torch.where(mask, x, x.long()), torch.where(mask, 1, 0.5), torch.where(mask, x, 2)
        return *chosen, x.masked_fill(mask, -INF), x.long().masked_fill(mask, x[0, 0])

    assert_converts(f, (randn(2, 3) * 4, tensor([True, False, True])))


def test_triangles():
    def f(x):
        return x.tril(), x.triu(1), x.tril(-9), (x > 0).triu(x.shape[1] - x.shape[2])

    assert_free(f, (randn(2, 3, 5),), (randn(1, 4, 2),))


@pytest.mark.parametrize(
    "expression",
    [
        "x & x",
        "x.tril()",
        "x.masked_fill(x, 0)",
        "x.masked_fill(x > 0, x)",
        "x.half().masked_fill(x > 0, -1e9)",
    ],
)
def test_errors(expression):
    assert_both_raise(expression, randn(3))


def test_shifts():
    def f(x, n):
        y = x.clone()
        y <<= 2
        return x << n, x >> n, y, torch.bitwise_right_shift(-64, n), torch.bitwise_and(6, x)

    assert_converts(f, (tensor([[5], [-7]]).int(), tensor([0, 3, 31, 32, -1]).int()))


def test_closeness_and_steps():
    def f(x, y):
        close = x.isclose(y, 0.5, 0.1), x.isclose(y, equal_nan=True)
        return *close, x.isposinf(), x.isneginf(), x.heaviside(y)

    assert_converts(f, (awkward()[:, None], awkward()))


def test_comparing_whole_tensors():
    answers = "[x.equal(y), x.equal(x), x.equal(x[:1]), x.allclose(y), x.allclose(y, 0.5)]"
    assert_converts(
        scripted(f"torch.tensor({answers})", "x, y"), (torch.ones(3), torch.ones(3) + 0.1)
    )
