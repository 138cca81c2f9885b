import numpy as np
import pytest

import strop
from strop import mhlo_builder as hlo
from strop.support import limits
from tests.building import Compiled, build, randn, run


def test_the_highest_rank_compiles_and_the_next_is_refused():
    x = randn(*[1] * (limits.RANK - 2), 3, 3)
    np.testing.assert_allclose(run(lambda x: x @ x, x), x @ x, rtol=1e-5)
    with pytest.raises(strop.UnsupportedError, match="rank 33 is over strop's limit of 32"):
        build(lambda x: hlo.expand_dims(x, 0), x)


@pytest.mark.parametrize("shape", [[2**20, 2**20], [0, 2**31 - 1, 2**31 - 1, 2**31 - 1]])
def test_a_huge_tensor_is_refused_even_if_it_is_never_stored(shape):
    with pytest.raises(strop.UnsupportedError, match="bytes is over strop's limit"):
        build(lambda x: hlo.sum(hlo.broadcast_to(x, shape)), randn(1))


def test_free_sizes_whose_product_would_wrap_around_are_refused():
    def function(x):
        return hlo.amax(hlo.softmax(hlo.broadcast_to(x, [x.size] * 4), 0))

    compiled = Compiled(function, randn(2), free=(0,))
    with pytest.raises(strop.StropError, match="more than 1,099,511,627,776 bytes"):
        compiled(randn(2**16))
    assert compiled(randn(2)) == 0.5


def test_a_convolutions_windows_do_not_count_as_a_tensor():
    taps = randn(1, 1, 2**16)
    window = hlo.Window([2**16], [1], [1], [(0, 0)])
    compiled = Compiled(
        lambda x: hlo.convolution(x, hlo.constant(taps), None, window),
        randn(1, 1, 2**17),
        free=(2,),
    )
    assert compiled.executable.plan(((1, 1, 5_000_000),)).outputs[0][0] == (1, 1, 4_934_465)


def test_too_many_operations_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "PRIMITIVES", 100)
    with pytest.raises(strop.UnsupportedError, match="a graph of 101 operations"):
        build(lambda x: hlo.stack([x + n for n in range(100)], 0), randn(2))


@pytest.mark.parametrize(("start", "stop"), [(1, None), (None, -1), (1, -1)])
def test_a_chain_of_crops_of_a_free_axis(start, stop):
    def function(x):
        for _ in range(30):
            x = hlo.slice_axis(x, 0, start, stop) + 1
        return x

    compiled = Compiled(function, randn(100), free=(0,))
    for length in (0, 30, 31, 61, 200):
        x = np.arange(length, dtype=np.float32)
        cropped = x[30 if start else 0 : max(length - 30, 0) if stop else None]
        np.testing.assert_array_equal(compiled(x), cropped + 30)


def test_a_free_size_that_is_too_deep_is_refused():
    def function(x):
        size = x.size
        for _ in range(100):
            size = size * 3 // 4 + size % 3
        return hlo.full([size], 0, x.dtype)

    with pytest.raises(strop.UnsupportedError, match="roundings and clamps"):
        build(function, randn(9), free=(0,))


@pytest.mark.parametrize("depth", [3, 30])
def test_loops_that_stack_results_nest_only_so_deep(depth):
    def nested(x, levels):
        if not levels:
            return x + 1
        (last,), (stack,) = hlo.scan(lambda i, y: ([nested(y, levels - 1)], [y]), [x], 2)
        return hlo.maximum(last, hlo.amax(stack))

    if depth == 3:
        assert run(lambda x: nested(x, depth), np.float32([0])) == 8
    else:
        with pytest.raises(strop.UnsupportedError, match="for the loops around it"):
            build(lambda x: nested(x, depth), np.float32([0]))


def test_more_sizes_from_data_than_a_gpu_kernel_has_arguments(gpu, monkeypatch):
    monkeypatch.setattr("strop.lowering.target.GpuTarget.most_words", 12)

    def function(x):
        for n in range(12):
            x = x + hlo.size_from(hlo.amax(x) - n)
        return x

    expected = x = np.int64([1, 5])
    for n in range(12):
        expected = expected + (expected.max() - n)
    np.testing.assert_array_equal(run(function, x, gpu=gpu), expected)
