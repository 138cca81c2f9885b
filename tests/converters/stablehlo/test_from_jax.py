"""Modules that JAX wrote, against its results. tests/jax_functions.py writes them again."""

import pytest
import torch
import torch.nn.functional as F

import strop
from strop import api
from tests.stablehlo_modules import FROM_JAX, assert_gives, calls


@pytest.mark.parametrize("path", sorted(FROM_JAX.glob("*.mlir")), ids=lambda path: path.stem)
def test_results_agree(path):
    model = api.compile(path, tuple(calls(path.stem)[0][0]))
    for inputs, expected in calls(path.stem):
        assert_gives(model, inputs, expected)
    assert model.report.compilations == 1


def test_gradients_of_what_jax_spells_out():
    def cube_root(x):
        return torch.where(x < 0, -1, 1) * torch.where(x < 0, -x, x) ** (1 / 3)

    functions = torch.erfc, torch.special.ndtr, F.silu, F.softplus, F.celu, cube_root
    backward = strop.vjp(api.compile(FROM_JAX / "spelled_out.mlir"))
    x = torch.tensor(calls("spelled_out")[0][0][0], requires_grad=True)
    for function in functions:
        (expected,) = torch.autograd.grad(function(x).sum(), x)
        given = [torch.ones_like(x).numpy() if f is function else None for f in functions]
        actual = torch.as_tensor(backward(x.detach().numpy(), *given))
        torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-6)
