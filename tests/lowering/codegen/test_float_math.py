import math

import numpy as np
import pytest

from strop import mhlo_builder as hlo
from tests.building import run

FUNCTIONS = {
    hlo.exp: np.exp,
    hlo.log: np.log,
    hlo.tanh: np.tanh,
    hlo.erf: np.vectorize(math.erf),
    hlo.expm1: np.expm1,
    hlo.log1p: np.log1p,
    hlo.sigmoid: lambda x: 1 / (1 + np.exp(-x)),
}


@pytest.mark.parametrize("number", range(len(FUNCTIONS)))
def test_within_a_few_units_in_the_last_place_everywhere(number):
    function, exact = list(FUNCTIONS.items())[number]
    every_magnitude = np.arange(0, 2**32, 20011).astype(np.uint32).view(np.float32)
    edges = [0.0, -0.0, np.inf, -np.inf, np.nan, 88.72, 88.73, -103.9, -104.0, 1.0, -1.0]
    x = np.concatenate([every_magnitude, np.linspace(-110, 110, 100_001), edges], dtype=np.float32)
    with np.errstate(all="ignore"):
        expected = exact(x.astype(np.float64)).astype(np.float32)
    # Below the least normal number a quotient may come out as 0.
    atol = 2.0**-126 if function is hlo.sigmoid else 2.0**-148
    np.testing.assert_allclose(run(function, x), expected, rtol=5e-7, atol=atol)


def test_saturation_is_exact():
    x = np.array([-1e30, -20, 20, np.inf], np.float32)
    for result in run(lambda x: (hlo.tanh(x), hlo.erf(x)), x):
        assert result.tolist() == [-1, -1, 1, 1]


@pytest.mark.parametrize("number", range(len(FUNCTIONS)))
def test_float64(number):
    function, exact = list(FUNCTIONS.items())[number]
    every_magnitude = np.frombuffer(np.random.default_rng(0).bytes(80_000), np.float64)
    edges = [0.0, -0.0, np.inf, -np.inf, np.nan, 709.78, 709.79, -745.0, -746.0, 1.0, -1.0, 5e-324]
    x = np.concatenate([every_magnitude, np.linspace(-40, 40, 20_001), edges])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(run(function, x), exact(x), rtol=5e-15, atol=2.0**-1022)


def test_an_overflow_is_not_fused_away():
    x, y = np.float32([100, np.inf]), np.float32([3e38, np.inf])
    np.testing.assert_array_equal(run(lambda x, y: hlo.exp(x) - y, x, y), [np.inf, np.nan])
