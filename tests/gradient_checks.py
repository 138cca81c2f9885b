"""Compare the gradients of many small functions with PyTorch's, in one compilation."""

import io

import onnx
import torch

import strop
from strop import api


class _Together(torch.nn.Module):
    """Each function has inputs of its own, so that a NaN in one gradient spoils no other."""

    def __init__(self, functions, count):
        super().__init__()
        self.functions, self.count = functions, count

    def forward(self, *inputs):
        own = (inputs[n : n + self.count] for n in range(0, len(inputs), self.count))
        return tuple(f(*xs) for f, xs in zip(self.functions, own, strict=True))


def _as_onnx(model, inputs):
    torch.onnx.export(model, inputs, file := io.BytesIO(), dynamo=False, opset_version=20)
    return onnx.load_from_string(file.getvalue())


def assert_gradients(expressions, *, through_onnx=False, **named):
    """Take Python expressions of the named tensors. Where PyTorch gives NaN, anything will do."""
    scope = {"torch": torch, "F": torch.nn.functional, "special": torch.special}
    functions = [eval(f"lambda {', '.join(named)}: {text}", scope) for text in expressions]
    model = _Together(functions, len(named))
    inputs = tuple(x.clone().requires_grad_() for _ in functions for x in named.values())
    outputs, generator = model(*inputs), torch.Generator().manual_seed(0)
    given = [(torch.rand(y.shape, generator=generator) + 0.5).to(y.dtype) for y in outputs]
    wanted = torch.autograd.grad(outputs, inputs, given, materialize_grads=True)

    inputs = tuple(x.detach() for x in inputs)
    source = (
        _as_onnx(model, inputs)
        if through_onnx
        else torch.jit.trace(model, inputs, check_trace=False)
    )
    found = strop.vjp(api.compile(source, fallback=False))(*inputs, *given)
    names = [f"{text} by {name}" for text in expressions for name in named]
    wrong = []
    for name, x, y in zip(names, map(torch.as_tensor, found), wanted, strict=True):
        tolerances = (1e-7, 1e-10) if y.dtype == torch.float64 else (1e-4, 1e-5)
        if (differs := ~(torch.isclose(x, y, *tolerances) | y.isnan())).any():
            wrong.append(f"{name} at {differs.nonzero().tolist()}: {x[differs]}, not {y[differs]}")
    assert not wrong, "\n".join(wrong)
