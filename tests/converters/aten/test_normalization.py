import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn, randn

import strop
from strop.testing import assert_converts
from tests.converters.aten.checks import (
    FLOATS,
    assert_both_raise,
    assert_free,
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
def test_training_updates_the_statistics(layer):
    eager, x = layer(3, track_running_stats=True), randn(2, 3, 4)
    source = torch.jit.script(copy.deepcopy(eager))
    torch.testing.assert_close(strop.compile(source, fallback=False)(x), eager(x))
    torch.testing.assert_close(source.state_dict(), eager.state_dict())


@pytest.mark.parametrize("dtype", [torch.float32, torch.half], ids=str)
def test_forms_that_return_their_moments(dtype):
    def f(x, w):
        return (
            *torch.native_layer_norm(x, [4], w, None, 1e-3),
            *torch.native_group_norm(x, w, w, 3, 4, 4, 2, 1e-3),
            *torch.native_batch_norm(x, w, w, None, None, True, 0.1, 1e-3),
            *torch.ops.aten._native_batch_norm_legit_no_training(x, w, w, w, w * w, 0.1, 1e-3),
            torch._weight_norm(x, w[None, None], 2),
        )

    assert_converts(f, (randn(3, 4, 4).to(dtype), randn(4).to(dtype)))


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
