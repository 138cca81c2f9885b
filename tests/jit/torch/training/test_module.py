import copy
import pickle

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

import strop
from strop.testing import assert_converts

FORMS = {
    "module": lambda m, x: m,
    "script": lambda m, x: torch.jit.script(m),
    "export": lambda m, x: torch.export.export(
        m, (x,), dynamic_shapes=[{0: torch.export.Dim.AUTO}]
    ),
}


def network():
    torch.manual_seed(0)
    return nn.Sequential(
        *(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(inplace=True), nn.MaxPool2d(2)),
        *(nn.Conv2d(8, 8, 3, 2, groups=2, bias=False), nn.BatchNorm2d(8), nn.SiLU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 5)),
    )


def losses(model, batches):
    optimizer, found = torch.optim.SGD(model.parameters(), 0.05, momentum=0.9), []
    for x, labels in batches:
        optimizer.zero_grad()
        found.append(F.cross_entropy(model(x), labels))
        found[-1].backward()
        optimizer.step()
    return torch.stack(found)


@pytest.mark.parametrize("form", FORMS)
def test_twenty_steps_follow_eager(form):
    model, eager = network(), network()
    batches = [(torch.randn(n, 3, 12, 12), torch.randint(5, (n,))) for n in [8, 5, 2, 11] * 5]
    x = batches[0][0]
    fast = strop.compile(
        FORMS[form](model, x), (x,), dynamic=[{0: "n"}], trainable=True, fallback=False
    )
    assert_close(losses(fast, batches), losses(eager, batches), atol=1e-3, rtol=0)
    assert fast.report.compilations == 1
    assert_close(fast.state_dict(), eager.state_dict(), atol=1e-3, rtol=0)
    if form != "export":
        with torch.no_grad():
            assert_close(fast.eval()(x), eager.eval()(x), atol=1e-3, rtol=0)


def gradients(model, *inputs, pick=lambda y: y):
    model.zero_grad()
    pick(model(*inputs)).square().sum().backward()
    return {name: x.grad for name, x in model.named_parameters()}


class Heads(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(9, 4, padding_idx=0)
        self.first, self.second, self.teacher = (nn.Linear(4, 9) for _ in range(3))
        self.first.weight = self.embedding.weight
        self.first.bias.requires_grad_(False)

    def forward(self, ids):
        x = self.embedding(ids)
        with torch.no_grad():
            scale = self.teacher(x)
        return self.first(x) * scale + x.detach().sum(), (self.second(x) * 0).sqrt(), ids + 1


@pytest.mark.parametrize("form", ["module", "script"])
def test_tied_frozen_detached_and_unused_parameters(form):
    model, ids = Heads(), torch.tensor([0, 3, 3, 8])
    fast = strop.compile(FORMS[form](model, ids), trainable=True, fallback=False)
    wanted = gradients(model, ids, pick=lambda y: y[0])
    assert_close(gradients(fast, ids, pick=lambda y: y[0]), wanted)
    assert [name for name, g in wanted.items() if g is not None] == ["embedding.weight"]


def test_dropout_has_one_mask_in_both_passes():
    fast, x = strop.compile(nn.Dropout(0.5), trainable=True), torch.ones(999, requires_grad=True)
    first, second = fast(x), fast(x)
    assert_close(torch.autograd.grad(first.sum(), x)[0], first)
    assert 400 < first.count_nonzero() < 600 and not first.equal(second)
    assert fast.eval()(x).equal(x)


def test_a_submodules_mode_and_new_parameters_count():
    model, x = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3)), torch.randn(5, 3)
    fast = strop.compile(model, (x,), trainable=True)
    model[1].eval()
    model[0].weight = nn.Parameter(torch.eye(3))
    assert_close(gradients(fast, x), gradients(model, x))


def test_a_parameter_changed_before_backward_is_an_error():
    model = nn.Linear(3, 3)
    y = strop.compile(model, trainable=True)(torch.ones(3, requires_grad=True))
    model.weight.detach().mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_gradients_pass_through_what_pytorch_runs():
    model = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.ReLU(inplace=True), nn.Linear(4, 2))
    fast, x = strop.compile(model, trainable=True, fallback=["aten::tanh"]), torch.randn(5, 3)
    model[2].inplace = False
    assert_close(gradients(fast, x), gradients(model, x))
    assert fast.report.segments == 2


class Reversed(torch.autograd.Function):
    forward, backward = staticmethod(lambda _, x: x), staticmethod(lambda _, g: -g)


outer = torch.ones(2, requires_grad=True)


def hooked(x):
    (y := x * 1).register_hook(torch.neg)
    return y


def hooked_module():
    (module := nn.ReLU()).register_backward_hook(lambda _, given, __: (-given[0],))
    return module


def differentiates(x):
    return torch.autograd.grad((x * x / -2).sum(), x, create_graph=True)[0]


def infers(x):
    with torch.inference_mode():
        y = x * 2
    return y - x


@pytest.mark.filterwarnings("ignore:Using a non-full backward hook")
@pytest.mark.parametrize(
    "function",
    [lambda x: Reversed.apply(x) * 1, hooked, hooked_module(), differentiates],
)
def test_a_backward_that_a_trace_would_lose_stays_in_pytorch(function):
    x = torch.ones(2, requires_grad=True)
    with pytest.warns(UserWarning, match="PyTorch will run"):
        y = strop.compile(function, trainable=True)(x)
    assert torch.autograd.grad(y.sum(), x)[0].tolist() == [-1, -1]


@pytest.mark.parametrize("function", [lambda x: -x * outer, infers])
def test_a_global_parameter_and_inference_mode_compile(function):
    x = torch.ones(2, requires_grad=True)
    ours, theirs = (
        f(x).sum() for f in (strop.compile(function, trainable=True, fallback=False), function)
    )
    assert_close(*(torch.autograd.grad(y, [x, outer], allow_unused=True) for y in (ours, theirs)))


def test_a_second_derivative_is_refused():
    x = torch.ones(2, requires_grad=True)
    y = strop.compile(torch.sin, trainable=True)(x)
    (first,) = torch.autograd.grad(y.sum(), x, create_graph=True)
    assert_close(first, x.cos())
    with pytest.raises(strop.UnsupportedError, match="second derivative, at aten::sin"):
        (first + x).sum().backward()


def test_a_loop_that_decides_when_to_stop_is_refused_with_its_place():
    def grow(x):
        while x.sum() < 100:
            x = x * 2
        return x

    with pytest.raises(strop.UnsupportedError, match=r"prim::Loop \(test_module.py:\d+\)"):
        strop.compile(torch.jit.script(grow), trainable=True)(torch.ones(2, requires_grad=True))


def test_it_is_copied_but_not_saved(tmp_path):
    fast = strop.compile(nn.Linear(2, 2), (torch.ones(2),), trainable=True)
    with pytest.raises(strop.UnsupportedError, match="state_dict"):
        fast.save(tmp_path / "m.strop")
    for twin in (copy.deepcopy(fast), pickle.loads(pickle.dumps(fast))):
        assert twin.weight is not fast.weight
        assert_close(gradients(twin, torch.ones(2)), gradients(fast, torch.ones(2)))


def test_a_recurrent_layer_of_any_length():
    model = nn.LSTM(3, 4, bidirectional=True)
    fast = strop.compile(model, dynamic=[{0: "steps"}], trainable=True, fallback=False)
    for x in (torch.randn(5, 2, 3), torch.randn(9, 2, 3)):
        assert_close(*(gradients(m, x, pick=lambda y: y[0] + y[1][1].sum()) for m in (fast, model)))
    assert fast.report.compilations == 1


def test_sizes_that_depend_on_data(anywhere):
    def select(x):
        return x[x > 0].exp().cumsum(0)

    assert_converts(select, (torch.randn(4, 5),), gradients=True, **anywhere or {})


def test_an_input_that_is_changed_in_place():
    def change(x, y):
        x[1:].mul_(y.sin())
        return x * y.sum()

    assert_converts(change, (torch.randn(4), torch.randn(3)), gradients=True)


def test_a_gradient_that_is_kept_outlives_later_steps():
    fast, x = strop.compile(torch.exp, trainable=True), torch.zeros(999, requires_grad=True)
    waiting = fast(x)
    kept = [torch.autograd.grad(fast(x + n).sum(), x)[0][5:].detach() for n in range(4)]
    assert_close([g[0] for g in kept], [*torch.arange(4.0).exp()])
    assert torch.autograd.grad(waiting.sum(), x)[0].tolist() == [1] * 999


def test_an_emulated_model_lends_its_driver_to_no_other():
    x = torch.ones(2, requires_grad=True)
    fast = strop.compile(torch.jit.trace(torch.nn.Tanh(), x), (x,), target="cuda", trainable=True)
    emulated, other = strop.testing.emulate(fast), strop.testing.emulate(fast)
    emulated(x).sum().backward()
    backward = fast._latest()[-1].pack.backward
    first, second = (backward.compiled((0,), m._machine).executable for m in (emulated, other))
    assert first is not second and first._program is second._program
