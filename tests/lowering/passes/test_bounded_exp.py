import numpy as np
import pytest

from strop import mhlo_builder as hlo
from tests.building import printed, randn, run


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_softmax_exponential_is_the_ordinary_one(anywhere, dtype):
    lowest = 1.1 * np.log(np.finfo(dtype).smallest_subnormal)
    x = np.stack([np.linspace(lowest, 0, 999, dtype=dtype)] * 2)
    x[0, :2], x[1, 0] = (-np.inf, -1e30), np.nan
    shifted, plain = run(lambda x: (hlo.exp(x - hlo.amax(x, 1, True)), hlo.exp(x)), x, gpu=anywhere)
    np.testing.assert_array_equal(shifted[0], plain[0])
    assert np.isnan(shifted[1]).all()


def test_the_maximum_of_another_row_bounds_nothing():
    x = np.float32([[0, 1], [80, 200]])
    result = run(lambda x: hlo.exp(x - hlo.amax(x, 1)), x)
    np.testing.assert_allclose(result, np.exp(x - x.max(1)), rtol=1e-6)


def test_only_the_exponential_after_a_maximum_is_marked():
    text = printed("bound-exponentials", lambda x: (hlo.exp(x - hlo.amax(x)), hlo.exp(x)), randn(8))
    assert "%3 = exponential %2 nonpositive=True : float32[8]" in text
    assert "%4 = exponential %x0 : float32[8]" in text
