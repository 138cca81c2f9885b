from functools import partial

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


@pytest.mark.parametrize(
    ("operation", "reference", "dtype"),
    [
        (hlo.divide, np.divide, np.float32),
        (hlo.maximum, np.maximum, np.float32),
        (hlo.floor_divide, np.floor_divide, np.int32),
        (hlo.add, np.add, np.uint64),
    ],
)
def test_numbers_that_make_code_faster_stay_unless_there_are_many(
    anywhere, operation, reference, dtype
):
    x = (randn(37) * 1000).astype(np.int64).astype(dtype)
    for count, functions in ((4, 4), (16, 1)):
        numbers = [2**n for n in range(1, count + 1)]
        if dtype == np.uint64:
            numbers, functions = [2**64 - n for n in numbers], 1
        compiled = Compiled(partial(_with_each, operation, numbers), x, gpu=anywhere)
        assert _functions(compiled) == functions
        for y, number in zip(compiled(x), numbers, strict=True):
            assert y.tolist() == reference(x, dtype(number)).tolist()


def _with_each(operation, numbers, x):
    return tuple(operation(x, number) for number in numbers)


def test_many_slices_of_a_computed_value_share_their_code(anywhere):
    def function(*inputs):
        joined = (hlo.concatenate([x, -x], 0) for x in inputs)
        return tuple(hlo.narrow(x, 0, n, 20) for n, x in enumerate(joined))

    inputs = [randn(20, seed=n) for n in range(21)]
    compiled = Compiled(function, *inputs, gpu=anywhere)
    assert _functions(compiled) == 1
    for n, (y, x) in enumerate(zip(compiled(*inputs), inputs, strict=True)):
        assert_close(y, np.concatenate([x, -x])[n : n + 20])


def test_an_offset_may_depend_on_data(anywhere):
    def function(x):
        return hlo.concatenate(
            [hlo.reshape(hlo.nonzero(x > n / 10), [-1]) + n for n in range(8)], 0
        )

    x = randn(50)
    expected = np.concatenate([np.flatnonzero(x > n / 10) + n for n in range(8)])
    assert Compiled(function, x, gpu=anywhere)(x).tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("operation", "reference"),
    [
        (lambda x: hlo.transpose(x, [1, 0]) * 3, lambda x: x.T * 3),
        (lambda x: hlo.mean(x, 0), lambda x: x.mean(0)),
        (lambda x: hlo.amax(x, 1), lambda x: x.max(1)),
        (lambda x: hlo.pad(x, [(1, 2), (3, 0)]), lambda x: np.pad(x, [(1, 2), (3, 0)])),
        (lambda x: hlo.concatenate([x, hlo.flip(x, 1)], 1), lambda x: np.hstack([x, x[:, ::-1]])),
        (lambda x: hlo.slice_axis(x, 0, 2, -1), lambda x: x[2:-1]),
    ],
)
def test_many_simple_kernels_take_their_sizes_as_arguments(anywhere, operation, reference):
    inputs = [randn(20 + n, 128 + 24 * n) for n in range(16)]
    compiled = Compiled(lambda *inputs: tuple(map(operation, inputs)), *inputs, gpu=anywhere)
    assert _functions(compiled) == 1
    for y, x in zip(compiled(*inputs), inputs, strict=True):
        assert_close(y, reference(x))


def test_products_keep_their_sizes():
    inputs = [randn(20, 20 + n) for n in range(16)]
    weights = [randn(20 + n, 32) for n in range(16)]

    def function(*inputs):
        return tuple(x @ hlo.constant(w) for x, w in zip(inputs, weights, strict=True))

    compiled = Compiled(function, *inputs)
    assert _functions(compiled) == 16
    for y, x, w in zip(compiled(*inputs), inputs, weights, strict=True):
        assert_close(y, x @ w)
