import pytest
import torch
from torch import randn, tensor

from strop.testing import assert_converts
from tests.converters.aten.checks import assert_both_raise, assert_free


def test_a_mask_and_one_value_only_select():
    def f(x):
        y = x * 2
        y[x > 0] = 1.5
        y[x[:, 0] < 0] = x[0]
        return y

    assert len(assert_converts(f, (randn(4, 5),)).report.kernels) == 1


def test_index_put():
    def f(x, i):
        y, z = x.clone(), x.clone()
        y[x > 0] = x[x > 0] * 2
        z[:, i[1:], 1] = x[0, 0, :2]
        z[i[1:], :, i[:2]] = x[0, :, 0]
        return y, z, x.index_put((i,), x[0], True), x.index_put((x > 0,), x[0, 0, 0], True)

    assert_free(f, (randn(3, 4, 5), tensor([1, 1, -1])), (randn(4, 3, 6), tensor([0, -2, 0])))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.int64])
def test_reductions(dtype):
    def f(x, i):
        source = x[:3, :2] + 1
        return (
            x.scatter(0, i, 2),
            x.scatter_add(1, i, x),
            x.scatter_reduce(0, i, source, "mean"),
            x.scatter_reduce(1, i, source, "amax", include_self=False),
            x.index_reduce(0, i[:, 0], x[:3], "prod", include_self=False),
            x.index_add(1, i[0], x[:, :2], alpha=2),
        )

    assert_converts(f, ((torch.arange(12) - 7).view(4, 3).to(dtype), tensor([[0, 2]] * 3)))


def test_slices_and_flat_positions():
    def f(x, i):
        return (
            x.index_copy(1, i, -x[:, :2]),
            x.index_fill(0, -i, 3.0),
            x.put(-i, x[0, :2], accumulate=True),
            x.masked_scatter(x[0] > 0, -x),
        )

    assert_free(f, (randn(3, 4), tensor([2, 0])), (randn(5, 3), tensor([1, 2])))


@pytest.mark.parametrize(
    "expression",
    [
        "x.index_put([y], x[0])",
        "x.scatter(0, y - 1, 1.0)",
        "x.index_copy(0, y, x[:2])",
        "x.index_put([x == x], x[:2])",
        "x.masked_scatter(x == x, x[:2])",
    ],
)
def test_errors(expression):
    assert_both_raise(expression, randn(3), tensor([0, 3]))
