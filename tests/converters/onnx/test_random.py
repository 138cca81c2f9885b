import numpy as np
import pytest

from strop import api
from tests.onnx_models import check, one_node, parse, randn

ZEROS = np.zeros(20_000, np.float32)


def drawing(op, *inputs, **attributes):
    model, arguments = one_node(op, *inputs, **attributes)
    fast = api.compile(model)
    return lambda: fast(*arguments)


def assert_moments(x, mean, deviation):
    """Allow six standard errors, which chance exceeds once in 10**8 times."""
    error = 6 * deviation / np.sqrt(x.size)
    assert x.mean(dtype=np.float64) == pytest.approx(mean, abs=error)
    assert x.std(dtype=np.float64) == pytest.approx(deviation, abs=error)
    assert abs(np.corrcoef(x[1:], x[:-1])[0, 1]) < 6 / np.sqrt(x.size)


def test_normal_numbers():
    draw = drawing("RandomNormal", shape=[ZEROS.size], mean=3.0, scale=2.0)
    assert_moments(draw(), 3, 2)
    assert not np.array_equal(draw(), draw())
    assert_moments(drawing("RandomNormalLike", ZEROS, dtype=11)(), 0, 1)


def test_uniform_numbers():
    assert_moments(drawing("RandomUniform", shape=[ZEROS.size], low=-3.0, high=3.0)(), 0, 3**0.5)
    x = drawing("RandomUniformLike", ZEROS.astype(np.float16))()
    assert x.dtype == np.float16
    assert 0 <= x.min() < 0.01 < 0.99 < x.max() < 1


def test_a_seed_repeats_the_sequence_of_calls():
    first, second = (drawing("RandomUniform", shape=[9], seed=1.5) for _ in range(2))
    calls = [first(), first()]
    assert not np.array_equal(*calls)
    np.testing.assert_array_equal([second(), second()], calls)


def test_nodes_and_iterations_draw_apart():
    model = parse("""(int64 n) => (float[N, 4] xs, float[N, 4] ys) {
        xs, ys = Loop (n, "") <body = b (int64 i, bool c) => (bool d, float[4] x, float[4] y) {
            d = Identity (c)
            x = RandomUniform <shape = [4], dtype = 11> ()
            y = RandomUniform <shape = [4], dtype = 11> () }> }""")
    assert np.unique(api.compile(model)(3)).size == 24


def test_bernoulli():
    assert_moments(drawing("Bernoulli", ZEROS + 0.2)(), 0.2, 0.4)


def test_multinomial():
    logits = np.float32([[-np.inf, np.log(0.8), np.log(0.2), -np.inf]])
    (x,) = drawing("Multinomial", logits, sample_size=5000)()
    assert set(x.tolist()) == {1, 2}
    assert_moments(x, 1.2, 0.4)


def test_dropout_passes_its_input_on():
    x = randn(2, 3)
    check("Dropout", x, opset=7, outputs=2, ratio=0.25, expected=[x, np.ones_like(x)])
    check("Dropout", x, np.float32(0), True, outputs=2, expected=[x, np.ones(x.shape, bool)])
    check("Dropout", x, None, np.array(False), expected=x)


def test_dropout_in_training():
    y, kept = drawing("Dropout", ZEROS + 1, np.float32(0.2), True, outputs=2)()
    np.testing.assert_array_equal(y, kept * np.float32(1.25))
    assert_moments(kept, 0.8, 0.4)
