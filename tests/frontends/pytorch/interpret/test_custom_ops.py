"""A user's operators, with their converters."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import strop
from strop import mhlo_builder as hlo

pytestmark = pytest.mark.usefixtures("own_registry")
X = torch.randn(4, 6)


@torch.library.custom_op("custom::every_other", mutates_args=())
def every_other(x: torch.Tensor, scale: float = 2.0) -> torch.Tensor:
    return x[::2] * scale


@torch.library.custom_op("custom::rounded", mutates_args=())
def rounded(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return x.round() * y


rounded.register_fake(lambda x, y: torch.empty_like(x))
rounded.register_autograd(
    lambda context, gradient: (gradient * context.saved_tensors[0], None),
    setup_context=lambda ctx, inputs, output: ctx.save_for_backward(inputs[1]),
)


@torch.library.custom_op("custom::solved", mutates_args=())
def solved(x: torch.Tensor) -> torch.Tensor:
    return x * 1


solved.register_fake(torch.empty_like)
solved.register_autograd(lambda _, gradient: gradient * torch.linalg.svdvals(gradient)[0])


class Model(nn.Linear):
    def forward(self, x):
        return every_other(super().forward(x)).sin()


def test_a_converter_stands_in_for_a_missing_fake_implementation():
    model = Model(6, 6)
    with pytest.raises(
        strop.UnsupportedError, match=r"custom::every_other\(Tensor x.*no converter"
    ):
        strop.compile(model, (X,), fallback=False)
    strop.converter("custom::every_other")(
        lambda x, scale: hlo.take(x, hlo.arange(0, x.shape[0], 2, hlo.int64), 0) * scale
    )
    fast = strop.compile(model, (X,), dynamic=[{0: "rows"}], fallback=False)
    for x in (X, torch.randn(7, 6)):
        assert_close(fast(x), model(x))
    assert fast.report.compilations == 1


@pytest.mark.parametrize("form", [lambda f: f, lambda f: torch.jit.trace(f, X)])
@pytest.mark.parametrize("wrong", [lambda x, y: x.astype(hlo.int32), lambda x, y: hlo.sum(x, [0])])
def test_a_result_that_contradicts_the_trace_is_reported(form, wrong):
    strop.converter("custom::rounded")(wrong)
    source = form(lambda x: rounded(x, x))
    with pytest.warns(UserWarning, match=r"converter gives .* PyTorch gives float32\[4, 6\]"):
        assert_close(strop.compile(source)(X), rounded(X, X))


def test_a_traced_type_says_nothing_of_another_call():
    strop.converter("custom::rounded")(lambda x, y: hlo.floor(x + 0.5) * y)
    fast = strop.compile(torch.jit.trace(lambda x: rounded(x, x), X), fallback=False)
    for x in (X, X[0], X.double()):
        assert_close(fast(x), rounded(x, x))


@pytest.mark.parametrize("way", ["trainable", "backend", "vjp"])
def test_a_registered_formula_is_compiled(way):
    def function(x):
        return rounded(x * 2, x.cos()).sin()

    strop.converter("custom::rounded")(lambda x, y: hlo.floor(x + 0.5) * y)
    x = X.clone().requires_grad_()
    (wanted,) = torch.autograd.grad(function(x).sum(), x)
    if way == "vjp":
        assert_close(strop.vjp(strop.compile(function))(X, torch.ones_like(X)), wanted)
        return
    fast = (
        torch.compile(function, backend="strop", options={"fallback": False})
        if way == "backend"
        else strop.compile(function, trainable=True, fallback=False)
    )
    assert_close(torch.autograd.grad(fast(x).sum(), x)[0], wanted)


def test_a_formula_that_does_not_compile_stays_in_pytorch():
    strop.converter("custom::solved")(lambda x: x * 1)
    fast, x = strop.compile(lambda x: solved(x.sin()), trainable=True), X.clone().requires_grad_()
    with pytest.warns(UserWarning, match="autograd formula"):
        ours = torch.autograd.grad(fast(x).sum(), x)
    assert_close(ours, torch.autograd.grad(solved(x.sin()).sum(), x))
