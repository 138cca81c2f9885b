"""The relatives of the cases in `test_pitfalls`, where no converter's own tests cover them."""

import numpy as np
import pytest

import strop
from strop.testing import assert_converts
from tests.onnx_models import check, check_calls, one_node, parse, randn, runtime_answer

X = randn(2, 3)


@pytest.mark.parametrize("axis", [None, 0, -2])
def test_hardmax_also_spans_the_trailing_axes_before_opset_13(axis):
    check("Hardmax", randn(2, 3, 4), opset=11, axis=axis, free=True)


@pytest.mark.parametrize(
    ("name", "of_one"),
    [
        *((name, np.positive) for name in ("Mean", "Prod", "Max", "Min", "LogSumExp")),
        ("L1", np.abs),
        ("SumSquare", np.square),
        ("LogSum", np.log),
    ],
)
def test_reducing_no_axes_still_applies_the_rest_of_the_formula(name, of_one):
    x = X + 9 if name == "LogSum" else X
    check(f"Reduce{name}", x, [], noop_with_empty_axes=1, expected=of_one(x))


@pytest.mark.parametrize("mode", ["constant", "edge"])
def test_explicit_padding_is_not_a_windows_own(mode):
    window = "kernel_shape = [3], pads = [1, 1], strides = [2]"
    model = parse(
        f"""(float[1, 2, n] x) => (a, b, c, d, e) {{
            p = Pad<mode = "{mode}">(x, pads, fill)
            a = MaxPool<{window}>(p)
            b = AveragePool<{window}>(p)
            c = AveragePool<{window}, count_include_pad = 1>(p)
            d = Conv<{window}>(p, w)
            e = GlobalMaxPool(p)
        }}""",
        pads=[0, 0, 2, 0, 0, 1],
        fill=np.float32(-0.5),
        w=randn(1, 2, 3),
    )
    check_calls(strop.compile(model), model, *[(-1 - abs(randn(1, 2, n)),) for n in (1, 6)])


def test_an_uneven_split_at_every_size():
    fast = strop.compile(one_node("Split", randn(1), outputs=3, num_outputs=3, free=True)[0])
    for lengths in ([1, 1, 0], [2, 2, 0], [2, 2, 1], [3, 3, 1], [3, 3, 3]):
        assert [len(part) for part in fast(randn(sum(lengths)))] == lengths
    with pytest.raises(strop.InputError):
        fast(randn(1))


@pytest.mark.parametrize(
    "outer",
    [
        "y = Loop<body = g (int64 i, bool c, float[2, 3] s) => (bool d, float[2, 3] t) {{"
        "d = Identity(c)  {} }}>(three, yes, x)",
        "y = Scan<num_scan_inputs = 1, body = g (float[2, 3] s, float[3] row) => (float[2, 3] t) {{"
        "{} }}>(x, x)",
    ],
    ids=["Loop", "Scan"],
)
def test_every_kind_of_subgraph_reads_all_the_scopes_around_it(outer):
    inner = """scaled = Mul(s, w)
        t = If<then_branch = a () => (float[2, 3] p) { p = Add(scaled, x) },
               else_branch = b () => (float[2, 3] q) { q = Sub(scaled, magnitude) }>(flag)"""
    signature = "(float[2, 3] x, bool flag) => (y)"
    body = f"magnitude = Abs(x)  {outer.format(inner)}"
    model = parse(f"{signature} {{ {body} }}", w=randn(3), three=3, yes=True)
    arguments = (X, np.array(False))
    fast = assert_converts(model, arguments, expected=runtime_answer(model, *arguments))
    check_calls(fast, model, (X, np.array(True)))
