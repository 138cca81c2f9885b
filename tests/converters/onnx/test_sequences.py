import numpy as np
import pytest

import strop
from strop.testing import assert_converts
from tests.onnx_models import check, parse, randn, runtime_answer

A, B, C = randn(1, 3), randn(2, 3), randn(4, 3)


def agrees(model, *arguments):
    return assert_converts(model, arguments, expected=runtime_answer(model, *arguments))


def same(actual, expected):
    assert isinstance(actual, list) and len(actual) == len(expected)
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


def test_building_and_taking_apart():
    model = parse(
        """(float[?, 3] a, float[?, 3] b, float[?, 3] c) => (joined, stacked, at, length) {
            none = SequenceEmpty()
            one = SequenceInsert(none, a)
            two = SequenceInsert(one, b, last)
            three = SequenceInsert(two, c, end)
            joined = ConcatFromSequence<axis = -2>(three)
            at = SequenceAt(three, last)
            pair = SequenceConstruct(b, b, a, c)
            less = SequenceErase(pair)
            least = SequenceErase(less, end)
            stacked = ConcatFromSequence<axis = -1, new_axis = 1>(least)
            length = SequenceLength(least)
        }""",
        last=-1,
        end=2,
    )
    agrees(model, A, B, C)


@pytest.mark.parametrize(
    ("split", "options"),
    [
        (None, {"keepdims": 0}),
        (None, {"axis": -1}),
        (3, {}),
        (9, {"keepdims": 0, "expected": C}),  # onnxruntime does not ignore keepdims, as it should
        ([1, 0, 3], {}),
        (np.int32([2, 1]), {"axis": 1}),
    ],
)
def test_split_to_sequence(split, options):
    check("SplitToSequence", C, split, free=True, **options)


def test_a_sequences_length_is_part_of_the_call():
    model = parse(
        """(float[3] x, seq(float[?, 3]) s, float[3] z) => (t, y, u) {
            t, u = SequenceMap(s, x, s) <
                body = g (a, b, c) => (p, q) { p = Mul(a, b)  q = Sub(c, z) }
            >
            y = Neg(z)
        }"""
    )
    x, z = A[0], B[0]
    fast = assert_converts(model, (x, [A], z), expected=[A * x, -z, A - z])
    for parts in ([A, B], [], (B, C), [C, A]):
        t, y, u = fast(x, parts, z)
        same(t, [part * x for part in parts])
        same([y, *u], [-z, *(part - z for part in parts)])
    assert fast.report.compilations == 4
    for wrong in (A, None, [np.float64(A)]):
        with pytest.raises(strop.InputError, match="'s' must be"):
            fast(x, wrong, z)


def test_mapping_sequences_of_different_lengths():
    body = "u = SequenceMap<body = g (a, b) => (c) { c = Add(a, b) }>(s, t)"
    fast = strop.compile(parse(f"(seq(float[]) s, seq(float[]) t) => (u) {{ {body} }}"))
    with pytest.raises(strop.InputError, match="lengths must be equal"):
        fast([A], [A, A])


def test_a_position_that_the_call_decides():
    model = parse("(seq(float[]) s, int64 i) => (y) { y = SequenceAt(s, i) }")
    for parts, compilations in [([B, -B, 2 * B], 1), ([A, B, C], 3)]:
        fast = assert_converts(model, (parts, 0), expected=parts[0])
        same([fast(parts, -1), fast(parts, 1)], [parts[-1], parts[1]])
        assert fast.report.compilations == compilations
        for outside in (3, -4):
            with pytest.raises(strop.InputError, match="out of range"):
                fast(parts, outside)


def test_a_position_that_depends_on_data():
    def model(last):
        body = f"i = ReduceMax<keepdims = 0>(data)  s = SequenceConstruct(b, {last})"
        signature = "(int64[1, 1] data) => (y)"
        return parse(f"{signature} {{ {body}  y = SequenceAt(s, i) }}", b=B, alike=-B, other=C)

    agrees(model("alike"), np.int64([[-1]]))
    with pytest.raises(strop.UnsupportedError, match="data"):
        strop.compile(model("other"), np.int64([[1]]))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = SequenceErase(s)", "out of range"),
        ("y = SequenceAt(s, one)", "out of range"),
        ("y = SequenceInsert(s, x, one)", "out of range"),
        ("y = ConcatFromSequence<axis = 0>(s)", "nothing to concatenate"),
        ("y = SplitToSequence(x, zero)", "at least 1"),
    ],
)
def test_wrong_operands(body, message):
    fast = strop.compile(parse(f"(seq(float[]) s, float[] x) => (y) {{ {body} }}", zero=0, one=1))
    with pytest.raises(strop.InputError, match=message):
        fast([], A)


def test_optionals():
    model = parse(
        """(optional(float[1, 3]) x, optional(seq(float[])) s) => (has, kept, same, empty) {
            has = OptionalHasElement(x)
            same = Identity(s)
            wrapped = Optional(w)
            kept = OptionalGetElement(wrapped)
            empty = Optional<type = float[1]>()
        }""",
        w=B,
    )
    fast = strop.compile(model)
    for feeds in ({"x": A, "s": [B, C]}, {"x": None, "s": []}, {"x": A}, {}):
        has, kept, sequence, empty = fast.run(None, feeds)
        same([has, kept], [np.array(feeds.get("x") is not None), B])
        assert empty is None and (sequence is None) == ("s" not in feeds)
        same(sequence or [], feeds.get("s", []))


def test_an_empty_optional_has_no_element():
    model = parse("(optional(float[1, 3]) x) => (y) { y = OptionalGetElement(x) }")
    fast = assert_converts(model, (A,), expected=A)
    with pytest.raises(strop.InputError, match="the optional is empty"):
        fast(None)


def test_a_model_whose_only_result_is_empty():
    model = parse("(seq(float[]) s) => (t) { t = Identity(s) }")
    assert assert_converts(model, ([],), expected=[])([]) == []
