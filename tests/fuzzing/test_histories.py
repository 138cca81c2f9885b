import pytest

from fuzzing import histories


@pytest.mark.parametrize("way", histories.WAYS)
def test_a_module_and_its_compiled_twin_agree(way):
    histories.run(way, count=3, seed=1, steps=6)
