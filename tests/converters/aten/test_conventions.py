import pytest
import torch

import strop
from strop.testing import assert_converts
from tests.converters.aten.checks import assert_both_raise, scripted

BYTES = torch.tensor([1, 44, 50, 255], dtype=torch.uint8)
OPERANDS = ["x < {}", "x + {}", "x // {}", "torch.isin(x, {})", "torch.searchsorted(x, {})"]
VALUES = [
    "x.add(x, alpha={})",
    "x.addcmul(x, x, value={})",
    "x[None].addmm(x[:1, None], x[None], beta={})",
    "x.clamp(max={})",
    "torch.threshold(x, 1, {})",
    "x.masked_fill(x > 1, {})",
    "torch.where(x > 1, x, {})",
    "torch.full_like(x, {})",
    "x.clone().fill_({})",
    "torch.constant_pad_nd(x, [1, 0], {})",
    "x.scatter(0, x[:1].long(), {})",
]


def test_a_number_wraps_where_it_does_in_pytorch():
    wrapping = [form.format(300) for form in OPERANDS] + [form.format(-1) for form in VALUES]
    assert_converts(scripted(f"[{', '.join(wrapping)}]"), (BYTES,))


@pytest.mark.parametrize("form", [*VALUES, "x ** {}", "torch._C._nn.hardtanh(x, 0, {})"])
def test_a_value_that_the_type_lacks_raises(form):
    assert_both_raise(form.format(300), BYTES)


@pytest.mark.parametrize("value", ["y.size(0)", "int(y.sum())"])
def test_a_value_that_calls_change_is_checked_in_each(value):
    function = scripted(f"x.masked_fill(x > 1, {value})", "x, y")
    fast = assert_converts(function, (BYTES, torch.ones(200)), dynamic=[None, {0: "n"}])
    with pytest.raises(strop.InputError, match="uint8"):
        fast(BYTES, torch.ones(300))
