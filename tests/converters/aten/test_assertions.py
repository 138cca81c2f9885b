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


@pytest.mark.parametrize("constrain", [aten.sym_constrain_range, aten.sym_constrain_range_for_size])
def test_ranges(constrain):
    """Export rewrites these as assertions, so the test adds one afterwards."""
    x = torch.ones(2, 2, dtype=torch.int64)
    program = exported(lambda x: x + x.sum().item(), x)
    (item,) = program.graph.find_nodes(op="call_function", target=aten.item.default)
    with program.graph.inserting_after(item):
        program.graph.call_function(constrain.default, (item,), {"min": 1, "max": 4})
    model = assert_converts(program, (x,), expected=x + 4)
    for wrong in (x * 2, x * 0):
        with pytest.raises(strop.InputError, match="allowed value"):
            model(wrong)
