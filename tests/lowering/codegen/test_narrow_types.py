import ml_dtypes
import numpy as np
import pytest

from strop import mhlo_builder as hlo
from strop.mhlo_builder.core import dtypes
from tests.building import gpu_options, run

TYPES = list(dtypes.NARROW)
FLOATS = [dtype for dtype in TYPES if dtypes.is_float(dtype)]
INTEGERS = [dtype for dtype in TYPES if dtypes.is_integer(dtype)]

pytestmark = pytest.mark.filterwarnings("ignore:invalid value", "ignore:overflow")


@pytest.fixture(params=[None, "sm_90", "gfx942"])
def gpu(request):
    return request.param and gpu_options(request.param)


def every_value(dtype):
    return np.arange(2 ** dtypes.bit_width(dtype), dtype=np.uint8).view(dtype)


def assert_same(actual, desired):
    """Compare the bits, but for those of NaNs."""
    assert actual.dtype == desired.dtype
    np.testing.assert_array_equal(actual.astype(np.float64), desired.astype(np.float64))
    numbers = ~np.isnan(desired.astype(np.float64))
    assert actual[numbers].tobytes() == desired[numbers].tobytes()


def test_every_code_is_decoded_and_survives_a_move(gpu):
    def function(*xs):
        return *(x.astype(hlo.float32) for x in xs), *(hlo.flip(x, 0) for x in xs)

    inputs = [every_value(dtype) for dtype in TYPES]
    wanted = [x.astype(np.float32) for x in inputs] + [x[::-1] for x in inputs]
    for actual, desired in zip(run(function, *inputs, gpu=gpu), wanted, strict=True):
        assert_same(actual, desired)


def test_floats_round_as_in_ml_dtypes(gpu):
    """Every value and every tie is a bfloat16, so those and their neighbours cover all cases."""
    upper = np.arange(0, 2**16, 4, dtype=np.uint32) << 16
    x = np.concatenate([upper - 1, upper, upper + 1]).view(np.float32)
    got = run(lambda x: tuple(x.astype(dtype) for dtype in FLOATS), x, gpu=gpu)
    for actual, dtype in zip(got, FLOATS, strict=True):
        desired = x.astype(dtype)
        if dtype == ml_dtypes.float8_e8m0fnu:  # before 0.7, it rounded these up
            desired[(x > 0) & (x < 1.5 * 2.0**-127)] = 2.0**-127
        if dtypes.bit_width(dtype) < 8:  # a NaN becomes a 0 of either sign
            assert not actual[np.isnan(x)].astype(np.float32).any()
            actual, desired = actual[~np.isnan(x)], desired[~np.isnan(x)]
        assert_same(actual, desired)


@pytest.mark.parametrize(
    "x", [np.arange(-300, 300), np.float32([np.nan, np.inf, 300, *np.arange(-20, 20, 0.25)])]
)
def test_integers_convert_as_in_ml_dtypes(gpu, x):
    got = run(lambda x: tuple(x.astype(dtype) for dtype in INTEGERS), x, gpu=gpu)
    for actual, dtype in zip(got, INTEGERS, strict=True):
        whole = np.where(np.isfinite(x), x, 0).astype(np.int64)  # its 0.7 would not wrap a float
        assert_same(actual, whole.astype(dtype))


@pytest.mark.slow
def test_constants_fold_to_what_the_kernels_compute():
    def function(*xs):
        sources = [hlo.constant(x) for x in inputs] + list(xs)
        return tuple(
            hlo.concatenate([x.astype(dtype) for x in half], 0)
            for dtype in (*TYPES, hlo.bool_, hlo.bfloat16)
            for half in (sources[: len(xs)], sources[len(xs) :])
        )

    sources = (ml_dtypes.int4, ml_dtypes.float8_e8m0fnu, ml_dtypes.bfloat16, np.int64, np.bool_)
    inputs = [np.float32([1, 2, 7]).astype(dtype) for dtype in sources]
    inputs.append(np.float64([0.3, 1.0625 + 1e-12, 1.25 + 1e-12]))
    got = run(function, *inputs)
    for folded, computed in zip(got[::2], got[1::2], strict=True):
        assert_same(folded, computed)


def test_arithmetic_rounds_after_each_step():
    x, y = every_value(np.dtype(ml_dtypes.int4)), every_value(np.dtype(ml_dtypes.float8_e4m3fn))
    got = run(lambda x, y: ((x + x) < 0, y * y - y), x, y)
    assert_same(got[0], (x + x).astype(np.int8) < 0)
    assert_same(got[1], y * y - y)
