import numpy as np
import pytest

import strop
from strop.testing import assert_converts
from tests.onnx_models import check_calls, parse, randn, runtime_answer


def compiled(model, *calls):
    fast = assert_converts(model, calls[0], expected=runtime_answer(model, *calls[0]))
    check_calls(fast, model, *calls[1:])
    return fast


def test_if_on_data_is_compiled_once():
    model = parse("""(float[N] x) => (float[M] y) {
        total = ReduceSum <keepdims = 0> (x)
        zero = Constant <value_float = 0.0> ()
        c = Greater (total, zero)
        y = If (c) <then_branch = a () => (float[M] p) { p = Concat <axis = 0> (x, x) },
                    else_branch = b () => (float[M] q) { q = Neg (x) }> }""")
    fast = compiled(model, (abs(randn(3)),), (-abs(randn(3)),), (abs(randn(8)),))
    assert fast.report.compilations == 1


def test_if_with_two_ranks_is_specialized_on_its_flag():
    model = parse("""(bool c, float[2, 1] x) => (float[] y) {
        y = If (c) <then_branch = a () => (float[] p) { p = Squeeze (x) },
                    else_branch = b () => (float[] q) { q = Neg (x) }> }""")
    x = randn(2, 1)
    fast = assert_converts(model, (np.array(True), x), expected=x[:, 0])
    np.testing.assert_array_equal(fast(False, x), -x, strict=True)


def ranks_from_data(last):
    return parse(f"""(float[2, 3] x) => (float[] y) {{
        total = ReduceSum <keepdims = 0> (x)
        zero = Constant <value_float = 0.0> ()
        c = Greater (total, zero)
        h = If (c) <then_branch = a () => (float[] p) {{ p = Neg (total) }},
                    else_branch = b () => (float[] q) {{ q = Exp (x) }}>
        y = {last} }}""")


def test_if_on_data_may_give_two_ranks_that_agree_again():
    x = abs(randn(2, 3))
    assert compiled(ranks_from_data("Add (h, x)"), (x,), (-x,)).report.compilations == 1
    with pytest.raises(strop.UnsupportedError, match="different ranks"):
        strop.compile(ranks_from_data("Relu (h)"))


@pytest.mark.parametrize("header", ["most, go", 'most, ""', '"", go'])
def test_loop_stops_by_its_count_or_its_condition(header):
    stops = "Identity (c)" if header.endswith('"') else "Less (i, twenty)"
    model = parse(f"""(int64 most, bool go, float[2] x) => (float[2] y, float[N, 2] ys) {{
        twenty = Constant <value_int = 20> ()
        y, ys = Loop ({header}, x) <body = b (int64 i, bool c, float[2] h)
                => (bool d, float[2] g, float[2] each) {{
            d = {stops}
            g = Sin (h)
            each = Add (g, h) }}> }}""")
    calls = [
        (np.array(n), np.array(go), randn(2))
        for n, go in [(3, True), (40, True), (0, True), (5, False)]
    ]
    assert compiled(model, *calls).report.compilations == 1


def test_loop_over_a_free_axis():
    model = parse("""(float[N, 3] x) => (float[N] ys) {
        shape = Shape <end = 1> (x)
        n = Squeeze (shape)
        ys = Loop (n, "") <body = b (int64 i, bool c) => (bool d, float top) {
            d = Identity (c)
            row = Gather (x, i)
            top = ReduceMax <keepdims = 0> (row) }> }""")
    assert compiled(model, (randn(4, 3),), (randn(9, 3),)).report.compilations == 1


def test_loop_that_appends_to_a_sequence():
    model = parse("""(int64 n, float[2] x) => (float[N] y) {
        none = SequenceEmpty ()
        all = Loop (n, "", none) <body = b (int64 i, bool c, seq(float[2]) s)
                => (bool d, seq(float[2]) t) {
            d = Identity (c)
            f = Cast <to = 1> (i)
            z = Mul (x, f)
            t = SequenceInsert (s, z) }>
        y = ConcatFromSequence <axis = 0> (all) }""")
    fast = compiled(model, *((np.array(n), randn(2)) for n in (3, 40, 1)))
    assert fast.report.compilations == 1


def test_loop_that_reads_its_sequence_is_unrolled():
    model = parse("""(float[2] x) => (seq(float[2]) all) {
        n = Constant <value_int = 3> ()
        first = SequenceConstruct (x)
        all = Loop (n, "", first) <body = b (int64 i, bool c, seq(float[2]) s)
                => (bool d, seq(float[2]) t) {
            d = Identity (c)
            latest = SequenceAt (s, i)
            z = Sin (latest)
            t = SequenceInsert (s, z) }> }""")
    compiled(model, (randn(2),))


def test_reshape_to_a_size_from_data_that_is_zero():
    model = parse("""(float[4] x) => (float[N, 1] y) {
        found = NonZero (x)
        count = Shape <start = 1> (found)
        zero = Constant <value_ints = [0]> ()
        one = Constant <value_ints = [1]> ()
        part = Slice (x, zero, count)
        shape = Concat <axis = 0> (count, one)
        y = Reshape (part, shape) }""")
    compiled(model, (randn(4),), (randn(4) * 0,))


def test_an_index_out_of_range_in_a_loop_raises():
    model = parse("""(int64 n, float[3] x) => (float[N] ys) {
        ys = Loop (n, "") <body = b (int64 i, bool c) => (bool d, float y) {
            d = Identity (c)
            y = Gather (x, i) }> }""")
    fast = compiled(model, (np.array(3), randn(3)))
    with pytest.raises(strop.InputError, match="index 3 is out of range"):
        fast(4, randn(3))


SUMS = """body = b (float[2] s, float[2] e) => (float[2] t, float[2] u) {
    t = Add (s, e)
    u = Neg (t) }"""


def test_scan_with_axes_and_directions():
    model = parse(f"""(float[2] h, float[2, N] x) => (float[2] y, float[2, N] ys) {{
        y, ys = Scan (h, x) <num_scan_inputs = 1, scan_input_axes = [-1], scan_output_axes = [1],
            scan_input_directions = [1], scan_output_directions = [1], {SUMS}> }}""")
    compiled(model, (randn(2), randn(2, 5)), (randn(2), randn(2, 1)))


def test_scan_with_a_batch_and_lengths():
    model = parse(
        f"""(int64[3] n, float[3, 2] h, float[3, 4, 2] x) => (float[] y, float[] ys) {{
        y, ys = Scan (n, h, x) <num_scan_inputs = 1, {SUMS}> }}""",
        opset=8,
    )
    lengths, h, x = np.array([4, 1, 2]), randn(3, 2), randn(3, 4, 2)
    present = (np.arange(4) < lengths[:, None])[..., None]
    sums = h[:, None] + np.cumsum(x * present, 1)
    assert_converts(model, (lengths, h, x), expected=[sums[:, -1], -sums * present])
