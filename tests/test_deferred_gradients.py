"""A model that was compiled for inference gives the gradients that its source would."""

import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import strop

pytestmark = pytest.mark.filterwarnings("ignore:PyTorch repeats the call")
X = torch.randn(5, 3)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.teacher = (nn.Linear(3, 3) for _ in range(3))

    def forward(self, x):
        hidden = self.first(x).tanh()
        with torch.no_grad():
            target = self.teacher(x)
        return self.second(hidden) * target, [hidden, target, hidden.argmax()]


def backend(model):
    torch.compiler.reset()
    return torch.compile(model, backend="strop")


FORMS = {
    "module": strop.compile,
    "script": lambda model: strop.compile(torch.jit.script(model)),
    "program": lambda model: strop.compile(torch.export.export(model, (X,))),
    "split": lambda model: strop.compile(model, fallback=["aten::tanh"]),
    "trainable": lambda model: strop.compile(model, trainable=True, fallback=False),
    "backend": backend,
}


@pytest.mark.parametrize("form", FORMS)
def test_inputs_parameters_and_a_returned_hidden_state(form):
    model, found = Model(), []
    fast = FORMS[form](model)
    for each in (fast, model):
        model.zero_grad()
        y, (hidden, target, _) = each(x := X.clone().requires_grad_())
        hidden.retain_grad()
        hidden.register_hook(lambda gradient: gradient * 3)
        (y.square().sum() + hidden.sum() + x.sum()).backward()
        found.append(
            [x.grad, hidden.grad, target.requires_grad, *(p.grad for p in model.parameters())]
        )
    assert_close(*found)


def test_it_is_one_program_with_and_without_gradients():
    fast = strop.compile(Model(), (X,))
    y, _ = fast(X)
    with torch.no_grad():
        assert y.requires_grad and not fast(X)[0].requires_grad
    assert not fast.requires_grad_(False)(X)[0].requires_grad
    assert (fast.report.compilations, fast.report.segments) == (1, 1)


def test_second_derivatives_hooks_on_parameters_and_checkpoints():
    model, found = nn.Sequential(nn.Linear(3, 3), nn.Tanh()), []
    model[0].bias.register_hook(lambda gradient: gradient + 1)
    for each in (strop.compile(model), model):
        x = X.clone().requires_grad_()
        y = checkpoint(lambda x, each=each: each(each(x)), x, use_reentrant=False)
        (slope,) = torch.autograd.grad(y.sum(), x, create_graph=True)
        found.append(torch.autograd.grad(slope.square().sum(), [x, *model.parameters()]))
    assert_close(*found)


def test_the_model_may_change_before_the_backward_pass_but_its_weights_may_not():
    model = nn.Sequential(nn.Linear(3, 3), nn.LeakyReLU())
    fast, wanted = strop.compile(model), torch.autograd.grad(model(X).sum(), model[0].bias)
    first, second = fast(X), fast(X)
    model[1].negative_slope = 5.0
    with pytest.warns(UserWarning, match="trainable=True"):
        assert_close(torch.autograd.grad(first.sum(), model[0].bias), wanted)
    model[0].weight.detach().mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        second.sum().backward()


def test_a_call_that_cannot_be_made_again_is_compiled_for_training():
    model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Tanh())
    eager, fast = copy.deepcopy(model), strop.compile(model, fallback=False)
    for each in (fast, eager):
        each(X)[0].sum().backward()
    assert_close(*([m.state_dict(), [p.grad for p in m.parameters()]] for m in (model, eager)))
    y = strop.compile(nn.Dropout(), fallback=False)(x := torch.ones(99, requires_grad=True))
    assert_close(torch.autograd.grad(y.sum(), x)[0], y)


def test_a_backward_of_the_models_own_is_left_to_pytorch_only_where_it_is_needed():
    class Reversed(torch.autograd.Function):
        forward, backward = staticmethod(lambda _, x: x * 1), staticmethod(lambda _, g: -g)

    fast = strop.compile(lambda x: Reversed.apply(x) * 2, (X,))
    assert fast(X).equal(X * 2) and not fast.report.fallbacks
    with pytest.warns(UserWarning, match="Reversed has a backward"):
        y = fast(x := torch.ones(2, requires_grad=True))
    assert torch.autograd.grad(y.sum(), x)[0].tolist() == [-2, -2]


def test_a_model_that_asks_about_gradients():
    fast = strop.compile(lambda x: x + torch.is_grad_enabled() + 2 * (x * 1).requires_grad)
    x = torch.zeros((), requires_grad=True)
    assert (fast(x), fast(x.detach())) == (3, 1)
    with torch.no_grad():
        assert fast(x) == 0


def test_a_tensor_hook_inside_a_graph_of_the_backend():
    def function(x):
        (y := x * 2).register_hook(lambda gradient: -gradient)
        return y.sin()

    x = X.clone().requires_grad_()
    with pytest.warns(UserWarning, match="hook"):
        assert_close(*(torch.autograd.grad(f(x).sum(), x) for f in (backend(function), function)))
