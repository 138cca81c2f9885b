import numpy as np
import pytest

import strop
from tests.onnx_models import check, randn


@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max", "min"])
def test_scatter_elements(reduction):
    index = np.array([[-1, 0, 4], [2, 2, 1]])
    check(
        "ScatterElements", randn(3, 5), index, randn(2, 3), axis=1, reduction=reduction, free=True
    )


def test_scatter_nd():
    fast = check("ScatterND", randn(3, 4, 9), np.array([[[0, -1], [2, 1]]]), randn(1, 2, 9))
    with pytest.raises(strop.InputError, match="index 3 is out of range"):
        fast(randn(3, 4, 9), np.array([[[0, 0], [3, 1]]]), randn(1, 2, 9))


def test_a_mean_of_integers_rounds_down_and_does_not_wrap():
    x, updates = np.int8([100, -1, 7]), np.int8([127, 127, -2])
    index = np.array([[0], [0], [1]])
    check(
        "ScatterND", x, index, updates, reduction="mean", opset=29, expected=np.int8([118, -2, 7])
    )


def test_tensor_scatter_wraps_around():
    cache, update = randn(2, 3, 4, 5), randn(2, 3, 2, 5)
    wanted = cache.copy()
    wanted[0][:, [1, 2]], wanted[1][:, [3, 0]] = update
    check(
        "TensorScatter", cache, update, np.array([1, 3]), mode="circular", opset=24, expected=wanted
    )
