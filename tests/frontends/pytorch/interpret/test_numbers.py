"""Numbers that are known only as the program runs."""

import pytest
import torch
from torch import randn, tensor

import strop
from strop.testing import assert_converts
from tests.converters.aten.checks import assert_free, exported, scripted


def test_an_integer_to_an_integers_power_stays_one():
    inputs = tensor([1, 2, 3]), tensor([[True, False], [True, True]])
    assert_converts(exported(lambda x, mask: x * mask.sum().item() ** 2, *inputs), inputs)


def test_a_size_as_a_dicts_key():
    f = scripted("table = {x.size(0): x}\nreturn table.get(x.size(0), -x), x.size(0) in table")
    assert_converts(f, (randn(3),), dynamic=[{0: "n"}])


@pytest.mark.parametrize("call", ["view", "reshape"])
def test_a_minus_one_from_data_is_inferred(call):
    f, x = scripted(f"x.{call}(int(n.sum(1)[0]), int(n.sum(1)[1])) + 1", "x, n"), randn(2, 6)
    assert_free(f, *((x, tensor(n)) for n in ([[3], [4]], [[-1], [2]], [[4], [-1]])))
    fast = strop.compile(f, fallback=False)
    for y, n in [
        (x, [[-1], [5]]),
        (x, [[-2], [6]]),
        (randn(1), [[-1], [-1]]),
        (x[:0], [[0], [-1]]),
    ]:
        with pytest.raises(strop.InputError):
            fast(y, tensor(n))


def test_a_minus_one_from_data_keeps_an_expanded_axis():
    f, x = scripted("x.expand(2, int(n.sum()), 3) + 1", "x, n"), randn(4, 1)
    assert_free(f, (x, tensor([[4]])), (x, tensor([[-1]])))


@pytest.mark.parametrize("script", [False, True], ids=["exported", "scripted"])
def test_the_default_float_type(script):
    def f(x):
        return x / 2, x.sin(), x * 0.1, torch.ones(2), torch.arange(0.1, 1), torch.linspace(0, 1, 3)

    torch.set_default_dtype(torch.float64)
    try:
        assert_converts(torch.jit.script(f) if script else f, (tensor([1, 2]),))
    finally:
        torch.set_default_dtype(torch.float32)
