import numpy as np
import pytest

from tests.onnx_models import SPECIAL, check, randn

FLAGS = np.array([True, False])


@pytest.mark.parametrize("op", ["Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"])
def test_comparison(op):
    check(op, SPECIAL[:, None], SPECIAL)
    check(op, np.uint32([[1], [2**32 - 1]]), np.uint32([1, 2**31]))


@pytest.mark.parametrize("op", ["And", "Or", "Xor"])
def test_logical_and_bitwise(op):
    check(op, FLAGS[:, None], FLAGS, opset=7)
    check(f"Bitwise{op}", np.int16([[-3], [12]]), np.int16([5, -128]))


def test_not():
    check("Not", FLAGS)
    check("BitwiseNot", np.uint8([0, 5]))


def test_is_nan():
    check("IsNaN", SPECIAL)


@pytest.mark.parametrize("options", [{}, {"detect_negative": 0}, {"detect_positive": 0}])
def test_is_inf(options):
    check("IsInf", SPECIAL, **options)


def test_where_broadcasts_all_three():
    check("Where", FLAGS[:, None], SPECIAL, randn(3, 1, 1), free=True)


@pytest.mark.parametrize(("k", "upper"), [(None, 1), (np.array(-1), 1), (1, 0), (-9, 0)])
def test_trilu(k, upper):
    check("Trilu", randn(2, 3, 4), k, upper=upper, free=True)
