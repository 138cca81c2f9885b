"""Small inputs, and the ways in which a test holds a converter to PyTorch's behaviour."""

import math
import textwrap

import pytest
import torch

import strop
from strop.testing import assert_converts

NAN, INF = math.nan, math.inf
FLOATS = [torch.float32, torch.float64, torch.bfloat16]


def awkward(dtype=torch.float32):
    return torch.tensor([NAN, INF, -INF, 0.0, -0.0, 0.5, -1.5, 2.5, -3, 7, 30, -100], dtype=dtype)


def all_free(inputs):
    return [dict.fromkeys(range(x.ndim), "n") if torch.is_tensor(x) else None for x in inputs]


def assert_free(function, *calls):
    """Assert that one program with every axis free is right for each call's inputs."""
    model = assert_converts(function, calls[0], dynamic=all_free(calls[0]))
    for inputs in calls[1:]:
        torch.testing.assert_close(model(*inputs), function(*inputs), rtol=1e-4, atol=1e-5)
    assert model.report.compilations == 1


def scripted(body, parameters="x"):
    """Script a function. Unlike a trace, that keeps the overloads, and does not run them."""
    body = textwrap.dedent(body) if "\n" in body else f"return {body}"
    return torch.jit.CompilationUnit(f"def f({parameters}):\n{textwrap.indent(body, '    ')}\n").f


def assert_both_raise(expression, *inputs):
    function = scripted(expression, ", ".join("xyz"[: len(inputs)]))
    with pytest.raises((RuntimeError, IndexError, torch.jit.Error)):
        function(*(x.clone() for x in inputs))
    with pytest.raises(strop.InputError):
        strop.compile(function, inputs)(*inputs)


def assert_refused(function, inputs, reason):
    with pytest.raises(strop.UnsupportedError, match=reason):
        assert_converts(function, inputs)


def exported(function, *inputs):
    """Export a function. That reaches operators which TorchScript drops or cannot spell."""
    module = type("Function", (torch.nn.Module,), {"forward": lambda self, *x: function(*x)})
    return torch.export.export(module(), inputs)
