import pytest
import torch.nn.functional as F
from torch import nn, randn

from strop.testing import assert_converts
from tests.converters.aten.checks import (
    FLOATS,
    assert_both_raise,
    assert_free,
    assert_refused,
)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_layer_and_rms_norm(dtype):
    def f(x, w):
        return (
            F.layer_norm(x, (3, 5), w, w * 2),
            F.layer_norm(x, (5,), eps=0.1),
            F.rms_norm(x, (3, 5), w, 0.1),
            F.rms_norm(x * 1e-4, (5,)),
        )

    assert_converts(f, (randn(2, 3, 5).to(dtype), randn(3, 5).to(dtype)))


def test_norms_per_channel():
    def f(x, w):
        statistics = w - 1, w * w
        batch = F.batch_norm(x, *statistics, w, -w), F.batch_norm(x, None, None, training=True)
        instance = (
            F.instance_norm(x, weight=w, bias=-w),
            F.instance_norm(x, *statistics, use_input_stats=False),
        )
        return *batch, *instance, F.group_norm(x, 2, w, -w), F.group_norm(x, 1)

    assert_free(f, (randn(2, 4, 3, 5), randn(4)), (randn(1, 6, 7, 2), randn(6)))


@pytest.mark.parametrize("layer", [nn.BatchNorm1d, nn.InstanceNorm1d])
def test_updating_statistics_is_refused(layer):
    assert_refused(layer(3, track_running_stats=True), (randn(2, 3, 4),), "training mode")


@pytest.mark.parametrize(
    "expression",
    [
        "torch.layer_norm(x, [3])",
        "torch.layer_norm(x, [4], torch.ones(1))",
        "torch.rms_norm(x, [3, 4], torch.ones(4))",
        "torch.group_norm(x, 2)",
        "torch.batch_norm(x, None, None, None, None, False, 0.1, 1e-5, False)",
    ],
)
def test_errors(expression):
    assert_both_raise(expression, randn(2, 3, 4))
