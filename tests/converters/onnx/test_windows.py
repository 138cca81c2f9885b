import numpy as np
import pytest

import strop
from strop.testing import assert_converts
from tests.onnx_models import check, check_calls, one_node, parse, randn


def check_sizes(op, channels, rank, *weights, **options):
    """Compile once with every axis free, and call at several sizes."""
    shapes = [(1, channels, 7, 8, 5), (2, channels, 10, 5, 6)]
    calls = [(randn(*shape[: rank + 2]),) for shape in shapes]
    model, _ = one_node(op, *calls[0], *map(list, weights), free=True, **options)
    fast = strop.compile(model)
    check_calls(fast, model, *calls)
    assert fast.report.compilations == 1


@pytest.mark.parametrize(
    ("weight", "options"),
    [
        ((3, 4, 3), {"pads": [2, 0], "dilations": [2], "opset": 7}),
        ((6, 2, 3, 2), {"group": 2, "strides": [2, 1], "pads": [1, 0, 2, 3]}),
        ((8, 1, 2, 3), {"group": 4, "strides": [2, 2], "auto_pad": "SAME_UPPER"}),
        ((2, 4, 2, 3), {"strides": [1, 2], "auto_pad": "SAME_LOWER"}),
        ((2, 4, 2, 1, 3), {"auto_pad": "VALID", "kernel_shape": [2, 1, 3]}),
    ],
)
def test_conv(weight, options):
    check_sizes("Conv", 4, len(weight) - 2, randn(*weight), randn(weight[0]), **options)


def test_conv_with_weights_as_inputs_and_an_empty_auto_pad():
    check("Conv", randn(1, 2, 5), randn(3, 2, 2), auto_pad="", pads=[1, 1])
    check("Conv", randn(0, 2, 5), randn(3, 2, 2), expected=randn(0, 3, 4))


@pytest.mark.parametrize(
    ("weight", "options"),
    [
        ((4, 3, 3), {"strides": [3], "pads": [3, 1], "output_padding": [2], "dilations": [2]}),
        ((4, 3, 2, 3), {"group": 2, "strides": [2, 1]}),
        ((4, 1, 3, 3, 3), {"strides": [3, 2, 2], "pads": [3, 3, 3, 2, 1, 2]}),
        ((4, 1, 3, 3), {"strides": [2, 2], "auto_pad": "SAME_UPPER"}),
        ((4, 1, 3, 2), {"strides": [2, 1], "auto_pad": "SAME_LOWER"}),
    ],
)
def test_conv_transpose(weight, options):
    check_sizes("ConvTranspose", 4, len(weight) - 2, randn(*weight), **options)


@pytest.mark.parametrize("size", [6, 7, 8])
def test_conv_transpose_to_a_stated_shape(size):
    inputs = randn(1, 2, 3), randn(2, 2, 3), randn(2)
    check("ConvTranspose", *inputs, strides=[2], output_shape=[size])


POOLS = [
    {"kernel_shape": [3], "strides": [2], "pads": [1, 2], "ceil_mode": 1},
    {"kernel_shape": [2, 2], "strides": [3, 2], "dilations": [2, 1], "ceil_mode": 1},
    {"kernel_shape": [3, 2], "strides": [2, 1], "auto_pad": "SAME_LOWER"},
    {"kernel_shape": [1, 3, 3], "strides": [3, 2, 2], "pads": [0, 2, 1, 0, 1, 1], "ceil_mode": 1},
]


@pytest.mark.parametrize("window", POOLS)
@pytest.mark.parametrize(
    ("op", "options"),
    [
        ("MaxPool", {"outputs": 2}),
        ("MaxPool", {"outputs": 2, "storage_order": 1}),
        ("AveragePool", {}),
        ("AveragePool", {"count_include_pad": 1}),
    ],
)
def test_pool(op, options, window):
    check_sizes(op, 3, len(window["kernel_shape"]), **window, **options)


def test_max_pool_never_takes_the_padding():
    check("MaxPool", np.int8([[[-128, -128, -5]]]), kernel_shape=[2], pads=[1, 1])
    x = np.float32([[[-np.inf, -np.inf, np.nan]]])
    expected = x[..., [0, 0, 2, 2]], np.int64([[[0, 0, 2, 2]]])
    check("MaxPool", x, kernel_shape=[2], pads=[1, 1], outputs=2, expected=expected)


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize("free", [False, True])
def test_pooling_an_empty_batch(op, free):
    check(op, randn(0, 2, 4), kernel_shape=[2], free=free)


def test_zeros_from_a_pad_count_in_a_pool():
    model = parse(
        """(float[1, 1, 4] x) => (float[1, 1, 3] largest, float[1, 1, 3] mean) {
            padded = Pad(x, pads)
            largest = MaxPool<kernel_shape = [2], strides = [2]>(padded)
            mean = AveragePool<kernel_shape = [2], strides = [2]>(padded)
        }""",
        pads=[0, 0, 1, 0, 0, 1],
    )
    expected = np.float32([[[0, -2, 0]]]), np.float32([[[-0.5, -2.5, -2]]])
    assert_converts(model, np.float32([[[-1, -2, -3, -4]]]), expected=expected)


@pytest.mark.parametrize("op", ["GlobalAveragePool", "GlobalMaxPool"])
def test_global_pool(op):
    check_sizes(op, 3, 2)


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize(
    "options", [{"auto_pad": "SAME"}, {"pads": [1] * 5}, {"pads": [-1] * 4}, {"strides": [0, 1]}]
)
def test_invalid_windows(op, options):
    with pytest.raises(strop.ModelError, match=next(iter(options))):
        check(op, randn(1, 1, 4, 4), randn(1, 1, 2, 2), expected=(), **options)


@pytest.mark.parametrize("name", ["output_padding", "output_shape"])
def test_conv_transpose_needs_an_entry_per_axis(name):
    with pytest.raises(strop.ModelError, match=f"{name} needs 2"):
        check("ConvTranspose", randn(1, 1, 4, 4), randn(1, 1, 2, 2), expected=(), **{name: [1]})


def test_conv_needs_a_bias_per_channel():
    with pytest.raises(strop.StropError, match="bias"):
        check("Conv", randn(1, 2, 4), randn(3, 2, 2), randn(1), expected=())


@pytest.mark.parametrize("p", [1, 2, 3])
def test_lp_pools(p):
    x = randn(2, 3, 6, 5)
    check("LpPool", x, p=p, kernel_shape=[2, 3], strides=[2, 1], pads=[1, 0, 0, 1], free=True)
    check("GlobalLpPool", x, p=p)


def test_deform_conv():
    x, weight = randn(2, 4, 5, 6), randn(6, 2, 2, 3)
    offset, mask = randn(2, 24, 3, 3), randn(2, 12, 3, 3)
    options = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 0, 1], "group": 2}
    model, inputs = one_node(
        "DeformConv", x, weight, offset, randn(6), mask, offset_group=2, **options
    )
    assert_converts(model, inputs)


def test_deform_conv_without_offsets_is_conv():
    x, weight = randn(1, 2, 7), randn(3, 2, 3)
    expected = check("Conv", x, weight)(x, weight)
    check("DeformConv", x, weight, np.zeros((1, 3, 5), np.float32), free=True, expected=expected)


def test_max_unpool():
    x, indices = randn(1, 2, 2, 2), np.int64([0, 6, 9, 15, 17, 18, 18, 31]).reshape(1, 2, 2, 2)
    fast = check("MaxUnpool", x, indices, kernel_shape=[2, 2], strides=[2, 2], free=True)
    with pytest.raises(strop.InputError, match="index 32"):
        fast(x, indices + 1)
    check("MaxUnpool", x, indices, [1, 2, 5, 4], kernel_shape=[2, 2], strides=[2, 2])


def test_col2im():
    options = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 0, 1]}
    check("Col2Im", randn(2, 12, 9), [5, 6], [2, 3], free=True, **options)
