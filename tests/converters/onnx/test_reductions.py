import numpy as np
import pytest

from tests.onnx_models import check, randn

OF_NOTHING = {
    "Sum": 0,
    "Mean": np.nan,
    "Prod": 1,
    "Max": -np.inf,
    "Min": np.inf,
    "L1": 0,
    "L2": 0,
    "SumSquare": 0,
    "LogSum": -np.inf,
    "LogSumExp": -np.inf,
}


@pytest.mark.parametrize("name", OF_NOTHING)
def test_reduction(name):
    x = randn(2, 3, 4) + 1
    check(f"Reduce{name}", x, opset=11, axes=[-1, 0], keepdims=0, free=True)
    check(f"Reduce{name}", x, np.int64([]))
    check(f"Reduce{name}", randn(1, 0), [1], expected=np.float32([[OF_NOTHING[name]]]))


def test_no_axes_may_mean_no_reduction():
    x = randn(2, 3)
    check("ReduceSum", x, noop_with_empty_axes=1, expected=x)
    check("ReduceL2", x, [], noop_with_empty_axes=1, keepdims=0, expected=abs(x))
    check("ReduceMax", randn(), expected=randn())


@pytest.mark.parametrize("name", ["Sum", "Mean", "Prod", "Max", "L1", "L2", "SumSquare"])
def test_integers(name):
    check(f"Reduce{name}", np.int32([[-7, 2, 0], [5, 4, 4]]), [1])


def test_a_mean_of_integers_does_not_overflow():
    check("ReduceMean", np.int32([2**31 - 1] * 2))


def test_extremes_of_nan_and_bool():
    check("ReduceMax", np.float32([1, np.nan, 2]), expected=np.float32([np.nan]))
    check("ReduceMin", np.array([[True, False], [True, True]]), [1])


def test_log_sum_exp_does_not_overflow():
    x = np.float32([[1000, 1000], [-np.inf, -np.inf], [np.inf, 0], [-1000, -np.inf]])
    check("ReduceLogSumExp", x, [1], keepdims=0, expected=np.logaddexp(*x.T))


@pytest.mark.parametrize("op", ["ArgMax", "ArgMin"])
@pytest.mark.parametrize(
    "options", [{"opset": 7}, {"axis": -1, "keepdims": 0, "select_last_index": 1}]
)
def test_search_among_ties(op, options):
    check(op, np.float32([[2, 2, 1, 1], [2, -np.inf, np.inf, 1]]), free=True, **options)
