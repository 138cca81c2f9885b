"""Modules that JAX wrote, against its results. tests/jax_functions.py writes them again."""

import pytest

from strop import api
from tests.stablehlo_modules import FROM_JAX, assert_gives, calls


@pytest.mark.parametrize("path", sorted(FROM_JAX.glob("*.mlir")), ids=lambda path: path.stem)
def test_results_agree(path):
    model = api.compile(path, tuple(calls(path.stem)[0][0]))
    for inputs, expected in calls(path.stem):
        assert_gives(model, inputs, expected)
    assert model.report.compilations == 1
