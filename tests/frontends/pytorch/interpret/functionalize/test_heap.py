import pytest
import torch
from torch import ones, randn

import strop
from strop.testing import assert_converts
from tests.converters.aten.checks import (
    assert_both_raise,
    assert_refused,
    scripted,
)


def test_arithmetic_that_changes_nothing_still_copies():
    def f(x):
        first, twin, scaled, copy = x + 0, x + 0, x * 1, x.clone()
        return first.sub_(4), twin, scaled.neg_(), copy.relu_(), x

    assert_converts(f, (randn(7),))


def test_every_name_of_a_tensor_sees_a_write():
    body = """
        y = x + 1
        held, before = [y], y * 2
        y.mul_(x.double()).clamp_(-1, 1)
        y /= 2
        y.unsqueeze_(0).transpose_(0, 1)
        return held[0], before, (x + 0).lt_(0)
    """
    assert_converts(scripted(body), (randn(3),))


@pytest.mark.parametrize("size", [3, 100])  # a small constant is folded
@pytest.mark.parametrize(
    "view",
    [
        "y[1:]",
        "y.view(1, -1)",
        "y.detach()",
        "y.float()",
        "y.chunk(2)[0]",
        "torch.dropout(y, 0.5, False)",
    ],
)
@pytest.mark.parametrize(("written", "read"), ["yz", "zy"])
def test_a_write_is_never_missed_by_a_view(view, written, read, size):
    body = f"y = torch.ones({size})\nz = {view}\n{written}.add_(x)\nreturn {read}, {written}"
    assert_converts(scripted(body), (randn(1),))


def agree(function, *inputs, **options):
    """Assert that the results agree, and so does what happens to the inputs."""
    fast = strop.compile(function, inputs, **{"fallback": False, **options})
    ours, theirs = ([x.clone() for x in inputs] for _ in range(2))
    torch.testing.assert_close((fast(*ours), ours), (function(*theirs), theirs))


@pytest.mark.parametrize(
    "view",
    [
        "x",
        "x[1]",
        "x[:, 1::2]",
        "x[1:, -7:-1:3].t()",
        "x.view(4, 2, 6).permute(2, 0, 1)[3:, 1]",
        "x.reshape(-1)[5:30]",
        "x.contiguous().unbind(1)[2]",
        "x[4:]",
    ],
)
def test_a_write_through_views_reaches_the_input(view):
    body = f"whole = x.t()\nview = {view}\nview.mul_(3).add_(1)\nreturn whole * 2, view"
    agree(scripted(body), randn(4, 12))
    agree(scripted(body), randn(4, 12), dynamic=[{0: "n"}])


def test_a_view_made_earlier_keeps_its_shape():
    agree(scripted("y = x + 1\nrow = y[0]\ny.t_()\nrow.zero_()\nreturn y, row"), randn(2, 3))


def test_a_write_that_depends_on_strides_is_left_to_pytorch():
    f, x = scripted("y = x.t() * 2\ny.reshape(-1).add_(1)\nreturn y"), randn(3, 4)
    assert_refused(f, (x,), "depending on strides")
    with pytest.warns(UserWarning, match="strides"):
        agree(f, x, fallback=True)


def test_inputs_that_overlap_or_are_strided_are_left_to_pytorch():
    f = scripted("x.reshape(-1).add_(1)\nreturn x + y", "x, y")
    for inputs in (lambda x: (x, x), lambda x: (x.t(), x * 1)):
        x, y = ones(2, 2), ones(2, 2)
        whole, fast = (strop.compile(f, (x, y), fallback=on) for on in (False, True))
        with pytest.raises(strop.UnsupportedError, match="input"):
            whole(*inputs(x))
        with pytest.warns(UserWarning, match="PyTorch runs this call"):
            torch.testing.assert_close((fast(*inputs(x)), x), (f(*inputs(y)), y))


def test_a_failed_call_changes_nothing():
    f, x = scripted("x.add_(1)\nreturn x[y]", "x, y"), ones(3)
    with pytest.raises(strop.InputError):
        strop.compile(f)(x, torch.tensor([3]))
    assert x.tolist() == [1, 1, 1]


def test_an_out_argument_is_refused():
    assert_refused(scripted("torch.exp(x, out=x + 1)"), (randn(3),), "other than a first")


@pytest.mark.parametrize(
    "expression",
    ["x[:1].clone().add_(x)", "x.long().mul_(0.5)", "x.long().div_(2)", "(x > 0).add_(1)"],
)
def test_a_write_keeps_the_shape_and_the_kind_of_type(expression):
    assert_both_raise(expression, randn(3))


def test_a_cache_is_updated_where_it_is(monkeypatch):
    def step(cache, position, x):
        return cache.index_copy_(1, position, x).sum(1)

    cache, x = torch.zeros(3, 50, 4), torch.ones(3, 1, 4)
    fast = strop.compile(torch.jit.script(step), (cache, torch.tensor([0]), x))
    strided = torch.zeros(3, 50, 8)[..., ::2]
    assert fast(strided, torch.tensor([7]), x).sum() == strided[:, 7].sum() == 12
    monkeypatch.setattr(torch.Tensor, "copy_", None)
    for count in (1, 2, 3):
        assert fast(cache, torch.tensor([count]), x).sum() == cache.sum() == 12 * count
    assert cache._version == 3


def test_an_update_does_not_reach_what_reads_the_old_values():
    def step(cache, position):
        old = cache * 2
        return cache.index_fill_(0, position, 5).sum() + old

    cache = torch.ones(40)
    fast = strop.compile(torch.jit.script(step), (cache, torch.tensor([3])))
    assert fast(cache, torch.tensor([3])).tolist() == [46] * 40 and cache[3] == 5
