import ml_dtypes
import numpy as np
import pytest

from strop import mhlo_builder as hlo
from tests.building import Compiled, assert_close, randn


def _functions(compiled):
    return len({kernel.name for kernel in compiled.program.kernels})


@pytest.mark.parametrize("free", [(), (0, 1)])
@pytest.mark.parametrize("axis", [0, 1])
def test_the_parts_of_a_concatenation_share_their_code(anywhere, axis, free):
    def function(*inputs):
        return hlo.concatenate([hlo.softmax(x, 1) for x in inputs], axis)

    inputs = [randn(9, 40, seed=n) for n in range(12)]
    compiled = Compiled(function, *inputs, free=free, gpu=anywhere)
    assert _functions(compiled) == 1
    if free:
        inputs = [randn(*((n, 21), (21, n + 1))[axis], seed=n) for n in range(12)]
    parts = [np.exp(x) / np.exp(x).sum(1, keepdims=True) for x in inputs]
    assert_close(compiled(*inputs), np.concatenate(parts, axis))


def test_slices_share_their_code_wherever_they_start(anywhere):
    def function(x):
        return tuple(hlo.slice_axis(x, 1, start, start + 24, 2) * 3 for start in range(0, 56, 7))

    compiled = Compiled(function, x := randn(6, 80), gpu=anywhere)
    assert _functions(compiled) == 1
    for n, y in enumerate(compiled(x)):
        assert_close(y, x[:, 7 * n : 7 * n + 24 : 2] * 3)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_floats_that_differ_are_arguments(anywhere, dtype):
    factors = np.array([0.1, -0.3, 1e-6, 7, 1e4, 7], dtype)
    inputs = [randn(37, seed=n).astype(dtype) for n in range(len(factors))]

    def function(*inputs):
        return tuple(x * float(factor) for x, factor in zip(inputs, factors, strict=True))

    compiled = Compiled(function, *inputs, gpu=anywhere)
    assert _functions(compiled) == 1
    for y, x, factor in zip(compiled(*inputs), inputs, factors, strict=True):
        assert y.tobytes() == (x * factor).tobytes()


@pytest.mark.parametrize("divisors", [[3.0, 5.0, 7.0], [2.0, 4.0, 8.0, 16.0, 32.0]])
def test_a_few_versions_and_powers_of_two_keep_their_numbers(divisors):
    compiled = Compiled(lambda x: tuple(x / divisor for divisor in divisors), randn(37))
    assert _functions(compiled) == len(divisors)


def test_an_offset_may_depend_on_data(anywhere):
    def function(x):
        return hlo.concatenate(
            [hlo.reshape(hlo.nonzero(x > n / 10), [-1]) + n for n in range(8)], 0
        )

    x = randn(50)
    expected = np.concatenate([np.flatnonzero(x > n / 10) + n for n in range(8)])
    assert Compiled(function, x, gpu=anywhere)(x).tolist() == expected.tolist()
