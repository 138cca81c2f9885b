import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import strop
from tests.onnx_models import SPECIAL, check, check_calls, parse, randn


@pytest.mark.parametrize(
    ("attribute", "expected"),
    [
        ({"value": numpy_helper.from_array(randn(9, 9))}, randn(9, 9)),
        ({"value_float": 1.5}, np.float32(1.5)),
        ({"value_floats": [1.0, 2.0]}, np.float32([1, 2])),
        ({"value_int": -3}, np.int64(-3)),
        ({"value_ints": [2**62]}, np.int64([2**62])),
    ],
)
def test_constant(attribute, expected):
    check("Constant", expected=expected, **attribute)


@pytest.mark.parametrize("positions", [[1, 2], [[0, 1], [1, 0]]])
def test_sparse_constant(positions):
    parts = map(numpy_helper.from_array, (np.float32([5, 6]), np.int64(positions)), "vi")
    sparse = helper.make_sparse_tensor(*parts, [2, 2])
    check("Constant", sparse_value=sparse, expected=np.float32([[0, 5], [6, 0]]))


@pytest.mark.parametrize("shape", [[2, 3], [], [0]])
def test_constant_of_shape(shape):
    check("ConstantOfShape", shape)
    check("ConstantOfShape", np.int64(shape), value=numpy_helper.from_array(np.array([True])))


@pytest.mark.parametrize("bounds", [{}, {"start": -9, "end": -1}, {"start": 2, "end": 1}])
def test_shape(bounds):
    check("Shape", randn(2, 3, 4), free=True, **bounds)


def test_size_and_identity():
    check("Size", randn(2, 3), free=True)
    check("Identity", randn())


@pytest.mark.parametrize(
    "bounds", [np.int32([10, -3, -4]), np.int64([3, 1, 1]), np.float32([0.5, 2, 0.1])]
)
def test_range(bounds):
    check("Range", *map(np.array, bounds))


def test_a_float_range_up_to_a_size_leaves_the_size_free():
    model = parse(
        """(float[n] x) => (float[n] y) <float zero = {0}, float two = {2}> {
            n = Size(x)
            limit = Cast<to = 1>(n)
            y = Range(zero, limit, two)
        }"""
    )
    fast = strop.compile(model)
    check_calls(fast, model, *[(randn(n),) for n in (5, 0, 8)])
    assert fast.report.compilations == 1


@pytest.mark.parametrize(
    ("x", "to"),
    [
        (SPECIAL, TensorProto.BOOL),
        (np.float32([1e6, 0.1, np.nan]), TensorProto.FLOAT16),
        (np.float32([-2.9, 2.9]), TensorProto.INT64),
        (np.int32([-1, 200, 300]), TensorProto.INT8),
        (np.uint64([2**64 - 1]), TensorProto.DOUBLE),
        (np.array([True, False]), TensorProto.FLOAT),
    ],
)
def test_cast(x, to):
    check("Cast", x, to=to)


def test_cast_like():
    check("CastLike", randn(3), randn(0, dtype=np.float64), expected=randn(3).astype(np.float64))


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("Cast", [randn(2)], {"to": TensorProto.STRING}),
        ("Cast", [randn(2)], {"to": TensorProto.FLOAT8E4M3FN}),
        ("Constant", [], {"value_string": "a"}),
        ("Constant", [], {"value": helper.make_tensor("s", TensorProto.STRING, [1], [b"a"])}),
    ],
)
def test_other_types_are_refused(op, inputs, attributes):
    with pytest.raises(strop.UnsupportedError, match="not supported"):
        check(op, *inputs, expected=(), **attributes)
