import re
from dataclasses import replace

import numpy as np
import pytest

from strop import mhlo_builder as hlo
from strop.lowering import pipeline, target
from tests.building import build, run


@pytest.mark.parametrize("dtype", [hlo.int8, hlo.int32, hlo.int64])
def test_no_division_traps(dtype):
    least = np.iinfo(dtype).min
    a, b = np.array([least, 7, -7, 5], dtype), np.array([-1, -2, 2, 0], dtype)
    quotient, rest = run(lambda a, b: (a / b, hlo.fmod(a, b)), a, b)
    assert quotient[:3].tolist() == [least, -3, -3] and rest[:3].tolist() == [0, 1, -1]


def test_unsigned_integers_compare_and_divide_without_a_sign():
    a, b = np.array([250, 3], np.uint8), np.array([3, 250], np.uint8)
    results = run(lambda a, b: (a / b, a < b, hlo.maximum(a, b), a.astype(hlo.float32)), a, b)
    assert [x.tolist() for x in results] == [[83, 0], [False, True], [250, 250], [250, 3]]


@pytest.mark.parametrize("dtype", [hlo.float16, hlo.bfloat16])
def test_narrow_floats_round_after_each_operation(dtype):
    x = np.arange(0, 2**32, 40009).astype(np.uint32).view(np.float32)
    with np.errstate(all="ignore"):
        narrow = x.astype(dtype)
        expected = narrow * narrow + narrow
        actual = run(lambda x: x.astype(dtype) * x.astype(dtype) + x.astype(dtype), x)
        np.testing.assert_array_equal(actual.astype(np.float32), expected.astype(np.float32))


@pytest.mark.parametrize(
    "machine",
    [
        replace(target.named("x86-64-v4"), features=frozenset({"avx512fp16", "avx512vl", "f16c"})),
        target.with_gpu("cuda", "sm_90"),
        target.with_gpu("rocm", "gfx942"),
    ],
    ids=["avx512fp16", "sm_90", "gfx942"],
)
@pytest.mark.parametrize("compute_type", [hlo.float16, hlo.float32])
def test_float16_instructions_round_a_product_before_adding(machine, compute_type):
    def function(a, b, c):
        return (a.astype(compute_type) * b.astype(compute_type)).astype(hlo.float16) + c

    assembly = pipeline.text(build(function, *[np.ones(64, np.float16)] * 3), machine, "asm")
    assert not re.search(r"vfmadd|fma\.|_fma_|mul\.f16", assembly)  # ptxas fuses a plain mul


def test_integer_powers():
    base, exponent = np.array([3, -2, -1, 1, 5, 0]), np.array([20, 5, -3, -4, -1, 0])
    assert run(hlo.power, base, exponent).tolist() == [3**20, -32, -1, 1, 0, 1]


def test_nan_passes_through_either_side_of_an_extreme():
    a, b = np.array([np.nan, 1, 2], np.float32), np.array([1, np.nan, 3], np.float32)
    high, low = run(lambda a, b: (hlo.maximum(a, b), hlo.minimum(a, b)), a, b)
    np.testing.assert_array_equal([high, low], [[np.nan, np.nan, 3], [np.nan, np.nan, 2]])
