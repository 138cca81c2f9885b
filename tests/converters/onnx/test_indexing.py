import numpy as np
import pytest

import strop
from tests.onnx_models import check, randn


@pytest.mark.parametrize(
    ("indices", "axis"),
    [(np.int64([[-1, 0], [-5, 3]]), 1), (np.int32(-2), -1), (np.int64([]), 0), ([1, 1], 0)],
)
@pytest.mark.parametrize("free", [False, True])
def test_gather(indices, axis, free):
    check("Gather", randn(2, 5, 3), indices, axis=axis, free=free)


def test_gather_nothing_from_nothing():
    check("Gather", randn(0, 3), np.int64([]), expected=randn(0, 3))


@pytest.mark.parametrize("axis", [0, -1])
def test_gather_elements(axis):
    check("GatherElements", randn(3, 4), np.int32([[2, -3, 0], [-1, 1, 1]]), axis=axis, free=True)


@pytest.mark.parametrize(
    ("indices", "batch_dims"), [([[1, -1], [0, 2]], 0), ([1, 2, -4], 0), ([[[2]], [[-1]]], 1)]
)
def test_gather_nd(indices, batch_dims):
    check("GatherND", randn(2, 3, 4), np.int64(indices), batch_dims=batch_dims, free=True)


@pytest.mark.parametrize("op", ["Gather", "GatherElements", "GatherND"])
def test_an_index_out_of_range_raises(op):
    x = randn(3)
    fast = check(op, x, np.int64([2]))
    for index in (3, -4, 2**40):
        with pytest.raises(strop.InputError, match=f"index {index} is out of range"):
            fast(x, [index])
    assert fast(x, [-3]) == x[0]


@pytest.mark.parametrize("time", [0, 1])
def test_reverse_sequence(time):
    x, lengths = randn(4, 4, 2), np.int64([3, 0, 4, 1])
    fast = check("ReverseSequence", x, lengths, time_axis=time, batch_axis=1 - time, free=True)
    with pytest.raises(strop.InputError, match="length is 5"):
        fast(x, lengths + 1)
