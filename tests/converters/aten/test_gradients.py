"""Gradients where random samples do not look: at kinks, ties, limits and singular points."""

import pytest
import torch

import strop
from tests.converters.aten.checks import INF, NAN
from tests.gradient_checks import assert_gradients


def doubles(values):
    return torch.tensor(values, dtype=torch.float64)


def calls(template, names):
    return [template.format(name) for name in names.split()]


KINKS = doubles([0, -0.0, 0.5, -0.5, 1, -1, 2, 3, -3, 6, 20, -20, 800, -800])
TIES = doubles([[0, 0, 0, 0], [2, -2, 2, 1], [1, 1, -3, -3], [0, 3, 0, 3]])


def test_activations_at_their_kinks():
    names = "relu relu6 hardtanh hardsigmoid hardswish leaky_relu elu selu celu rrelu gelu silu"
    others = "mish logsigmoid softplus softsign hardshrink softshrink tanhshrink"
    assert_gradients(
        [
            *calls("F.{}(x)", f"{names} {others}"),
            *calls("x.{}()", "abs sign frac trunc nan_to_num"),
            *calls("x.{}(1)", "clamp clamp_min clamp_max fmod remainder copysign"),
            *calls("x.{}(torch.ones_like(x))", "maximum minimum fmax fmin logaddexp hypot"),
            "F.elu(x, 0.3)",
            "F.threshold(x, 1, 5)",
            "F.prelu(x, x[2:3])",
            "x.clamp(-1, 1)",
            "x.div(x.flip(0), rounding_mode='floor')",
            "x.logit(0.5)",
            "torch.normal(x, x.abs()) + x",
        ],
        x=KINKS,
    )


def test_pairs_at_ties_and_zeros():
    x, y = torch.cartesian_prod(*[doubles([0, 1, -1, 2, 0.5])] * 2).T
    names = "maximum minimum fmax fmin clamp_min clamp_max pow xlogy hypot atan2 copysign ldexp"
    losses = "mse_loss l1_loss smooth_l1_loss huber_loss binary_cross_entropy_with_logits"
    assert_gradients(
        [
            *calls("torch.{}(x, y)", f"{names} logaddexp logaddexp2 dist"),
            *calls("F.{}(x, y)", losses),
            "special.xlog1py(x, y)",
            "x.clamp(y, torch.ones_like(y))",
            "x.lerp(y, y)",
            "F.smooth_l1_loss(x, y, beta=0.0)",
            "F.binary_cross_entropy(x.abs().clamp(0, 1), y.detach().clamp(0, 1))",
            "F.kl_div(x, y.abs(), reduction='sum')",
            "F.margin_ranking_loss(x, y, torch.ones_like(x))",
            "F.hinge_embedding_loss(x, y.detach().sign())",
        ],
        x=x,
        y=y,
    )


def test_special_functions():
    names = "sinh cosh asinh acosh atanh asin acos sinc log2 log10 lgamma digamma erfc erfinv i0"
    assert_gradients(
        [
            *calls("x.{}()", names),
            *calls("special.{}(x)", "logit entr erfcx ndtr ndtri log_ndtr i0e i1 i1e"),
            "x.polygamma(1)",
            "special.zeta(3.0, x.abs() + 1)",
            "torch.igammac(torch.full_like(x, 2.5), x)",
            "x.frexp()[0]",
        ],
        x=doubles([0, 1e-9, 0.25, 0.5, -0.5, 0.999, 1, 2, -2.5, 4, 10, 25]),
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_far_from_the_origin_and_next_to_it(dtype):
    sizes = [0, 1e-42, 1e-30, 0.03, 30, 100, 800, 1e20, INF]
    assert_gradients(
        [
            *calls("x.{}()", "erfc sinc i0"),
            *calls("special.{}(x)", "ndtr i1"),
            *calls("F.{}(x)", "gelu silu softplus elu hardsigmoid"),
            *calls("x ** {}", "3 -1 -2"),
        ],
        x=torch.tensor([*sizes, *(-size for size in sizes)], dtype=dtype),
    )


def test_operators_that_share_their_steps():
    assert_gradients(
        [
            "F.elu(x) + F.selu(x)",
            "F.softplus(x) * (x.exp() > 2) + F.softplus(x, threshold=5)",
            "special.i0e(x) + special.i1e(x)",
        ],
        x=doubles([0, -1, 800]),
    )


def test_beside_an_infinity_or_a_nan():
    assert_gradients(
        [
            *calls("x.{}(1)", "var logsumexp"),
            *calls("F.{}(y)", "elu hardsigmoid"),
            "y.angle()",
            "x.clamp(max=y)",
            "y.clamp(min=x)",
            "y.clamp(x, x - 1)",
            "x.xlogy(y) * 0",
            "F.nll_loss(y, torch.tensor([0, 2]), x[0].detach())",
        ],
        x=doubles([[1, INF, 0], [2, -3, 5]]),
        y=doubles([[NAN, -1, 0], [0, NAN, 1]]),
    )


def test_losses_and_remainders_at_their_limits():
    labels = "torch.tensor([[2, -1, 0], [1, 0, -1]])"
    assert_gradients(
        [
            "F.binary_cross_entropy(x, y)",
            "F.binary_cross_entropy_with_logits(x - 40, y.detach() * 0) * 1e17",
            "F.multi_margin_loss(x, torch.tensor([2, 0]))",
            f"F.multilabel_margin_loss(x, {labels})",
            "x.remainder(y)",
        ],
        x=doubles([[0, 0.5, 1], [1, 0, 0.25]]),
        y=doubles([[1, 0.1, 0.1], [0.1, 0.5, 1]]),
    )


def test_reductions_at_ties_and_zeros():
    assert_gradients(
        [
            *calls("x.{}()", "max min median nanmedian prod"),
            *calls("x.{}(1)", "amax std prod cumprod logsumexp logcumsumexp"),
            *calls("x.{}(1)[0]", "max min cummax cummin median"),
            "torch.std_mean(x, 1)[0]",
            *calls("x.norm({}, 1)", "2 1 3 0.5 torch.inf -torch.inf"),
            *calls("torch.cdist(x, x[:2] * 1, {})", "2 1 0.5 torch.inf"),
            "x.max(0, keepdim=True)[0]",
            "x.aminmax(dim=1)[1]",
            "x.aminmax()[0]",
            "x.renorm(2, 0, 1)",
            "F.normalize(x)",
            "F.pdist(x[[0, 0, 1]])",
            "F.cosine_similarity(x, x.flip(0), eps=4.0)",
            "x.index_fill(0, torch.tensor([1, 1]), x[2, 2])",
            "x.scatter_reduce(1, (x > 0).long(), x.flip(0), 'amax')",
            "x.scatter_reduce(1, (x > 0).long(), x.flip(0), 'amax', include_self=False)",
            "x[:, :0].cumprod(1).sum() + x",
        ],
        x=TIES,
    )


def test_pools_and_bags_choose_the_first_of_equals():
    bags = "torch.tensor([0, 3, 1, 1, 2]), x, torch.tensor([0, 2, 2])"
    assert_gradients(
        [
            "F.max_pool2d(x[None], 3, 1, 1)",
            "F.max_pool2d(x[None], 2, return_indices=True)[0]",
            "F.adaptive_max_pool2d(x[None], (3, 1))",
            "F.adaptive_max_pool1d(x, 3)",
            *calls(f"F.embedding_bag({bags}, mode='{{}}')", "max mean"),
            f"F.embedding_bag({bags}, mode='max', padding_idx=0)",
        ],
        x=TIES,
    )


def test_masked_and_missing_values():
    masked = "x.masked_fill(y.isinf(), -torch.inf)"
    assert_gradients(
        [
            *calls("y.{}()", "nan_to_num nansum nanmean max median nanmedian relu"),
            f"torch.ops.aten._safe_softmax(x + {masked}.detach(), 1)",
            f"{masked}.logsumexp(1)",
            f"{masked}.logcumsumexp(1)",
            "F.scaled_dot_product_attention(x[None], x[None], x[None], y.isfinite())",
            "F.cross_entropy(x, torch.tensor([0, 1, -100, 3]), label_smoothing=0.1)",
            "F.cross_entropy(x, torch.tensor([1, 1, 1, 1]), ignore_index=1, reduction='sum')",
        ],
        x=TIES,
        y=doubles([[INF] * 4, [1, -INF, NAN, 2], [-INF, 0, 0, 1], [3, 2, 1, INF]]),
    )


def test_grid_samples_on_elements_and_edges():
    line = doubles([-2, -1.5, -1, -0.75, -0.25, 0, 0.5, 0.75, 1, 1.25, 1.5])
    assert_gradients(
        [
            f"F.grid_sample(x[None, None], y[None, None], 'bilinear', '{padding}', {corners})"
            for padding, corners in [("zeros", False), ("border", True), ("reflection", False)]
        ],
        x=TIES,
        y=torch.stack([line, line.roll(3)], -1),
    )


def test_singular_and_symmetric_matrices():
    factor = "(x @ x.T + torch.eye(3)).cholesky()"
    assert_gradients(
        ["x.det()", "x.T.det()", factor, "x.cholesky_solve(x.tril() + 9 * torch.eye(3))"],
        x=doubles([[0, 1, 2], [0, 3, 1], [0, 5, 7]]),
    )


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.heaviside(x),
        lambda x: x // 2,
        lambda x: x.unique(),
        lambda x: x.nextafter(x + 1),
        lambda x: x.igamma(x),
        lambda x: torch.special.zeta(x, x),
    ],
)
def test_what_has_no_derivative_is_refused(function):
    x = doubles([2, 3])
    with pytest.raises(strop.UnsupportedError, match=r"aten::.*no derivative"):
        strop.vjp(strop.compile(torch.jit.trace(function, x)))(x, x)
