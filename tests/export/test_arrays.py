import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import strop
from strop import mhlo_builder as hlo
from tests.export.reloading import reloaded
from tests.onnx_models import check_calls, parse, randn

TWO = """(float[N, 4] x, int64[N] k) => (float[N, 3] y, int64[N] z) {
    inner = MatMul(x, w) y = Relu(inner) z = Neg(k) }"""


def test_names_types_and_metadata():
    model = parse(TWO, w=randn(4, 3))
    onnx.helper.set_model_props(model, {"labels": 'a\n"b"'})
    loaded, x, k = reloaded(strop.compile(model)), randn(2, 4), np.int64([1, 2])
    check_calls(loaded, model, (x, k), (x[:0], k[:0]), (x, k))
    assert (loaded.input_names, loaded.output_names) == (["x", "k"], ["y", "z"])
    assert loaded.metadata == {"labels": 'a\n"b"'}
    assert_array_equal(loaded(k=[1, 2], x=x.tolist())[0], loaded(x, k)[0], strict=True)
    assert_array_equal(loaded.run(["z"], {"x": x, "k": k}), [-k])
    assert len(loaded.run(None, {"x": x, "k": k})) == 2
    for wrong, reason in [
        (lambda: loaded(x.astype(float), k), "'x' must be float32, but is float64"),
        (lambda: loaded(x, [1.5, 2]), "'k' must be int64"),
        (lambda: loaded(x.T, k), r"(?s)float32\[4, 2\].*does not compile.*float32\[\?, 4\]"),
        (lambda: loaded(x), "'k' is missing"),
        (lambda: loaded(x, None), "'k' must be an array"),
        (lambda: loaded(x, k, k), "3 by position"),
        (lambda: loaded(x, k, x=x), "by name"),
        (lambda: loaded(x, k, other=x), "no input 'other'"),
        (lambda: loaded.run(["w"], {"x": x, "k": k}), "has the outputs"),
    ]:
        with pytest.raises(strop.InputError, match=reason):
            wrong()


def test_chosen_outputs_ignore_the_other_inputs():
    loaded = reloaded(strop.compile(parse(TWO, w=randn(4, 3)), outputs=["inner"]))
    (inner,) = loaded.run(None, {"x": randn(2, 4), "k": np.int64([1, 2])})
    assert_allclose(inner, randn(2, 4) @ randn(4, 3), rtol=1e-5)


def test_a_weight_that_a_call_replaces():
    fast = strop.compile(parse("(float[2] x, float[2] w) => (y) { y = Add(x, w) }", w=randn(2)))
    x = np.float32([1, 2])
    fast(x, w=x)
    loaded = reloaded(fast)
    assert_array_equal([loaded(x), loaded(x, w=x)], [x + randn(2), x + x])


def test_sequences_and_optionals():
    text = """(seq(float[N]) s, optional(float[2]) o) => (seq(float[N]) t, bool h) {
        t = Identity(s) h = OptionalHasElement(o) }"""
    fast, items = strop.compile(parse(text)), [randn(2), randn(3)]
    fast(items), fast(items[:1], randn(2))
    loaded = reloaded(fast)
    same, has = loaded(items)
    assert [x.tolist() for x in same] == [x.tolist() for x in items] and not has
    assert loaded(items[:1], randn(2))[1]
    with pytest.raises(strop.InputError, match="a list of 4"):
        loaded(items * 2)


def test_values_that_decide_a_shape():
    fast = strop.compile(parse("(float[12] x, int64[2] s) => (y) { y = Reshape(x, s) }"))
    fast(x := randn(12), [3, 4])
    with pytest.raises(strop.InputError, match=r"= \[3, 4\]"):
        reloaded(fast)(x, [2, 6])
    fast(x, [4, 3])
    assert_array_equal(reloaded(fast)(x, [2, 6]), x.reshape(2, 6))


def test_random_numbers_differ_between_calls():
    loaded = reloaded(strop.compile(parse("(float[64] x) => (y) { y = RandomUniformLike(x) }")))
    assert len({loaded(randn(64)).tobytes() for _ in range(3)}) == 3


def test_a_guess_about_broadcasting():
    model = parse("(float[4] a, float[4] b) => (y) { i = NonZero(a) j = NonZero(b) y = Add(i, j) }")
    fast, three, one = strop.compile(model), np.float32([1, 1, 0, 1]), np.float32([0, 0, 1, 0])
    check_calls(loaded := reloaded(fast), model, (three, three))
    with pytest.raises(strop.InputError, match="not to broadcast"):
        loaded(three, one)
    fast(three, one)
    check_calls(reloaded(fast), model, (three, three), (three, one))


def test_a_failed_check_names_its_node():
    text = "(float[4] x, int64[N] i) => (y) { y = Gather(x, i) }"
    with pytest.raises(strop.InputError, match="Gather"):
        reloaded(strop.compile(parse(text)))(randn(4), [7])


def test_nothing_compiled_yet(tmp_path):
    with pytest.raises(strop.StropError, match="nothing is compiled yet"):
        strop.compose(lambda x: x).save(tmp_path / "model.strop")
    assert not list(tmp_path.iterdir())


def test_a_composed_model():
    part = strop.compile(parse("(float[N] x) => (y) { y = Relu(x) }"))

    def whole(pair, *more, scale=2.0):
        return {"sum": part(pair["a"]) * scale + more[0], "rest": [hlo.maximum(pair["b"], 1), None]}

    pair = {"a": randn(3), "b": randn(2)}
    fast = strop.compose(whole, (pair, randn(3)))
    loaded = reloaded(fast)
    np.testing.assert_equal(loaded(pair, randn(3)), fast(pair, randn(3)))
    assert loaded.output_names == ["sum", "rest"]
    with pytest.raises(strop.InputError, match=r"'scale' must be 2\.0, but is 3\.0"):
        loaded(pair, randn(3), scale=3.0)
