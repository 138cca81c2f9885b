import numpy as np
import pytest

from tests.onnx_models import check, check_calls, one_node, randn


@pytest.mark.parametrize(("exclusive", "reverse"), [(0, 0), (1, 1)])
def test_cumulative_sums(exclusive, reverse):
    check("CumSum", randn(3, 7, 2), -2, exclusive=exclusive, reverse=reverse, free=True)


def test_cumulative_product():
    check("CumProd", np.int32([2, 3, 4]), 0, exclusive=1, opset=26, expected=np.int32([1, 2, 6]))


def test_top_k_takes_the_first_of_equals():
    x = np.round(randn(9, 4))
    check("TopK", x, k=3, axis=0, outputs=2, opset=9)
    check("TopK", x, [2], largest=0, outputs=2)


def test_a_count_that_changes_becomes_a_size():
    x = randn(30)
    fast = check("TopK", x, np.array([2]), outputs=2)
    model, _ = one_node("TopK", x, np.array([2]), outputs=2)
    check_calls(fast, model, *((x, np.array([k])) for k in (5, 1, 30, 2, 17)))
    assert fast.report.compilations == 2


def test_nonzero():
    check("NonZero", np.round(randn(3, 4, 2)), free=True)


@pytest.mark.parametrize("axis", [{}, {"axis": -1}])
def test_compress(axis):
    check("Compress", randn(3, 4), np.array([False, True, True]), **axis)


@pytest.mark.parametrize("options", [{}, {"sorted": 0}, {"axis": 1}, {"axis": 1, "sorted": 0}])
def test_unique(options):
    check(
        "Unique", np.float32([[2, 1, 2, 1, 2], [0, 5, 0, 4, -1]]), outputs=4, free=True, **options
    )
