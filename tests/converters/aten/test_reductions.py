import pytest
import torch
import torch.nn.functional as F
from torch import ones, randn, tensor

from strop.testing import assert_converts
from tests.converters.aten.checks import (
    INF,
    NAN,
    assert_both_raise,
    assert_free,
    awkward,
    scripted,
)


def test_sums_and_means():
    def f(x):
        sums = (
            x.sum(),
            x.sum((0, -1), True),
            x.sum(1, dtype=torch.float64),
            (x > 0).sum(0),
            x.int().sum(),
        )
        return *sums, x.mean(), x.mean(1, True), x.prod(), x.int().prod(1)

    assert_free(f, (randn(2, 3, 4),), (randn(1, 1, 19),))


def test_narrow_floats_accumulate_in_float32():
    inputs = torch.full((2, 3000), 0.75).half(), torch.full((2, 64), 20000.0).half()
    assert_converts(lambda x, y: (x.sum(1), x.bfloat16().sum(1), y.mean(1), y.norm(dim=0)), inputs)


def test_variance():
    body = """
        corrected = x.var(1, correction=2), x.std(None, correction=0.5, keepdim=True)
        return x.var(), x.std(False), x.var([0], False, True), x.std(1), corrected
    """
    assert_converts(scripted(body), (randn(3, 5),))


def test_a_large_mean_costs_no_accuracy():
    x = tensor([-1.5, 0.5, 1, 0]) + tensor([[8192], [-6000]])
    assert_converts(lambda x: (x.var(1), x.std(1, correction=0), F.layer_norm(x, (4,))), (x,))


def test_extremes_pick_the_first_nan_or_tie():
    def f(x):
        whole = x.max(), x[3].min(), x.argmax(), x[3:].argmin(keepdim=True)
        return (
            *whole,
            x.amax(1),
            x.amin((0,), True),
            x.argmax(1),
            x.argmin(1),
            *x.max(1),
            *x.min(0, True),
        )

    x = randn(4, 19)
    x[0, 0] = x[1, 18] = x[2, 6] = x[2, 11] = NAN
    x[3, [4, 17]], x[3, [2, 13]] = 9, -9
    assert_converts(f, (x,))


@pytest.mark.parametrize("p", [2, 1, 0, 3, 0.5, -1, INF, -INF])
def test_norms(p):
    def f(x):
        wide = torch.linalg.vector_norm(x, p, (0, 2), True, dtype=torch.float64)
        return x.norm(p), F.normalize(x, p), wide, torch.ops.aten.norm(x, p, [1])

    assert_converts(f, (randn(2, 3, 4),))


@pytest.mark.filterwarnings("ignore:.*frobenius_norm is deprecated")
def test_scripted_norms():
    assert_converts(
        scripted("torch.frobenius_norm(x, [0, 1]), x.norm(2), x.norm(1, [1], True)"), (randn(2, 3),)
    )


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.float32], ids=str)
def test_any_and_all(dtype):
    x = tensor([[0, 0, 0], [0, 2, 0], [1, 2, 3]]).to(dtype)
    assert_converts(
        lambda x: (x.any(), x.all(), x.any(1), x.all(1, True), x.any((0, 1)), x.all(())), (x,)
    )


def test_tensors_without_axes():
    def f(x):
        return (
            x.sum(0),
            x.mean(-1, True),
            x.amax(0),
            x.argmax(-1),
            x.softmax(0),
            *x.max(0),
            x.any(0),
        )

    assert_converts(f, (tensor(-2.75),))


def test_empty_axes():
    assert_converts(
        lambda x: (x.sum(1), x.mean(1), x.prod(1), x.all(1), x.any(), x.amax(0), x.norm(dim=1)),
        (ones(2, 0),),
    )


@pytest.mark.parametrize(
    "expression",
    ["x.max()", "x.argmin(1)", "x.sum([0, 0])", "x.sum(2)", "x.long().mean()", "x.long().norm(2)"],
)
def test_errors(expression):
    assert_both_raise(expression, ones(2, 0))


@pytest.mark.parametrize("dtype", [torch.float32, torch.half], ids=str)
def test_reductions_that_mind_special_values(dtype):
    def f(x):
        counted = x.nansum(1), x.nanmean(0, True), x.count_nonzero(), x.count_nonzero([1])
        return *counted, x.logsumexp(0), x.logsumexp(1, True), *x.aminmax(dim=0)

    assert_converts(f, (awkward(dtype).view(4, 3),))


def test_spread_with_mean():
    def f(x):
        return (
            *torch.var_mean(x),
            *torch.std_mean(x, 1, False, True),
            *torch.var_mean(x, 0, correction=0),
        )

    assert_free(f, (torch.randn(3, 4),), (torch.randn(5, 2),))


def test_a_deviation_whose_square_is_out_of_range():
    x = tensor([[1e30, 0, -2], [3e38, 3e38, 3e38], [1e-30, 0, 2e-30]])
    assert_converts(lambda x: (x.std(1), x.var(1)), (x,), atol=0)
