"""float64 and float16 on a GPU that has neither: every bit must be numpy's."""

import itertools
from functools import partial

import numpy as np
import pytest

from strop import mhlo_builder as hlo
from strop.runtime.gpu.executable import GpuExecutable
from tests.building import Compiled, gpu_options

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

RANDOM = np.random.default_rng(0)
_INFO = np.finfo(np.float64)
EDGES = [0, 0.5, 1, 1.5, 2.5, 3, 1 + _INFO.eps, 1 - _INFO.epsneg, _INFO.epsneg, 2.0**52 - 0.5]
EDGES += [2.0**53, 2.0**63, _INFO.max, _INFO.tiny, _INFO.smallest_subnormal, np.inf, np.nan]
EDGES = np.float64([*EDGES, *np.negative(EDGES)])


def doubles(count):
    """Return any bits, ordinary numbers, subnormal ones, and short ones whose results tie."""
    short = RANDOM.integers(-(2**28), 2**28, count) * 2.0 ** RANDOM.integers(-30, 30, count)
    bits, normal = RANDOM.integers(0, 2**64, count, np.uint64), RANDOM.standard_normal(count)
    return np.concatenate([bits.view(np.float64), normal, normal * _INFO.tiny, short])


@pytest.fixture(params=["emulator", "driver"])
def check(request):
    device = request.getfixturevalue("opencl_device") if request.param == "driver" else None
    return partial(_check, device)


def _check(device, function, reference, *inputs):
    compiled = Compiled(function, *inputs, gpu=gpu_options("spirv-sg16-32k"))
    if device:
        compiled.executable = GpuExecutable(compiled.program, 1, lambda _: device)
    assert not {"double", "half"} & set(compiled.program.device.llvm_ir.split())
    for actual, desired in zip(compiled(*inputs), reference(*inputs), strict=True):
        np.testing.assert_array_equal(actual, desired, strict=True)
        known = desired == desired
        assert (np.signbit(actual[known]) == np.signbit(desired[known])).all()


def test_arithmetic(check):
    def function(a, b):
        return a + b, a - b, a * b, a / b, -a, abs(a), a < b, a <= b, a > b

    a, b, edges = doubles(4000), doubles(4000), np.float64([*itertools.product(EDGES, EDGES)])
    near = a * (1 + RANDOM.integers(-9, 9, a.size) * _INFO.eps)
    left = np.concatenate([a, a, a, edges[:, 0]])
    check(function, function, left, np.concatenate([b, RANDOM.permutation(b), near, edges[:, 1]]))


def test_roots_and_rounding(check):
    check(
        lambda x: (hlo.sqrt(x), hlo.floor(x), hlo.ceil(x), hlo.round_even(x)),
        lambda x: (np.sqrt(x), np.floor(x), np.ceil(x), np.rint(x)),
        np.concatenate([doubles(8000), EDGES, np.arange(999.0) ** 2]),
    )


@pytest.mark.parametrize(
    ("x", "dtypes"),
    [
        (np.arange(2**16, dtype=np.uint16).view(np.float16), [np.float32, np.float64]),
        (RANDOM.integers(0, 2**32, 9999, np.uint32).view(np.float32), [np.float16, np.float64]),
        (
            np.float32(RANDOM.integers(0, 2**12, 9999) * 2.0 ** RANDOM.integers(-37, 7, 9999)),
            ["f2"],
        ),
        (np.concatenate([doubles(4000), EDGES, doubles(999) * 1e-40]), [np.float32, np.bool_]),
        (RANDOM.integers(-(2**63), 2**63, 9999) >> RANDOM.integers(0, 64, 9999), ["f8", "i1"]),
        (RANDOM.integers(0, 2**64, 9999, np.uint64), [np.float64, np.uint8]),
        (RANDOM.integers(-128, 128, 999, np.int8), [np.float64, np.float16]),
        (RANDOM.uniform(-1, 1, 9999) * 2.0 ** RANDOM.integers(-9, 64, 9999), ["i8", "f4"]),
        (RANDOM.uniform(0, 2**64, 999), [np.uint64, np.float32]),
    ],
)
def test_conversions(check, x, dtypes):
    def function(x):
        return *(x.astype(np.dtype(dtype)) for dtype in dtypes), x == x

    check(function, function, x)
