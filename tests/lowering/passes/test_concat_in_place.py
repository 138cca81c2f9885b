import numpy as np

from strop import mhlo_builder as hlo
from tests.building import Compiled, assert_close, printed, randn


def concatenated(first):
    def function(x, y):
        return hlo.concatenate([first(x), y], 0)

    return printed("concatenate-in-place", function, randn(4, 1), randn(3, 1))


def test_a_product_is_computed_straight_into_its_concatenation():
    text = concatenated(lambda x: hlo.sum(x @ hlo.constant(randn(1, 8)), 1, True))
    assert "origins=[[0, 0], [4, 0]] : float32[7, 1]" in text and "= assemble" in text


def test_a_concatenation_of_cheap_parts_is_left_to_its_readers():
    assert "= concatenate %0, %x1 axis=0" in concatenated(hlo.negate)


def test_many_parts_with_sizes_of_their_own_are_joined_in_groups():
    compiled = Compiled(lambda *parts: hlo.concatenate(parts, 0), *[randn(3, 2)] * 81, free=(0,))
    assert np.median([kernel.words for kernel in compiled.program.kernels]) < 32
    parts = [randn(n % 5, 2, seed=n) for n in range(81)]
    assert_close(compiled(*parts), np.concatenate(parts))
