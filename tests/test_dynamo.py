"""The `torch.compile` backend."""

import copy
import subprocess
import sys

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import strop
from strop import dynamo


@pytest.fixture(autouse=True)
def _fresh():
    torch.compiler.reset()
    dynamo._models.clear()


def compiled(model, **settings):
    return torch.compile(model, backend="strop", options={"fallback": False}, **settings)


def compilations():
    return [report.compilations for report in dynamo.reports()]


@torch.no_grad()
def test_one_compilation_for_each_graph():
    model = nn.Sequential(nn.Conv1d(2, 3, 3), nn.BatchNorm1d(3), nn.ReLU(True), nn.Flatten()).eval()
    fast = compiled(model)
    for shape in [(2, 2, 5), (3, 2, 6), (4, 2, 9), (7, 2, 4)]:
        assert_close(fast(x := torch.randn(shape)), model(x))
    assert compilations() == [1, 1]


def test_numbers_that_change():
    def function(x, count, scale):
        return x[:count] * scale + count, count + 1

    fast, x = compiled(function), torch.randn(9)
    for count in range(2, 7):
        assert_close(fast(x, count, count / 3), function(x, count, count / 3))
    assert sum(compilations()) <= 3


@torch.no_grad()
@pytest.mark.parametrize(
    "change",
    [
        lambda layer: layer.weight[3, 5].add_(1),
        lambda layer: layer.weight.data.mul_(2),
        lambda layer: setattr(layer.weight, "data", torch.randn(40, 40)),
        lambda layer: setattr(layer, "bias", nn.Parameter(torch.randn(40))),
    ],
)
def test_parameters_that_change_are_packed_again(change):
    model, x = nn.Sequential(nn.Linear(40, 40)), torch.randn(2, 40)
    fast = compiled(model)
    for _ in range(3):
        assert_close(fast(x), model(x))
        change(model[0])
    assert compilations() == [1]


@torch.no_grad()
def test_one_graph_for_several_instances():
    fast, x = compiled(lambda layer, x: layer(x)), torch.randn(2, 3)
    for layer in [nn.Linear(3, 3) for _ in range(4)] * 2:
        assert_close(fast(layer, x), layer(x))
    assert compilations() == [2]


@torch.no_grad()
def test_buffers_that_the_graph_changes():
    model = nn.Sequential(nn.BatchNorm1d(2))
    fast, twin = compiled(model), copy.deepcopy(model)
    for x in torch.randn(3, 4, 2):
        assert_close(fast(x), twin(x))
    assert_close(model.state_dict(), twin.state_dict())
    assert compilations() == [1]


def test_results_share_memory_and_have_strides_as_in_pytorch():
    def function(x):
        y = x.add_(1).T * 2
        return x.view(-1)[1:], y, y[:, 0], *y.split(2), (x + 1).T

    ours, theirs = (
        (x := torch.zeros(2, 3), *run(x)) for run in (compiled(function, dynamic=True), function)
    )
    for results in (ours, theirs):
        for n, result in enumerate(results):
            result += n
    assert_close(ours, theirs, check_stride=True)


def test_training_follows_eager():
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Tanh(), nn.Flatten(0))
    eager = copy.deepcopy(model)
    for each, call in ((model, compiled(model)), (eager, eager)):
        optimizer = torch.optim.SGD(each.parameters(), 0.1)
        for rows in (4, 5, 6, 7):
            optimizer.zero_grad()
            call(torch.arange(rows * 3.0).view(rows, 3).sin()).exp().mean().backward()
            optimizer.step()
    assert_close(model.state_dict(), eager.state_dict())
    assert compilations() == [1, 1]


def test_a_write_that_needs_a_gradient():
    def function(total, x):
        total += x * 2

    total, x = torch.zeros(2), torch.ones(2, requires_grad=True)
    compiled(function)(total, x)
    assert_close(torch.autograd.grad(total.sum(), x)[0], torch.full((2,), 2.0))


def test_a_parameter_clipped_through_its_data():
    def function(weight):
        weight.data.clamp_(-1, 1)
        return weight * weight.data

    weight = nn.Parameter(torch.tensor([0.5, 3.0]))
    compiled(function)(weight).sum().backward()
    assert weight.tolist() == weight.grad.tolist() == [0.5, 1]


def test_a_backward_of_the_models_own_stays_in_pytorch():
    class Reversed(torch.autograd.Function):
        forward, backward = staticmethod(lambda _, x: x * 1), staticmethod(lambda _, g: -g)

    x = torch.ones(2, requires_grad=True)
    with pytest.warns(UserWarning, match="PyTorch will run"):
        y = torch.compile(lambda x: Reversed.apply(x) * 2, backend="strop")(x)
    assert torch.autograd.grad(y.sum(), x)[0].tolist() == [-2, -2]


def test_autocast_stays_in_pytorch_unless_it_is_turned_off():
    def function(x, is_enabled):
        with torch.autocast("cpu", enabled=is_enabled), torch.no_grad():
            return x @ x

    fast, x = torch.compile(function, backend="strop"), torch.randn(3, 3)
    assert_close(fast(x, False), function(x, False))
    with pytest.warns(UserWarning, match="autocast"):
        assert_close(fast(x, True), function(x, True))
    assert compilations() == [1]


def test_a_graph_may_switch_gradients_off():
    def function(x):
        torch.set_grad_enabled(False)
        return x + 1

    with torch.enable_grad():
        compiled(function)(torch.ones(1))
        assert not torch.is_grad_enabled()


def test_inference_mode_and_graph_breaks():
    def function(x):
        y = model(x)
        return y.sin() if y.sum() > 0 else y.cos()

    with torch.inference_mode():
        model, x = nn.Linear(3, 3), torch.randn(3)
        assert_close(compiled(function)(x), function(x))
    assert compilations() == [1, 1]


def test_a_part_that_strop_has_compiled_already():
    model, x = nn.Sequential(strop.compile(nn.Linear(2, 2)), nn.ReLU()), torch.randn(2)
    assert_close(torch.compile(model, backend="strop")(x), model(x))


def test_options():
    def function(x):
        return (x + 1).sin() * 2

    x = torch.ones(2)
    fast = torch.compile(function, backend="strop", options={"fallback": ["aten::sin"]})
    assert_close(fast(x), function(x))
    assert dynamo.reports()[0].segments == 2
    assert_close(torch.compile(function, backend="strop", mode="reduce-overhead")(x), function(x))
    with pytest.raises(Exception, match=r"but not \['thread'\]"):
        torch.compile(function, backend="strop", options={"thread": 1})(x)


@pytest.mark.slow
def test_found_without_importing_strop():
    code = (
        "import torch; assert torch.compile(lambda x: x + 1, backend='strop')(torch.ones(1)) == 2"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
