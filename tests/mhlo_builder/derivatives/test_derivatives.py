"""Each primitive's rule against finite differences, in float64 and with free sizes."""

import numpy as np
import pytest

from strop import UnsupportedError
from strop import mhlo_builder as hlo
from strop.mhlo_builder.core.builder import current
from strop.mhlo_builder.core.opcodes import Op
from strop.mhlo_builder.derivatives import gradients
from strop.mhlo_builder.ops import elementwise
from strop.mhlo_builder.ops.custom_gradients import variable
from strop.mhlo_builder.ops.indexing import scatter_along_axis
from strop.mhlo_builder.ops.movement import select
from strop.mhlo_builder.ops.reduction import reduce
from tests.building import Compiled, randn, run


def with_gradients(function):
    """Return a function for a weighted sum of the results, and for its gradients."""

    def both(*inputs):
        current().differentiates = True
        inputs = [*map(variable, inputs)]
        results = function(*inputs)
        total = 0
        for n, y in enumerate(results if isinstance(results, list | tuple) else [results]):
            weights = hlo.sin(hlo.iota([y.size], 0, hlo.float64) * 1.7 + n + 1)
            total += hlo.sum(y.astype(hlo.float64) * hlo.reshape(weights, y.shape))
        found = gradients([(total, hlo.constant(1, hlo.float64))], dict.fromkeys(inputs))
        return total, *(found.get(x, hlo.full(x.shape, 0, x.dtype)) for x in inputs)

    return both


def check(function, *shapes, free=(0,), gpu=None, positive=False):
    inputs = [randn(*shape, seed=n).astype(float) for n, shape in enumerate(shapes)]
    inputs = [np.asarray(abs(x) + 0.5) for x in inputs] if positive else inputs
    compiled = Compiled(with_gradients(function), *inputs, free=free, gpu=gpu)
    for x, gradient in zip(inputs, compiled(*inputs)[1:], strict=True):
        for index in np.ndindex(x.shape):
            ends, middle = [], x[index]
            for step in (1e-6, -1e-6):
                x[index] = middle + step
                ends.append(compiled(*inputs)[0])
            x[index] = middle
            assert gradient[index] == pytest.approx((ends[0] - ends[1]) / 2e-6, rel=1e-5, abs=1e-6)


def test_every_elementwise_primitive():
    ops = [op for op in Op if "f" in op.kinds and op != Op.COMPARE]

    def function(x, y):
        each = [elementwise.apply(op, *[x, y][: op.arity]) for op in ops]
        return [*each, hlo.where(x < y, x, y * y), abs(x - 1), hlo.clamp(x, y - 0.3, y + 0.3)]

    check(function, (7,), (7,), positive=True)


def indices(*values):
    return hlo.constant(np.array(values))


CASES = {
    "broadcast": (lambda x, y: x * y, (3, 1, 2), (3, 4, 1)),
    "views": (lambda x: hlo.flip(hlo.reshape(hlo.transpose(x, [2, 0, 1]), [-1, 2]), 0), (3, 2, 4)),
    "slice": (lambda x: hlo.slice_axis(hlo.slice_axis(x, 0, 1, None, 3), 1, -2, 0, -2), (6, 7)),
    "pad": (lambda x, y: hlo.pad(x, [(2, -1), (-3, 1)], hlo.sum(y), [1, 2]), (3, 4), (2,)),
    "concatenate": (lambda x, y: hlo.concatenate([x, y, x], 0), (2, 3), (4, 3)),
    "gather": (lambda x: hlo.gather(x, [indices(0, 9, 0), indices(1, -4, 1)], [0, 2]), (3, 2, 2)),
    "sort": (lambda x: hlo.top_k(x, 2, 1)[0], (2, 5)),
    "dot": (
        lambda x, y: hlo.dot_general(x, y, ([3, 1], [1, 3]), ([0], [0])),
        (2, 3, 4, 2),
        (2, 2, 5, 3),
    ),
    "vector": (lambda x, y: hlo.swap_axes(x, 0, 1) @ y, (3, 4), (3,)),
    "softmax": (lambda x: [hlo.softmax(x, 1), hlo.layer_norm(x, 0, None, None, 1e-5)], (3, 4)),
}


@pytest.mark.parametrize("name", CASES)
def test_movement_and_products(name):
    check(*CASES[name])


@pytest.mark.parametrize("combine", ["add", "multiply", "maximum", "minimum"])
def test_reductions_scans_and_scatters(combine):
    def function(x, y):
        index = indices([0, 0, 7], [2, 1, 2])
        scattered = scatter_along_axis(x, index, y, 1, combine)
        return reduce(x, Op(combine), 1), hlo.cumulative(x, combine, 1), scattered

    check(function, (2, 4), (2, 3), free=())


def test_a_scatter_that_replaces():
    check(lambda x, y: hlo.scatter(x, [indices(3, -1, 0)], [1], y), (2, 4), (3, 2), free=())


def test_products_with_zeros():
    def function(x):
        x = x - hlo.constant(randn(3, 4).astype(float) * np.tri(3, 4, -1))
        return hlo.prod(x, 1), hlo.cumulative(x, "multiply", 1)

    check(function, (3, 4), free=())


@pytest.mark.parametrize(
    ("groups", "strides", "dilations"),
    [(1, [2, 3], [1, 1]), (2, [1, 2], [2, 1]), (4, [1, 1], [1, 1])],
)
def test_convolution(groups, strides, dilations):
    window = hlo.Window([3, 2], strides, dilations, [(1, 0), (1, 1)])

    def function(x, weight):
        weight = hlo.reshape(weight, [4, 4 // groups, 3, 2])
        return hlo.convolution(x, weight, None, window, groups)

    check(function, (2, 4, 5, 4), (96 // groups,), free=(0, 2, 3))


@pytest.mark.parametrize("combine", ["add", "maximum", "minimum"])
def test_windows(combine):
    window = hlo.Window([3, 2], [2, 1], [1, 2], [(1, 1), (0, 0)])
    check(lambda x: hlo.reduce_window(x, combine, window), (2, 6, 5), free=(0, 1, 2))


@pytest.mark.parametrize("sign", [1, -1])
def test_a_branch(sign):
    def function(x, y):
        is_first = hlo.sum(x * x) * sign > 0
        return hlo.cond(is_first, lambda: [hlo.sin(x), y], lambda: [hlo.slice_axis(x * y, 0, 1), x])

    check(function, (3,), (3,))


def test_nested_loops(anywhere):
    def function(x, weight):
        def step(i, h, unused):
            (h,), _ = hlo.scan(
                lambda j, h: ([hlo.tanh(h * weight)], []), [h + select(x, 0, i)], i + 1
            )
            (h,) = hlo.cond(hlo.sum(h) > 0, lambda: [h * h], lambda: [-h])
            return [h, hlo.sqrt(unused * 0)], [h * 2]

        (last, _), (stack,) = hlo.scan(step, [weight, weight], x.shape[0])
        return last, stack

    check(function, (3, 2), (2,), gpu=anywhere)


def test_a_second_derivative():
    def function(x):
        first = with_gradients(lambda x: [hlo.softmax(x * x, 1), hlo.prod(x, 0), hlo.gelu(x)])
        return first(x)[1]

    check(function, (3, 2))


def test_kinks_and_ties():
    def function(x, y):
        return hlo.maximum(x, 0), hlo.maximum(x, y), abs(x), hlo.clamp(x, 0, 1), hlo.amax(x + y)

    def each(x, y):
        current().differentiates = True
        pairs = ((z, hlo.full(z.shape, 1, z.dtype)) for z in function(x, y))
        return tuple(gradients([pair], {x: None})[x] for pair in pairs)

    zeros = np.zeros(4, np.float32)
    assert [g[0] for g in run(each, zeros, zeros)] == [0, 0.5, 0, 1, 0.25]


def test_an_unused_formula_does_not_spoil_the_gradient():
    softplus = with_gradients(lambda x: hlo.where(x > 20, x, hlo.log1p(hlo.exp(x))))
    assert run(softplus, np.array([1e4]))[1] == pytest.approx(np.sin(1))


def test_a_backward_of_ones_own():
    def backward(gradients, x, scale, y):
        return gradients[0] * scale + gradients[1] * pair(x, scale, y)[1], gradients[0]

    @hlo.custom_vjp(backward)
    def pair(x, scale, y):
        return hlo.floor(x) + y, hlo.exp(x)

    x, weights = np.array([0.5, 1.5]), np.sin(np.arange(2) * 1.7 + [[1], [2]])
    _, of_x, of_y = run(with_gradients(lambda x, y: pair(x, 3, y)), x, np.ones(1))
    np.testing.assert_allclose(of_x, 3 * weights[0] + np.exp(x) * weights[1])
    np.testing.assert_allclose(of_y, [weights[0].sum()])


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: hlo.bitcast(hlo.bitcast(x, hlo.int64) ^ 1, hlo.float64), "bits"),
        (lambda x: hlo.loop(lambda i, x: (hlo.sum(x) < 9, [x * 2], []), [x])[0], "when to stop"),
        (lambda x: hlo.scan(lambda i, x: ([hlo.tile(x, [2])], []), [x], 3)[0], "their sizes"),
    ],
)
def test_what_has_no_derivative_is_refused(function, reason):
    with pytest.raises(UnsupportedError, match=reason):
        run(with_gradients(function), np.ones(2))
