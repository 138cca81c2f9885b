import math

import ml_dtypes
import numpy as np
import pytest

import strop
from tests.onnx_models import SPECIAL, check, randn

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

UNARY = {
    "Abs": np.abs,
    "Atan": np.arctan,
    "Ceil": np.ceil,
    "Cos": np.cos,
    "Erf": np.vectorize(math.erf),
    "Exp": np.exp,
    "Floor": np.floor,
    "Log": np.log,
    "Neg": np.negative,
    "Reciprocal": np.reciprocal,
    "Round": np.round,
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Sign": np.sign,
    "Sin": np.sin,
    "Sqrt": np.sqrt,
    "Tan": np.tan,
    "Tanh": np.tanh,
}
BINARY = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Pow": np.power,
    "Max": np.maximum,
    "Min": np.minimum,
}


@pytest.mark.parametrize("op", UNARY)
def test_unary(op):
    check(op, SPECIAL, expected=UNARY[op](SPECIAL).astype(np.float32))


@pytest.mark.parametrize("op", BINARY)
def test_binary(op):
    check(op, SPECIAL[:, None], SPECIAL, expected=BINARY[op](SPECIAL[:, None], SPECIAL))


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.uint64, np.float64, ml_dtypes.bfloat16])
def test_element_types(dtype):
    a, b = np.array([1, 100, 127], dtype), np.array([3, 100, 2], dtype)
    check("Sub", a, b, expected=a - b)


@pytest.mark.parametrize("shape", [(), (0, 3)])
def test_scalars_and_empty_tensors(shape):
    check("Mul", randn(*shape), randn())


@pytest.mark.parametrize("op", ["Sum", "Mean", "Max", "Min"])
def test_any_number_of_operands(op):
    check(op, randn(2, 1), randn(3), randn(), free=True)
    check(op, randn(3))


def test_integer_division_truncates_and_raises_for_zero():
    a = np.int32([7, -7, 7, -(2**31)])
    fast = check("Div", a, np.int32([2, 2, -2, -1]), expected=np.int32([3, -3, -3, -(2**31)]))
    with pytest.raises(strop.InputError, match="division by zero"):
        fast(a, np.int32([1, 0, 1, 1]))


@pytest.mark.parametrize(("fmod", "function"), [(0, np.mod), (1, np.fmod)])
def test_mod_is_exact_and_has_the_right_sign(fmod, function):
    a = np.int64([-17, 17, -17, -18, 2**24 + 1, -(2**50) - 1, -(2**63)])
    b = np.int64([6, -6, -6, 6, 2, 1000, -1])
    check("Mod", a, b, fmod=fmod, expected=function(a, b))
    a, b = SPECIAL[:, None], SPECIAL
    expected = function(a, b)
    got = check("Mod", a, b, opset=28, fmod=fmod, expected=expected)(a, b)
    assert (np.signbit(got) == np.signbit(expected))[expected == 0].all()


@pytest.mark.parametrize(
    ("base", "exponent", "expected"),
    [
        (np.float32([-2, -2, 0.5, 0]), np.int64([3, -2, -3, 0]), [-8, 0.25, 8, 1]),
        (np.float32([-1]), np.int64([2**24 + 1]), [-1]),
        (np.float32([-2]), np.int64(3), [-8]),
        (np.int32([4, 16, 7]), np.float32([1.5, 0.5, 2]), [8, 4, 49]),
        (np.int64([3, -1, 2, 1]), np.int32([39, -3, -1, -2]), [3**39, -1, 0, 1]),
        (np.float16([-3, 2]), np.float32(2), [9, 4]),
    ],
)
def test_pow_has_the_type_of_its_base(base, exponent, expected):
    check("Pow", base, exponent, expected=np.array(expected, base.dtype))


def test_clip():
    x, one = SPECIAL, np.float32(1)
    check("Clip", x, opset=7, min=-1.0, max=2.0, expected=x.clip(-1, 2))
    check("Clip", x, None, np.array(one), expected=np.minimum(x, 1))
    check("Clip", x, one, -one, expected=x.clip(-1, -1))
    check("Clip", np.int8([-128, 5]), np.int8(-3))


@pytest.mark.parametrize(
    "op", ["Asin", "Acos", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh", "Log1p", "Expm1"]
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_accuracy_over_the_whole_range(op, dtype):
    limits = np.finfo(dtype)
    small = np.geomspace(1e-30, 1, 200)
    edges = [0, limits.max, np.log(limits.max) + 0.5, np.inf, np.nan]
    x = np.concatenate([small, 1 - small, 1 + small, 1 / small, edges]).astype(dtype)
    x = np.concatenate([x, -x])
    name = "arc" + op[1:] if op.startswith("A") else op.lower()
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(x.astype(np.float64)).astype(dtype)
    got = check(op, x, opset=29, expected=expected)(x)
    np.testing.assert_allclose(got, expected, rtol=6 * limits.eps)
    assert (np.signbit(got) == np.signbit(expected))[~np.isnan(expected)].all()
