import numpy as np
import pytest

import strop
from strop.testing import assert_converts
from tests.onnx_models import check, check_calls, one_node, parse, randn, runtime_answer

MOST, LEAST = 2**63 - 1, -(2**63)


@pytest.mark.parametrize(
    ("op", "shape", "inputs", "options"),
    [
        ("Reshape", (2, 3, 4), [[0, -1]], {}),
        ("Reshape", (2, 3, 4), [[-1, 0, 2]], {}),
        ("Reshape", (3, 0), [[0, 5]], {"allowzero": 1}),
        ("Reshape", (1, 1), [[]], {}),
        ("Flatten", (2, 3, 4), [], {"axis": -1}),
        ("Flatten", (2, 3), [], {"axis": 2}),
        ("Flatten", (2, 0), [], {"axis": 0}),
        ("Squeeze", (1, 3, 1), [], {"opset": 11, "axes": [-1]}),
        ("Squeeze", (1, 3, 1), [[0]], {}),
        ("Squeeze", (1, 3, 1), [], {}),
        ("Unsqueeze", (3, 2), [], {"opset": 11, "axes": [3, 0]}),
        ("Unsqueeze", (), [[-1, 0]], {}),
        ("Transpose", (2, 3, 4), [], {}),
        ("Transpose", (2, 3, 4), [], {"perm": [1, 2, 0]}),
        ("DepthToSpace", (2, 8, 3, 2), [], {"blocksize": 2}),
        ("DepthToSpace", (2, 8, 3, 2), [], {"blocksize": 2, "mode": "CRD"}),
        ("SpaceToDepth", (2, 3, 4, 6), [], {"blocksize": 2}),
        ("Expand", (3, 1), [[1, 1, 1]], {}),
        ("Expand", (3, 1), [[2, 1, 4]], {}),
        ("Expand", (3, 1), [[0]], {}),
        ("Tile", (2, 3), [[3, 2]], {}),
        ("Tile", (2, 3), [[1, 0]], {}),
        ("Concat", (2, 3), [randn(2, 0), randn(2, 2)], {"axis": -1}),
        ("Split", (2, 6), [], {"opset": 7, "outputs": 2, "axis": 1, "split": [2, 4]}),
        ("Split", (6, 2), [], {"opset": 13, "outputs": 3}),
        ("Split", (5,), [[2, 0, 3]], {"outputs": 3}),
        ("Split", (2, 13), [], {"outputs": 4, "axis": -1, "num_outputs": 4}),
        ("Slice", (4, 5), [], {"opset": 9, "starts": [1, -3], "ends": [9, -1]}),
        ("Slice", (4, 5), [[1, 3], [3, 0], None, [1, -1]], {}),
        ("Pad", (2, 3), [], {"opset": 7, "pads": [1, 0, 0, 2], "value": 1.5}),
        ("Pad", (2, 3), [[-1, 2], randn(), [-1]], {}),
        ("Pad", (0, 3), [[1, 0, 1, 0]], {}),
    ],
)
@pytest.mark.parametrize("free", [False, True])
def test_movement(op, shape, inputs, options, free):
    check(op, randn(*shape), *inputs, free=free, **options)


def test_space_to_depth_undoes_depth_to_space():
    x, options = randn(1, 8, 2, 3), {"blocksize": 2, "mode": "CRD"}
    spread = check("DepthToSpace", x, **options)(x)
    check("SpaceToDepth", spread, opset=28, expected=x, **options)


@pytest.mark.parametrize(
    ("start", "end", "step"),
    [(6, 1, -2), (-1, LEAST, -3), (MOST, 0, -1), (1, MOST, 3), (-20, LEAST, -1), (LEAST, -2, MOST)],
)
def test_slice_clamps_its_bounds_at_every_size(start, end, step):
    model, _ = one_node("Slice", randn(2, 8), [start], [end], [-1], [step], free=True)
    fast = strop.compile(model)
    check_calls(fast, model, *[(randn(2, n),) for n in (8, 1, 3, 0)])
    assert fast.report.compilations == 1


@pytest.mark.parametrize("mode", ["edge", "reflect", "wrap"])
def test_pad_from_the_edges(mode):
    x = randn(3, 4)
    check("Pad", x, [1, 9, 0, 2], mode=mode, free=True, expected=np.pad(x, [(1, 0), (9, 2)], mode))
    check("Pad", x, [0, -1, 0, 2], mode=mode, expected=np.pad(x[:, 1:], [(0, 0), (0, 2)], mode))


@pytest.mark.parametrize(("inputs", "options"), [([[2, 2, 2]], {}), ([], {"num_outputs": 3})])
def test_split_needs_an_output_for_each_part(inputs, options):
    with pytest.raises(strop.ModelError, match="outputs"):
        strop.compile(one_node("Split", randn(6), *inputs, outputs=2, **options)[0])


@pytest.mark.parametrize("step", [2, -1])
def test_slice_with_bounds_from_data(step):
    model = parse(
        """(float[N] x, int64[2, 1] bounds) => (float[M] y) {
            start = Gather(bounds, zero)  end = Gather(bounds, one)
            y = Slice(x, start, end, "", step) }""",
        zero=0,
        one=1,
        step=[step],
    )
    fast, ends = strop.compile(model), [LEAST, -9, -5, -2, 0, 3, 4, 5, 9]
    bounds = [np.int64([[start], [end]]) for start in [*ends, MOST] for end in ends]
    check_calls(fast, model, *[(randn(n), pair) for pair in bounds for n in (5, 0)])
    assert fast.report.compilations == 1


@pytest.mark.parametrize("mode", ["constant", "edge"])
def test_pad_with_amounts_from_data(mode):
    model = parse(
        f"""(float[5] x, int64[1, 2] table) => (float[M] y) {{
            pads = Squeeze(table)  y = Pad <mode = "{mode}"> (x, pads) }}"""
    )
    fast = strop.compile(model)
    check_calls(fast, model, *[(randn(5), np.int64([p])) for p in ([1, 2], [-2, 3], [0, -4])])
    assert fast.report.compilations == 1


def test_a_slice_at_a_loops_counter_has_one_element():
    model = parse(
        """(float[N] x, int64[1, 1] table) => (float[M, 1] y) {
            count = Squeeze(table)
            y = Loop(count, "") <body = step (int64 i, bool going) => (bool on, float[1] item) {
                on = Identity(going)  start = Reshape(i, one)  end = Add(start, one)
                item = Slice(x, start, end) }> }""",
        one=[1],
    )
    np.testing.assert_array_equal(strop.compile(model)(randn(5), [[3]]), randn(5)[:3, None])


def test_reshape_to_a_size_from_data_that_is_zero():
    model = parse(
        """(float[2, 3] x) => (int64[M] y) {
            found = NonZero(x)  rows = Transpose(found)  count = Size(rows)
            shape = Reshape(count, one)  y = Reshape(rows, shape) }""",
        one=[1],
    )
    check_calls(strop.compile(model), model, (randn(2, 3),), (np.zeros((2, 3), np.float32),))


def test_a_slice_at_a_loops_counter_is_empty_past_the_end():
    model = parse("""(int64 n, float[N] x) => (float y) {
        zero = Constant <value_float = 0.0> ()
        y = Loop (n, "", zero) <body = b (int64 i, bool c, float s) => (bool d, float t) {
            d = Identity (c)
            one = Constant <value_ints = [1]> ()
            start = Reshape (i, one)
            end = Add (start, one)
            part = Slice (x, start, end)
            total = ReduceSum <keepdims = 0> (part)
            t = Add (s, total) }> }""")
    within, beyond = (np.array(3), randn(3)), (np.array(5), randn(3))
    fast = assert_converts(model, within, expected=runtime_answer(model, *within))
    assert fast.report.compilations == 1
    check_calls(fast, model, beyond, within, (np.array(2), randn(0)))
