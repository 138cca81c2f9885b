import pytest

from strop.testing import assert_converts
from tests.lowering.random_graphs import random_graph


@pytest.mark.parametrize("seed", range(15))
def test_random_graph(seed, tiling):
    function, x, free = random_graph(seed + 100 * tiling.lanes * tiling.registers)
    assert_converts(function, (x,), dynamic=[dict.fromkeys(free, "n")], atol=1e-4)
