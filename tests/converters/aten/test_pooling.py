import pytest
import torch
import torch.nn.functional as F
from torch import randn

from strop.testing import assert_converts
from tests.converters.aten.checks import NAN, assert_both_raise, assert_free


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_pooling(rank):
    names = "max_pool", "avg_pool", "adaptive_avg_pool"
    greatest, average, adaptive = (getattr(F, f"{name}{rank}d") for name in names)

    def f(x):
        maxima = greatest(x, 2), greatest(x[0], 3, 2, 1, ceil_mode=True), greatest(x, 2, 1, 1, 2)
        means = average(x, 2), average(x, 3, 2, 1, True), average(x, 3, 2, 1, True, False)
        return *maxima, *means, adaptive(x, 1), adaptive(x, 3), adaptive(x, 8)

    assert_converts(f, (randn(2, 2, *(6, 5, 7)[:rank]),))


def test_pooling_with_a_divisor_and_a_nan():
    x = randn(1, 1, 4, 5)
    x[0, 0, 1, 2] = NAN
    assert_converts(lambda x: (F.avg_pool2d(x, 2, divisor_override=3), F.max_pool2d(x, 2)), (x,))


def test_indices_with_ties_and_nan():
    def f(x):
        options = {"padding": 1, "ceil_mode": True, "return_indices": True}
        return (
            *F.max_pool1d(x, 3, 2, dilation=2, **options),
            *F.max_pool2d(x, 3, 2, **options),
            *F.max_pool3d(x[None], 2, **options),
            *F.adaptive_max_pool1d(x, 4, True),
            *F.adaptive_max_pool3d(x[None], (3, 2, 1), True),
        )

    x = torch.randint(3, (2, 5, 6)).float()
    x[0, 1, 1:3] = NAN
    assert_converts(f, (x,))


def test_free_sizes_and_unpooling():
    def f(x):
        unpooled = torch.ops.aten.max_unpool2d(*F.max_pool2d_with_indices(x, 2), [9, 9])
        return unpooled, F.adaptive_max_pool2d(x, (3, 2))

    assert_free(f, (randn(2, 3, 7, 4),), (randn(3, 2, 5, 9),))


def test_fractional_pooling():
    def f(x, samples):
        return F.fractional_max_pool2d(x, 2, (3, 4), return_indices=True, _random_samples=samples)

    assert_converts(f, (randn(2, 3, 9, 12), torch.rand(2, 3, 2)))


def test_an_index_out_of_range_raises():
    indices = torch.full((1, 1, 1), 4)
    assert_both_raise("torch._C._nn.max_unpool2d(x, y, [2, 2])", randn(1, 1, 1), indices)


@pytest.mark.parametrize(
    "expression",
    [
        "torch.max_pool2d(x, [2, 2], [1, 1], [2, 2])",
        "torch.max_pool1d(x, [2])",
        "torch.ops.aten.avg_pool2d(x, [2, 2], divisor_override=0)",
    ],
)
def test_errors(expression):
    assert_both_raise(expression, randn(1, 2, 4, 4))
