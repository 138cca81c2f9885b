import pytest
from torch import randn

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
    assert_refused(scripted(body), (randn(1),), "another view")


@pytest.mark.parametrize("expression", ["x.add_(1)", "x[0].zero_()", "x.contiguous().relu_()"])
def test_changing_an_input_is_refused(expression):
    assert_refused(scripted(expression), (randn(3),), "changes an input")


def test_an_out_argument_is_refused():
    assert_refused(scripted("torch.exp(x, out=x + 1)"), (randn(3),), "other than a first")


@pytest.mark.parametrize(
    "expression",
    ["x[:1].clone().add_(x)", "x.long().mul_(0.5)", "x.long().div_(2)", "(x > 0).add_(1)"],
)
def test_a_write_keeps_the_shape_and_the_kind_of_type(expression):
    assert_both_raise(expression, randn(3))
