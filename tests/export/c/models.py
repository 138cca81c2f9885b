"""Small models that between them use all that a session does."""

import numpy as np

from tests.onnx_models import parse, randn


def dense():
    text = "(float[N, 16] x) => (float[N, 5] y) { h = MatMul(x, w) y = Softmax(h) }"
    return parse(text, w=randn(16, 5))


def selecting():
    """It checks indices, and has an output that data sizes, one with no axes, and a loop."""
    return parse(
        """(float[N] x, int64[K] picks, int64 rounds) => (float[?] y, float total, float[?] grown) {
            picked = Gather(x, picks)
            is_positive = Greater(picked, zero)
            y = Compress(picked, is_positive)
            total = ReduceSum<keepdims=0>(y)
            grown = Loop(rounds, , y) <body = step (int64 i, bool go, float[?] old)
                    => (bool more, float[?] new) {
                more = Identity(go)
                doubled = Add(old, old)
                new = Concat<axis=0>(doubled, y)
            }>
        }""",
        zero=np.float32(0),
    )


SELECTIONS = [
    (randn(40), np.arange(30), np.int64(5)),
    (randn(9), np.int64([1, 8, 8, 3]), np.int64(2)),
    (randn(9), np.int64([]), np.int64(3)),
    (-np.ones(3, np.float32), np.int64([1]), np.int64(0)),
]


def assert_same(actual, desired):
    desired = desired if isinstance(desired, list | tuple) else [desired]
    for x, y in zip(actual, desired, strict=True):
        np.testing.assert_allclose(x, np.asarray(y), rtol=1e-5, atol=1e-6, strict=True)
