from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch import ones, randn

from strop.testing import assert_converts
from tests.converters.aten.checks import (
    assert_free,
    assert_refused,
)

MODES = [
    ("nearest", 1),
    ("nearest", 2),
    ("nearest", 3),
    ("nearest-exact", 1),
    ("nearest-exact", 2),
    ("nearest-exact", 3),
    ("linear", 1),
    ("bilinear", 2),
    ("trilinear", 3),
    ("bicubic", 2),
]


@pytest.mark.parametrize(("mode", "rank"), MODES)
def test_modes(mode, rank):
    options = [{"size": (8, 1, 3)[:rank]}, *({"scale_factor": s} for s in (2, 1.7, 0.6))]
    if not mode.startswith("nearest"):
        options.append({"size": (9, 1, 4)[:rank], "align_corners": True})
    x = randn(1, 2, *(5, 7, 4)[:rank])
    assert_converts(lambda x: [F.interpolate(x, mode=mode, **o) for o in options], (x,))


@pytest.mark.parametrize(("mode", "rank"), MODES)
def test_a_scale_that_rounds_to_the_same_or_twice_the_size(mode, rank):
    x = randn(1, 2, *(5, 6, 4)[:rank])
    assert_converts(lambda x: [F.interpolate(x, None, s, mode) for s in (1.15, 2.15)], (x,))


def test_a_large_image_keeps_such_a_scale():
    assert_converts(lambda x: F.interpolate(x, scale_factor=1.15), (randn(1, 1, 6, 200),))


def test_positions_on_a_border_round_as_in_float32():
    def f(x):
        return [
            F.interpolate(x, n, mode=m) for m in ("nearest", "nearest-exact") for n in (46, 82, 23)
        ]

    assert_converts(f, (randn(1, 1, 14),))


def test_free_sizes():
    def f(x, like):
        return (
            F.interpolate(x, scale_factor=2),
            F.interpolate(x, scale_factor=1.5),
            F.interpolate(x, like.shape, mode="bilinear"),
        )

    assert_free(f, (randn(1, 2, 4, 5), ones(6, 3)), (randn(2, 1, 7, 2), ones(7, 9)))


def test_scripted():
    def f(x):
        return (
            F.interpolate(x, size=[4, 9], mode="bicubic", align_corners=True),
            F.interpolate(x, size=3, mode="area"),
            F.interpolate(x, scale_factor=1.7),
            F.interpolate(x, scale_factor=[1.7, 0.6], mode="bilinear"),
            F.interpolate(x, scale_factor=1.7, recompute_scale_factor=False),
            F.interpolate(x, scale_factor=1.7, recompute_scale_factor=True),
        )

    assert_converts(torch.jit.script(f), (randn(1, 2, 5, 7),))


def test_bytes():
    x = torch.randint(256, (1, 1, 3, 3)).byte()
    assert_converts(lambda x: F.interpolate(x, 5), (x,))
    assert_refused(lambda x: F.interpolate(x, 5, mode="bilinear"), (x,), "uint8")


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_antialiasing(mode):
    def f(x):
        resize = partial(F.interpolate, x, mode=mode, antialias=True)
        return resize((3, 14)), resize((1, 4), align_corners=True), resize(scale_factor=0.375)

    assert_converts(f, (torch.randn(1, 2, 11, 9),))


def test_sampling_on_an_affine_grid():
    def f(x, theta):
        grid = F.affine_grid(theta, [2, 1, 3, 5], align_corners=False)
        modes = ("bilinear", "zeros"), ("nearest", "reflection"), ("bicubic", "border")
        return [F.grid_sample(x, grid, *mode, align_corners=False) for mode in modes]

    assert_converts(f, (torch.randn(2, 3, 4, 5), torch.randn(2, 2, 3)))


def test_an_infinity_meets_no_weight_of_zero():
    def f(x, grid):
        return (
            F.interpolate(x, (5, 4), mode="bilinear", antialias=True),
            F.grid_sample(x[None], grid, padding_mode="border", align_corners=False),
        )

    x = randn(1, 1, 12, 11)
    x[0, 0, [5, -1], [5, -1]] = torch.inf
    assert_converts(f, (x, torch.full((1, 1, 1, 1, 3), 9.0)))
