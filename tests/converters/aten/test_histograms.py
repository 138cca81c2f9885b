import pytest
import torch
from torch import randint, randn, tensor

from strop.testing import assert_converts
from tests.converters.aten.checks import NAN, assert_both_raise, assert_free


def test_distinct_values():
    def f(x):
        both = {"return_inverse": True, "return_counts": True}
        return *x.unique(**both), *x.unique(dim=0, **both), *x.unique_consecutive(**both)

    assert_free(f, (randint(2, (6, 2)),), (randint(3, (9, 3)),))


def test_searching():
    def f(x, y):
        rows, order = x.sort()
        return (
            torch.searchsorted(x, y, sorter=order, right=True),
            torch.bucketize(y, rows[0], out_int32=True),
            torch.isin(y, x, invert=True),
        )

    assert_free(f, *[(randint(5, (2, n)), randint(5, (2, 3))) for n in (4, 8, 1)])


def test_counts_decide_sizes():
    def f(x, counts):
        return (
            counts.bincount(),
            counts.bincount(x, 9),
            x.repeat_interleave(counts),
            torch.repeat_interleave(counts),
        )

    assert_free(f, (randn(3), tensor([2, 0, 3])), (randn(2), tensor([0, 0])))


def test_histograms():
    def f(x):
        edges = x[1:4]
        return (
            x.histc(3, 0, 3),
            x[1:].histc(2),
            *x.histogram(edges),
            *edges.histogram(4, density=True),
        )

    assert_converts(f, (tensor([NAN, 0, 1, 3, 2.5, -1, 3]),))


@pytest.mark.parametrize("expression", ["x.bincount()", "x.repeat_interleave(x)"])
def test_errors(expression):
    assert_both_raise(expression, tensor([2, -1]))
