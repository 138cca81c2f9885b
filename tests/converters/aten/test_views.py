import pytest
import torch
from torch import randn

from strop.testing import assert_converts
from tests.converters.aten.checks import assert_both_raise, assert_free, exported


def test_diagonals_windows_and_sections():
    def f(x):
        return x.diagonal(-1, 2, 0), x.diag_embed(1, 0, 2), x.unfold(1, 2, 2), *x.tensor_split(3, 1)

    assert_free(f, (randn(3, 4, 5),), (randn(4, 7, 2),))


def test_writing_through_a_view():
    def f(x):
        y = x.clone()
        y.diagonal(1).mul_(2)
        return (
            y,
            x.slice_scatter(-x[:, :2], 1, 1, None, 2),
            x.select_scatter(x[0], 0, -1),
            x.diagonal_scatter(x[0, :2], -1),
        )

    assert_converts(f, (randn(3, 4),))


def test_bits_as_another_type():
    def f(x):
        return [x.view(dtype) for dtype in (torch.uint8, torch.int32, torch.int64)]

    x = randn(3, 4)
    assert_converts(exported(f, x), (x,), expected=f(x))


def test_a_copy_is_not_a_view():
    def f(x):
        y = x.clone()
        copies = torch.t_copy(y), torch.select_copy(y, 0, 1), torch.alias_copy(y)
        y.add_(1)
        return y, *copies

    assert_converts(f, (randn(3, 4),))


@pytest.mark.parametrize(
    "expression", ["x.unfold(0, 4, 1)", "x.diagonal(0, 1, 1)", "x.select_scatter(x[0, :1], 0, 0)"]
)
def test_errors(expression):
    assert_both_raise(expression, randn(3, 3))


def test_writing_through_overlapping_windows():
    def f(x):
        y = x.clone()
        y.unfold(0, 3, 1)[0].fill_(7.0)
        return y

    assert_converts(f, (randn(6),))


def test_writing_to_the_bits():
    def f(x):
        y = x.clone()
        y.view(torch.int32).bitwise_and_(2**31 - 1)
        return y

    x = randn(6)
    assert_converts(exported(f, x), (x,), expected=x.abs())
