import pytest
import torch

from strop import UnsupportedError
from strop.testing import assert_converts

X = torch.tensor([1.0, 2.0])


@pytest.mark.parametrize(
    ("expected", "message"),
    [
        (X + 0.01, "Not equal"),
        (X.double(), r"is float32\[2\], expected float64\[2\]"),
        (X[None], r"expected float32\[1, 2\]"),
        ((X, X), "got 1 outputs, expected 2"),
    ],
)
def test_a_difference_fails(expected, message):
    with pytest.raises(AssertionError, match=message):
        assert_converts(torch.nn.ReLU(), (X,), expected=expected)


def test_a_tolerance_may_be_given():
    assert_converts(torch.nn.ReLU(), (X,), expected=X + 0.01, atol=0.02)


def test_an_operator_that_is_not_compiled_fails():
    with pytest.raises(UnsupportedError, match="digamma"):
        assert_converts(lambda x: x.digamma(), (X,))
