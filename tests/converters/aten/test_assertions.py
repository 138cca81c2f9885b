import pytest
import torch

import strop
from strop.testing import assert_converts
from tests.converters.aten.checks import exported

aten = torch.ops.aten


@pytest.mark.parametrize(
    "assertion",
    [
        lambda x: aten._assert_async(x.sum() < 5, "no more than {4}"),
        lambda x: torch._check(x.sum().item() < 5),
        lambda x: aten.sym_constrain_range(x.sum().item(), min=1, max=4),
        lambda x: aten.sym_constrain_range_for_size((4 - x.sum()).item()),
    ],
)
def test_conditions_on_data(assertion):
    def f(x):
        assertion(x)
        return x + 1

    x = torch.ones(2, 2, dtype=torch.int64)
    model = assert_converts(exported(f, x), (x,), expected=x + 1)
    with pytest.raises(strop.InputError):
        model(x * 2)


def test_a_conversion_asserts_its_input_type():
    def f(x):
        return x.to(torch.float64) + torch.tensor([1.0, 2.0])

    x = torch.randn(2)
    assert_converts(exported(f, x), (x,), expected=f(x))
