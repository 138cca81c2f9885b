import numpy as np
import pytest

import strop
from tests.onnx_models import check, randn


def statistics(*shape):
    """Return a batch norm's scale, bias, mean and variance."""
    scale, bias, mean, deviation = randn(4, *shape)
    return scale, bias, mean, deviation**2


@pytest.mark.parametrize(("axis", "bias"), [(-1, randn(4) + 1), (1, None), (0, randn(3, 1))])
def test_layer_normalization(axis, bias):
    x = randn(2, 3, 4)
    check("LayerNormalization", x, randn(4), bias, axis=axis, epsilon=0.1, outputs=3, free=True)


def test_layer_normalization_keeps_float16_statistics_in_float32():
    x, scale = randn(2, 8, dtype=np.float16) * 300, randn(8, dtype=np.float16)
    check("LayerNormalization", x, scale, outputs=3)


def test_a_bias_cannot_grow_the_normalized_tensor():
    with pytest.raises(strop.StropError, match="cannot broadcast"):
        check("LayerNormalization", randn(1, 4), randn(4), randn(3, 4), expected=())


@pytest.mark.parametrize(("shape", "opset"), [((2, 3), 7), ((2, 3, 4, 5), 15), ((0, 3, 2), 15)])
def test_batch_normalization(shape, opset):
    check("BatchNormalization", randn(*shape), *statistics(3), opset=opset, epsilon=0.1)


def test_batch_normalization_per_element():
    for shape, parameters, options in [
        ((5,), statistics(1), {}),
        ((2, 3, 4), statistics(3, 4), {"opset": 7, "spatial": 0}),
    ]:
        x, (scale, bias, mean, variance) = randn(*shape), parameters
        expected = (x - mean) / np.sqrt(variance + 1e-5) * scale + bias
        check("BatchNormalization", x, *parameters, expected=expected, **options)


def test_batch_normalization_in_training():
    inputs = randn(2, 3, 4), *statistics(3)
    check("BatchNormalization", *inputs, training_mode=1, momentum=0.75, outputs=3)
    with pytest.raises(strop.UnsupportedError, match="from opset 14"):
        check("BatchNormalization", *inputs, opset=9, outputs=5, expected=())


def test_instance_and_group_normalization():
    inputs = randn(2, 6, 3, 2), *randn(2, 6)
    check("InstanceNormalization", *inputs, epsilon=0.1, free=True)
    check("GroupNormalization", *inputs, num_groups=2, free=True)


@pytest.mark.parametrize("axis", [-1, 1])
def test_rms_normalization(axis):
    check("RMSNormalization", randn(2, 3, 4), randn(4), opset=23, axis=axis, epsilon=0.1)


@pytest.mark.parametrize(("p", "axis"), [(1, 0), (2, -1)])
def test_lp_normalization_leaves_zeros(p, axis):
    check("LpNormalization", np.float32([[0, 0, 0], [0, -3, 4], [0, 1, 2]]), p=p, axis=axis)


def test_group_normalization_18_scales_whole_groups():
    x, scale, bias = randn(2, 6, 3), randn(2), randn(2) + 1
    repeated = scale.repeat(3), bias.repeat(3)
    expected = check("GroupNormalization", x, *repeated, num_groups=2)(x, *repeated)
    check("GroupNormalization", x, scale, bias, num_groups=2, opset=18, expected=expected)


def test_mean_variance_normalization_with_a_large_mean():
    x = np.float32([[4095, 4097], [1, 5]])
    check("MeanVarianceNormalization", x, axes=[1], expected=np.float32([[-1, 1], [-1, 1]]))


def test_local_response_normalization():
    check("LRN", randn(2, 5, 3, 4), size=3, alpha=0.5, free=True)
    x = np.float32([[3, 4]])  # an even window reaches further ahead than back
    check("LRN", x, size=2, alpha=2.0, beta=0.5, bias=0.0, expected=np.float32([[0.6, 1]]))
