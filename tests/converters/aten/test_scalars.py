import pytest
import torch
from torch import ones, randn, tensor

from strop.testing import assert_converts
from tests.converters.aten.checks import (
    assert_both_raise,
    assert_free,
    scripted,
)


def test_arithmetic_keeps_sizes_free():
    body = """
        a, b = x.size()
        sizes = [a + b, a - b, a * b, a // 2, -a, b % 3, min(a, b), max(a, 4), len(x), x.numel()]
        return x * x.dim(), sizes, x.shape
    """
    assert_free(scripted(body), (randn(2, 5),), (randn(7, 3),))


def test_comparing_sizes_compiles_again_when_the_answer_changes():
    f = scripted(
        "x + 1, [len(x) < 3, len(x) <= 3, len(x) > 4, len(x) >= 4, len(x) == 5, len(x) != 6]"
    )
    model = assert_converts(f, (ones(1),), dynamic=[{0: "n"}])
    for size in range(2, 7):
        assert model(ones(size))[1] == f(ones(size))[1]


def test_traced_sizes_go_through_tensors():
    def f(x):
        a, b = x.shape
        return x.reshape(b * 2, a // 2), x / b**0.5, torch.full((2,), a), x[: a - 1]

    assert_free(f, (randn(4, 3),), (randn(6, 1),))


def test_properties_and_conversions():
    body = """
        n = torch.tensor(len(x))
        fresh = torch.ones(int(n), dtype=x.dtype, device=x.device)
        return fresh * float(n / 2), bool(n), n.item(), x.is_floating_point(), x.is_cuda
    """
    assert_converts(scripted(body), (randn(3).double(),))


def test_an_integer_input_may_be_a_size():
    model = assert_converts(scripted("torch.ones(int(x))"), (tensor(2),))
    assert model(tensor(3)).shape == (3,)


@pytest.mark.parametrize(
    "expression",
    [
        "x * float(x[0]), x.long() * x[1].item(), x.half() + int(x[2])",
        "float(x[0]) ** 2 / 3 + max(int(x[1]), 0) % 2, not bool(x[2] > 0)",
        "x[int(x[0].clamp(-3, 2))], x[: int(x[1])], torch.ones(int(x[2].abs()))",
    ],
)
def test_numbers_from_data_are_computed_as_the_program_runs(expression):
    f = scripted(expression)
    assert_free(f, (tensor([1.5, -2.5, 3]),), (tensor([-2.5, 7, -0.0, 1]),))


@pytest.mark.parametrize(
    "expression", ["x.size(1)", "len(x) // (len(x) - 3)", "int(torch.ones(2))"]
)
def test_errors(expression):
    assert_both_raise(expression, randn(3))


def test_a_range_keeps_sizes_free():
    body = "y = x[0]\nfor i in range(1, len(x), 2):\n    y = y + x[i]\nreturn y"
    assert_free(scripted(body), (randn(4, 2),), (randn(7, 3),))
