import ml_dtypes
import numpy as np
import pytest
import torch

import strop
from strop.testing import assert_converts
from tests.onnx_models import check_calls, one_node, parse, randn


@pytest.fixture(scope="module")
def fast():
    return strop.compile(
        parse("(float[n, 2] a, float[2] b) => (s, d) { s = Add(a, b)  d = Sub(a, b) }")
    )


def test_inputs_by_position_or_name(fast):
    a, b = randn(3, 2), randn(2)
    for outputs in (fast(a, b), fast(a, b=b), fast(b=b, a=a), fast.run(None, {"b": b, "a": a})):
        np.testing.assert_array_equal(outputs, [a + b, a - b])
    np.testing.assert_array_equal(fast.run(["d"], {"a": a, "b": b}), [a - b])
    with pytest.raises(strop.InputError, match="'z'"):
        fast.run(["z"], {"a": a, "b": b})


def test_a_tensor_that_requires_gradients_is_taken_as_a_loaded_model_takes_it(fast):
    a, b = randn(1, 2), randn(2)
    np.testing.assert_array_equal(fast(torch.tensor(a, requires_grad=True), b)[0], a + b)


def test_strided_read_only_and_unaligned_inputs(fast):
    a, b = randn(2, 3).T, np.frombuffer(b"\0" + randn(2).tobytes(), np.float32, offset=1)
    np.testing.assert_array_equal(fast(a, b)[0], a + b)


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ((), {}, "takes the inputs"),
        ((randn(1, 2), randn(2)), {}, "takes the inputs"),
        ((randn(1, 2),), {"c": 1}, "takes the inputs"),
        ((randn(2),), {}, "rank 2.*rank 1"),
        ((randn(1, 3),), {}, r"\[\?, 2\], but has \[1, 3\]"),
        ((np.zeros((1, 2)),), {}, "float32, but is float64"),
        ((None,), {}, "float32, but is object"),
        (([["1", "2"]],), {}, "must be float32"),
        (([[1], [1, 2]],), {}, "not an array"),
        ((torch.ones(1, 2).to_sparse(),), {}, "cannot take a tensor"),
    ],
)
def test_wrong_calls(fast, arguments, keywords, message):
    with pytest.raises(strop.InputError, match=message):
        fast(*arguments, randn(2), **keywords)


@pytest.mark.parametrize(
    ("dtype", "good", "bad"),
    [
        (np.uint8, [0, 255], [-1]),
        (np.int32, [], [1.5]),
        (np.int8, [1], [200]),
        (ml_dtypes.bfloat16, [0.5], [1j]),
    ],
)
def test_python_numbers_take_the_inputs_type(dtype, good, bad):
    fast = strop.compile(one_node("Identity", np.zeros(1, dtype), free=True)[0])
    np.testing.assert_array_equal(fast(good), np.array(good, dtype), strict=True)
    with pytest.raises(strop.InputError):
        fast(bad)


def test_outputs_share_no_memory():
    model = parse("(float[2] x) => (x, w, y, y) { y = Identity(x) }", w=randn(2) + 1)
    fast, x = strop.compile(model), randn(2)
    for _ in range(2):
        for output, expected in zip(fast(x), [0, 1, 0, 0], strict=True):
            np.testing.assert_array_equal(output, randn(2) + expected)
            output[...] = 7


def test_names_are_opaque():
    model = parse(
        """(float[3] "v.2", float[3] v2, float[3] self) => ("return", "size (%)") {
            "7" = Sub("v.2", v2)
            "/stage/out:0" = Mul("7", self)
            "return" = Add("/stage/out:0", V2)
            "size (%)" = Sub("return", v2)
        }""",
        V2=randn(3),
    )
    model.graph.node[0].name = 'größe "{}"\n\\'
    assert_converts(model, dict(zip(["self", "v2", "v.2"], randn(3, 3), strict=True)))


def test_axis_names_bind_nothing_and_declared_outputs_are_ignored():
    model = parse("(float[n, n] a, float[n] b) => (float[7] y) { y = Add(a, b) }")
    fast = strop.compile(model)
    for a, b in [(randn(2, 3), randn(3)), (randn(2, 3), randn(1)), (randn(2, 1), randn(4))]:
        np.testing.assert_array_equal(fast(a, b), a + b)
    with pytest.raises(strop.InputError, match="do not broadcast"):
        fast(randn(2, 3), randn(4))


def test_sizes_and_ranks_that_are_not_declared():
    model = parse("(float[-1, ?] a, float[] b) => (y) { y = Add(a, b) }")
    fast = strop.compile(model)
    for a, b in [(randn(2, 3), randn(3)), (randn(1, 2), randn(4, 1, 2))]:
        np.testing.assert_array_equal(fast(a, b), a + b)


def test_shape_arithmetic_stays_symbolic():
    model = parse(
        """(float[b, n, 4] x) => (y) {
            shape = Shape(x)
            b = Gather(shape, zero)
            n = Gather(shape, one)
            rows = Mul(b, n)
            target = Concat<axis = 0>(rows, rest)
            flat = Reshape(x, target)
            half = Div(rows, two)
            y = Slice(flat, zero, half)
        }""",
        zero=[0],
        one=[1],
        two=[2],
        rest=[-1],
    )
    fast = strop.compile(model)
    check_calls(fast, model, (randn(1, 1, 4),), (randn(3, 5, 4),))
    assert fast.report.compilations == 1


def test_float_shape_arithmetic_is_specialized():
    model = parse(
        """(float[n] x) => (y) {
            shape = Shape(x)
            real = Cast<to = 1>(shape)
            scaled = Mul(real, share)
            rounded = Ceil(scaled)
            end = Cast<to = 7>(rounded)
            y = Slice(x, zero, end)
        }""",
        share=np.float32(0.3),
        zero=[0],
    )
    check_calls(strop.compile(model), model, *[(randn(n),) for n in (10, 4, 50, 10)])


def test_an_input_that_decides_a_shape_is_specialized_on():
    x = randn(12)
    model, _ = one_node("Reshape", x, np.int64([3, 4]), free=True)
    fast = strop.compile(model)
    check_calls(fast, model, *[(x, np.int64(s)) for s in ([3, 4], [-1, 2, 2], [4, 3], [3, 4])])
    assert fast.report.compilations == 3
    with pytest.raises(strop.InputError, match=r"cannot reshape \[12\] to \[5, 2\]"):
        fast(x, [5, 2])


def test_dividing_a_shape_by_zero_raises():
    model = parse("(int64[1] a, int64[1] b) => (y) { s = Div(a, b)  y = ConstantOfShape(s) }")
    fast = strop.compile(model)
    assert fast([6], [2]).shape == (3,)
    with pytest.raises(strop.InputError, match="division by zero"):
        fast([6], [0])


def test_a_shape_from_an_index_out_of_range_raises():
    model = parse("(int64[1] i) => (y) { s = Gather(w, i)  y = ConstantOfShape(s) }", w=[2, 3])
    with pytest.raises(strop.InputError, match="index 2"):
        strop.compile(model)([2])


def test_data_is_never_specialized_on():
    model = parse(
        """(int64[2, 2] x) => (y) {
            s = ReduceMax<keepdims = 0>(x)
            shape = Unsqueeze(s, zero)
            y = ConstantOfShape(shape)
        }""",
        zero=[0],
    )
    fast = strop.compile(model)
    check_calls(fast, model, *[(np.int64([[n, 0], [0, 0]]),) for n in (3, 0, 5)])
    assert fast.report.compilations == 1


def test_a_repeated_call_still_checks_its_arrays():
    fast = strop.compile(parse("(float[2, 2] x) => (y) { y = Neg(x) }"))
    x = np.float32([[1, 2], [3, 4]])
    for given in (x, x, x.T, x.T, x.tolist(), x + 1):
        np.testing.assert_array_equal(fast(given), -np.float32(given))
        np.testing.assert_array_equal(fast.run(None, {"x": given})[0], -np.float32(given))
    for wrong in (x.astype(np.int32), x.reshape(4), x.astype(">f4")):
        with pytest.raises(strop.InputError):
            fast(wrong)
