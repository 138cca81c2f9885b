import pytest
import torch
import torch.nn.functional as F
from torch import nn, randn

from strop.testing import assert_converts
from tests.converters.aten.checks import (
    FLOATS,
    INF,
    NAN,
    assert_both_raise,
    assert_free,
    awkward,
    scripted,
)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_activations(dtype):
    plain = [F.relu, F.relu6, F.selu, F.silu, F.mish, F.logsigmoid, F.hardsigmoid, F.hardswish]

    def f(x):
        tuned = F.hardtanh(x, -2, 0.75), F.leaky_relu(x, 0.3), F.elu(x, 0.5), F.celu(x, 2.0)
        return (
            *(g(x) for g in plain),
            *tuned,
            F.softplus(x),
            F.softplus(x, 2, 1),
            torch.ops.aten.relu6(x),
        )

    assert_converts(f, (awkward(dtype),))


def test_gelu():
    assert_converts(
        lambda x: (F.gelu(x), F.gelu(x, approximate="tanh")), (torch.linspace(-9, 9, 37),)
    )


def test_clipping_integers():
    assert_converts(lambda x: (F.relu(x), F.hardtanh(x, -2, 3)), (torch.arange(-5, 6),))


def test_prelu_and_glu():
    def f(x, slopes):
        return F.prelu(x, slopes), F.prelu(x, slopes[:1]), F.prelu(x[0, 0], slopes[:1]), F.glu(x)

    assert_free(f, (randn(2, 3, 4), randn(3)), (randn(1, 5, 6), randn(5)))


def test_softmax():
    x = randn(4, 5) * 50
    x[0], x[1, 2], x[2, 3] = -INF, -INF, NAN
    assert_converts(lambda x: (x.softmax(1), x.log_softmax(-1), x.softmax(0, torch.float64)), (x,))


def test_dropout_is_nothing_at_inference():
    layers = nn.Dropout(), nn.Dropout2d(), nn.AlphaDropout(), nn.FeatureAlphaDropout()
    assert_converts(nn.Sequential(*layers).eval(), (randn(2, 3, 2, 2),))


@pytest.mark.parametrize(
    "expression",
    [
        "torch.prelu(x, torch.ones(3))",
        "torch.ops.aten.glu(x, 2)",
        "torch.ops.aten.gelu(x, approximate='cubic')",
        "torch.dropout(x, 1.5, False)",
        "x.softmax(3)",
        "x.long().softmax(0)",
    ],
)
def test_errors(expression):
    assert_both_raise(expression, randn(2, 1, 3))


def test_thresholds():
    assert_converts(
        lambda x: (F.threshold(x, 0.5, 9), F.hardshrink(x), F.softshrink(x)), (awkward(),)
    )


def test_softmax_as_decompositions_spell_it():
    def f(x):
        aten = torch.ops.aten
        return aten._softmax(x, 0, False), aten._log_softmax(x, 0, False), aten._safe_softmax(x, 1)

    assert_converts(f, (torch.tensor([[-INF, -INF], [1, -INF], [2, 3]]),))


def test_parameters_that_are_data():
    body = "torch._C._nn.leaky_relu(x, y.item()), torch._C._nn.softplus(x, y.item())"
    assert_converts(scripted(body, "x, y"), (awkward(), torch.tensor(0.3)))
