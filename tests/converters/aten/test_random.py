import pytest
import torch
import torch.nn.functional as F
from torch import tensor

from strop import api
from tests.converters.aten.checks import assert_both_raise

COUNT = 20_000


def assert_distributed_alike(function, *inputs):
    """Compare each result's distribution with PyTorch's, as Kolmogorov and Smirnov do."""
    model = api.compile(
        torch.jit.trace(function, inputs, check_trace=False), inputs, fallback=False
    )
    results = zip(model(*inputs), model(*inputs), function(*inputs), strict=True)
    for number, (actual, again, expected) in enumerate(results):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), number
        assert not torch.equal(actual, again), number
        a, b = (x.flatten().double().sort().values for x in (actual, expected))
        points = torch.cat([a, b]) + 1e-5
        gap = (torch.searchsorted(a, points) - torch.searchsorted(b, points)).abs().max()
        assert gap < 5 * len(a) ** 0.5, number  # by chance, less than once in 10^10


def test_factories():
    def f(x):
        floats = (
            torch.rand(COUNT),
            torch.randn(COUNT, dtype=torch.double),
            torch.rand_like(x.half()),
        )
        integers = torch.randint(-3, 4, (COUNT,)), torch.randint_like(x, 5), torch.randperm(50)
        normal = (
            torch.randn_like(x),
            torch.normal(x, 2),
            torch.normal(1, x),
            torch.normal(2, 3, (COUNT,)),
        )
        return *floats, *integers, *normal, x.bernoulli()

    assert_distributed_alike(f, torch.full([COUNT], 0.3))


def test_filling():
    def f(x):
        draws = [
            *(("uniform_", -1, 3), ("normal_", 2, 3), ("log_normal_", 0, 1), ("exponential_", 2)),
            *(("geometric_", 0.3), ("cauchy_", 1, 2), ("bernoulli_", 0.2), ("random_", 3, 9)),
        ]
        filled = [getattr(x.clone(), name)(*arguments) for name, *arguments in draws]
        return *filled, x.long().random_(), x.byte().random_()

    assert_distributed_alike(f, torch.zeros(COUNT))


def test_multinomial():
    def f(p):
        return p.multinomial(1), p.multinomial(2)[:, 1], p[0].multinomial(COUNT, True)

    assert_distributed_alike(f, tensor([0, 1.0, 5, 0, 2, 0]).repeat(COUNT, 1))


def test_layers_in_training():
    def f(x):
        layers = F.dropout, F.dropout1d, F.alpha_dropout, F.feature_alpha_dropout
        dropped = [layer(x, 0.3, training=True) for layer in layers]
        by_channel = dropped[1].std(2) + dropped[3].std(2) + dropped[1][..., 0]
        return *dropped, by_channel, *torch.native_dropout(x, 0.3, True), F.rrelu(-x, training=True)

    assert_distributed_alike(f, torch.ones(COUNT // 2, 2, 2))


@pytest.mark.parametrize(
    "expression",
    [
        "x.bernoulli()",
        "(-x).multinomial(1)",
        "(x * 0).multinomial(1)",
        "torch.normal(x, -x)",
        "x.multinomial(3)",
    ],
)
def test_bad_parameters(expression):
    assert_both_raise(expression, tensor([0.5, 2]))
