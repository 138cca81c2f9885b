"""The custom calls in the modules that strop writes."""

import numpy as np
import pytest

from strop import InputError
from strop import mhlo_builder as hlo
from tests.building import build
from tests.stablehlo_modules import compiled


def test_checks_scans_and_sizes_from_data():
    def function(x):
        hlo.check(x < 10, "{} is too large", x)
        totals = hlo.cumulative(x, "add", 0)
        return hlo.full([hlo.size_from(hlo.amax(totals))], 1, x.dtype), totals

    model = compiled(build(function, np.int64([0, 0, 0])).text())
    ones, totals = model(np.int64([1, 3, -2]))
    assert (ones.tolist(), totals.tolist()) == ([1] * 4, [1, 4, 2])
    with pytest.raises(InputError, match="12 is too large"):
        model(np.int64([1, 12, 0]))
