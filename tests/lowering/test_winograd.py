import numpy as np
import torch
import torch.nn.functional as F

from strop import mhlo_builder as hlo
from tests.building import Compiled, assert_close, randn

WEIGHT = randn(41, 35, 3, 3)


def compiled(example, padding, **options):
    window = hlo.Window([3, 3], [1, 1], [1, 1], [(padding, padding)] * 2)
    result = Compiled(
        lambda x: hlo.convolution(x, hlo.constant(WEIGHT), None, window), example, **options
    )
    assert "window" in result.kinds  # the sums of the products
    return result


def expected(x, padding):
    return F.conv2d(torch.tensor(x).double(), torch.tensor(WEIGHT).double(), padding=padding)


def test_even_and_odd_sizes(tiling):
    x = randn(2, 35, 12, 9)
    assert_close(compiled(x, 1)(x), expected(x, 1))


def test_free_sizes():
    model = compiled(randn(1, 35, 12, 12), 0, free=(0, 2, 3))
    for batch, height, width in [(1, 3, 3), (0, 4, 5), (3, 4, 9), (2, 17, 6)]:
        x = randn(batch, 35, height, width)
        assert_close(model(x), expected(x, 0))


def test_a_nan_stays_within_its_windows():
    x = randn(1, 35, 11, 12)
    x[0, 3, [0, 4, 7, 10], [11, 4, 7, 0]] = np.nan
    assert_close(compiled(x, 1)(x), expected(x, 1))
