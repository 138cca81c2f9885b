import pytest
import torch
import torch.nn.functional as F
from torch import rand, randint, randn, tensor

from strop.testing import assert_converts
from tests.converters.aten.checks import assert_both_raise, assert_free

aten = torch.ops.aten


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
def test_losses_per_element(reduction):
    def f(x, y, w):
        plain = [
            g(x * 3, y, reduction=reduction) for g in (F.mse_loss, F.smooth_l1_loss, F.huber_loss)
        ]
        logits = F.binary_cross_entropy_with_logits(
            x * 50 - 25, y, w, reduction=reduction, pos_weight=w
        )
        return *plain, logits, F.binary_cross_entropy(x.round(), y, w, reduction=reduction)

    assert_converts(f, (rand(3, 4), rand(3, 4), rand(4)))


@pytest.mark.parametrize("reduction", ["none", "mean"])
def test_losses_of_classes(reduction):
    def f(x, target, w):
        options = {"weight": w, "reduction": reduction}
        return (
            F.cross_entropy(x, target, ignore_index=1, label_smoothing=0.2, **options),
            F.cross_entropy(x, x.softmax(1), label_smoothing=0.2, **options),
            F.nll_loss(x, target, reduction=reduction),
            *aten.nll_loss_forward(x[..., 0], target[:, 0], w, int(reduction == "mean"), 2),
        )

    assert_free(
        f, *((randn(n, c, k), randint(c, (n, k)), rand(c)) for n, c, k in [(5, 3, 2), (2, 7, 4)])
    )


@pytest.mark.parametrize(
    ("expression", "target"),
    [
        ("torch._C._nn.cross_entropy_loss(x, y)", tensor([0, 2])),
        ("torch._C._nn.nll_loss_nd(x, y)", tensor([0, -1])),
        ("torch._C._nn.nll_loss_nd(x, y)", tensor([0])),
        ("torch._C._nn.binary_cross_entropy(x + 1, y)", rand(2, 2)),
    ],
)
def test_bad_targets(expression, target):
    assert_both_raise(expression, rand(2, 2), target)


def test_distances():
    def f(x, y):
        all_pairs = torch.cdist(x[None], y), torch.cdist(x, y, 0.5), F.pdist(x, 1)
        return (
            *all_pairs,
            F.cosine_similarity(x, y[:1] * 0),
            F.pairwise_distance(x, y[0]),
            x.dist(y[0], 3),
        )

    assert_free(f, (randn(5, 3), randn(2, 3)), (randn(9, 4), randn(6, 4)))


@pytest.mark.parametrize("reduction", ["none", "mean"])
def test_margins_between_classes(reduction):
    def f(x, classes, labels):
        return (
            F.multi_margin_loss(x, classes, 2, 0.5, x[0], reduction=reduction),
            F.multi_margin_loss(x[0], classes[0], reduction=reduction),
            F.multilabel_margin_loss(x, labels, reduction=reduction),
            *aten.multilabel_margin_loss_forward(x[0], labels[0], 0),
        )

    labels = tensor([[3, 0, -1, 1], [-1, 2, 2, 2], [1, 1, 2, 0]])  # each row's end at its first -1
    assert_converts(f, (randn(3, 4), tensor([3, 0, 1]), labels))
    assert_both_raise("torch._C._nn.multilabel_margin_loss(x, y)", randn(2), tensor([2, 0]))
