import numpy as np
import pytest

from strop import mhlo_builder as hlo
from tests.building import Compiled, assert_close, randn, run


def test_rows_of_every_length(tiling):
    compiled = Compiled(lambda x: (hlo.softmax(x, 1), hlo.amin(x, 1)), randn(9, 9), free=(0, 1))
    for length in [*range(1, 140, 3), 8191, 40_001]:
        x = randn(11, length)
        softmax, least = compiled(x)
        assert_close(softmax, np.exp(x) / np.exp(x).sum(1, keepdims=True))
        assert_close(least, x.min(1))


@pytest.mark.parametrize("shape", [(5, 3, 2), (13, 37, 75)])
def test_every_choice_of_axes(tiling, shape):
    choices = [(0,), (1,), (2,), (0, 1), (0, 2), (1, 2), (0, 1, 2)]
    x = randn(*shape)
    results = run(lambda x: tuple(hlo.sum(x * x, axes) for axes in choices), x)
    for axes, result in zip(choices, results, strict=True):
        assert_close(result, (x * x).sum(axes, float))


@pytest.mark.parametrize("shape", [(8_000_000, 1), (300_000, 16)])
def test_long_sums_stay_accurate(shape):
    x = np.full(shape, 0.1, np.float32)
    np.testing.assert_allclose(run(lambda x: hlo.sum(x, 0), x), x.sum(0, float), rtol=1e-5)


@pytest.mark.parametrize("free", [(), (0, 1)])
def test_nothing_reduces_to_the_identity(free):
    x = randn(3, 0)
    total, top = run(lambda x: (hlo.sum(x, 1), hlo.amax(x, 1)), x, free=free)
    assert total.tolist() == [0] * 3 and top.tolist() == [-np.inf] * 3


def test_a_nan_in_any_lane_wins(tiling):
    x = np.where(np.eye(83, dtype=bool), np.float32(np.nan), randn(83, 83))
    assert np.isnan(run(lambda x: (hlo.amax(x, 1), hlo.amin(x, 0)), x)).all()


def test_pooling_an_empty_batch():
    window = hlo.Window([2], [2], [1], [(0, 0)])
    assert run(lambda x: hlo.max_pool(x, window), randn(0, 3, 8), free=(0,)).shape == (0, 3, 4)
