"""Products and convolutions with every target's tiles, at sizes that do not divide them."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from fuzzing.guards import guarded
from strop import mhlo_builder as hlo
from strop.testing import assert_converts
from tests.building import Compiled, assert_close, printed, randn, run


@pytest.mark.parametrize(
    ("rows", "depth", "columns"),
    [(1, 1, 2), (1, 70, 131), (13, 5, 17), (251, 33, 47), (131, 2503, 150), (461, 700, 201)],
)
def test_product_with_an_epilogue(tiling, rows, depth, columns):
    x, w, bias = randn(rows, depth), randn(depth, columns), randn(columns)
    result = run(lambda x: hlo.maximum(x @ hlo.constant(w) + hlo.constant(bias), 0), x)
    assert_close(result, np.maximum(x.astype(float) @ w + bias, 0))


@pytest.mark.parametrize("depth", [19, 2100])
@pytest.mark.parametrize("example", [1, 100])
def test_any_number_of_rows(tiling, depth, example):
    w = randn(depth, 70)
    compiled = Compiled(lambda x: x @ hlo.constant(w), randn(example, depth), free=(0,))
    for rows in [*range(18), 23, 25, 217, 500]:
        x = randn(rows, depth)
        assert_close(compiled(x), x.astype(float) @ w)


def test_deep_products_of_any_size_share_their_tiles():
    def network(x):
        for depth, columns in [(1024, 1152), (1152, 1280), (1280, 1408)]:
            x = hlo.tanh(x @ hlo.constant(randn(depth, columns)))
        return x

    text = printed("kernels", network, randn(48, 1024))
    assert (
        text.count("func internal @strop_contraction"),
        text.count("func internal @strop_shared"),
    ) == (3, 1)


@pytest.mark.parametrize("columns", [64, 70])
def test_a_shared_last_tile_finishes_a_light_epilogue(tiling, columns):
    w, bias = randn(256, columns), randn(columns)
    compiled = Compiled(
        lambda x: x @ hlo.constant(w) + hlo.constant(bias), randn(200, 256), free=(0,)
    )
    assert b"strop_shared" in compiled.program.code
    for x in (randn(rows, 256) for rows in [*range(10), 201, 203]):
        assert_close(compiled(x), x.astype(float) @ w + bias)


def test_every_size_free(tiling):
    compiled = Compiled(hlo.matmul, randn(2, 9, 9), randn(2, 9, 9), free=(0, 1, 2))
    for batch, rows, depth, columns in [
        (1, 1, 1, 1),
        (3, 29, 7, 67),
        (2, 5, 0, 3),
        (2, 5, 3, 0),
        (0, 2, 2, 2),
    ]:
        x, y = randn(batch, rows, depth), randn(batch, depth, columns, seed=1)
        assert_close(compiled(x, y), x @ y)


@pytest.mark.parametrize("rows", [7, 12])
def test_shared_and_batched_weights_in_one_kernel(tiling, rows):
    x, w, y = randn(2, rows, 8), randn(8, 8), randn(2, 8, 16)
    with guarded():
        compiled = Compiled(lambda x, y: x @ hlo.constant(w) @ y, x, y)
        assert_close(compiled(x, y), x @ w @ y)


def test_any_number_of_rows_in_the_shortest_tile(tiling):
    w = np.arange(8 * 3 * tiling.lanes, dtype=np.int32).reshape(8, -1)
    compiled = Compiled(lambda x: x @ hlo.constant(w), w.T[:5].copy(), free=(0,))
    for x in (w.T[:rows].copy() for rows in range(6)):
        np.testing.assert_array_equal(compiled(x), x @ w)


@pytest.mark.parametrize("dtype", [np.float64, np.int32, np.int64, np.int8])
def test_other_types(tiling, dtype):
    x, y = (np.round(3 * randn(*shape)).astype(dtype) for shape in [(11, 9), (9, 21)])
    np.testing.assert_array_equal(run(hlo.matmul, x, y), x @ y, strict=True)


def test_an_infinity_does_not_leak_out_of_its_row(tiling):
    x, y = np.ones((7, 3), np.float32), np.ones((3, 5), np.float32)
    x[6, 1] = np.inf
    np.testing.assert_array_equal(run(hlo.matmul, x, y, free=(0,)), x @ y)


@pytest.mark.parametrize("dynamic", [None, [{0: "batch", 2: "height", 3: "width"}]])
def test_convolutional_network(tiling, dynamic):
    shapes = [(21, 3, 5, 5), (21, 1, 3, 3), (38, 21, 1, 1), (18, 19, 3, 3)]
    stem, depthwise, pointwise, grouped = (torch.randn(shape) / 5 for shape in shapes)

    def network(x):
        x = F.max_pool2d(F.conv2d(x, stem, stride=2, padding=2).relu(), 3, 1, 1)
        x = F.conv2d(F.conv2d(x, depthwise, padding=1, groups=21).tanh(), pointwise)
        return F.conv2d(x, grouped, padding=2, dilation=2, groups=2)

    assert_converts(network, (torch.randn(2, 3, 25, 21),), dynamic=dynamic, atol=1e-4)


def test_attention_at_any_length(tiling):
    compiled = Compiled(lambda *qkv: hlo.attention(*qkv), *[randn(2, 3, 40, 20)] * 3, free=(0, 2))
    for batch, queries, keys in [(1, 1, 1), (2, 7, 131), (3, 53, 17)]:
        qkv = [
            randn(batch, 3, length, 20, seed=n) for n, length in enumerate([queries, keys, keys])
        ]
        assert_close(compiled(*qkv), F.scaled_dot_product_attention(*map(torch.tensor, qkv)))


def test_an_inner_depth_axis_may_turn_out_empty():
    def function(x, y):
        return hlo.dot_general(x, y, ([1, 2], [1, 2]))

    compiled = Compiled(function, randn(4, 3, 5), randn(6, 3, 5), free=(2,))
    assert_close(compiled(randn(4, 3, 0), randn(6, 3, 0)), np.zeros((4, 6)))


@pytest.mark.parametrize("shape", [(1, 8), (1, 3, 8)])
def test_the_example_may_leave_nothing_to_multiply(shape):
    def function(x):
        rest = hlo.slice_axis(x, 0, 1)
        return hlo.swap_axes(rest, -1, -2) @ rest

    x = randn(5, *shape[1:])
    assert_close(Compiled(function, randn(*shape), free=(0,))(x), x[1:].swapaxes(-1, -2) @ x[1:])


@pytest.mark.parametrize("depth", [1, 37, 256])
def test_products_of_bytes_are_exact_at_their_extremes(tiling, depth):
    pick = np.random.default_rng(0).choice
    x, w = pick(np.uint8([0, 7, 255]), (13, depth)), pick(np.int8([-128, -3, 127]), (depth, 50))

    def model(x):
        return (x.astype(hlo.int32) - 255) @ hlo.constant(w).astype(hlo.int32)

    np.testing.assert_array_equal(run(model, x, free=[0]), (x.astype(int) - 255) @ w)


@pytest.mark.parametrize(("rows", "columns"), [(1, 1000), (2, 333), (1, 9)])
def test_a_tile_of_few_rows_spans_several_panels(tiling, rows, columns):
    x, w = randn(rows, 70), randn(70, columns)
    assert_close(run(lambda x: x @ hlo.constant(w) + 1, x), x @ w + 1)


@pytest.mark.parametrize("free", [(), (0,)])
def test_few_rows_pass_through_small_layers_together(tiling, free):
    x, a, b = randn(13, 150), randn(150, 170), randn(170, 131)
    compiled = Compiled(lambda x: hlo.tanh(x @ hlo.constant(a)) @ hlo.constant(b), x, free=free)
    assert compiled.kinds == ["contraction"]
    for x in [randn(rows, 150) for rows in ([1, 13, 70, 333] if free else [13])]:
        assert_close(compiled(x), np.tanh(x.astype(float) @ a) @ b)


def test_one_row_needs_no_packing():
    x, y = randn(3, 1, 70), randn(3, 70, 45)
    compiled = Compiled(hlo.matmul, x, y)
    assert compiled.kinds == ["window"]
    assert_close(compiled(x, y), x @ y)
