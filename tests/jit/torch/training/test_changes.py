"""What changes between the steps of training, by the model's hand or by its user's."""

import copy
import gc
import weakref
from dataclasses import dataclass

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad
from torch.testing import assert_close

import strop


def assert_trains_like(fast, eager, calls=1):
    x, found = torch.randn(5, 3, dtype=next(eager.parameters()).dtype), []
    for model in (fast, eager):
        model.zero_grad()
        total = sum(model(x.clone()).sin().sum() for _ in range(calls))
        total.backward()
        found.append([total, [p.grad for p in model.parameters()], model.state_dict()])
    assert_close(*found, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.add_module("0", nn.Linear(3, 2)),
        lambda model: model.get_submodule("0").register_forward_hook(lambda _, __, y: 2 * y),
        lambda model: setattr(model.get_submodule("1"), "negative_slope", 0.5),
        lambda model: model.double(),
    ],
)
def test_a_change_to_the_source_counts(change):
    model = nn.Sequential(nn.Linear(3, 3), nn.LeakyReLU())
    fast = strop.compile(model, (torch.ones(5, 3),), trainable=True, fallback=False)
    change(fast)
    assert_trains_like(fast, model)


class Tempered(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.heat = nn.Parameter(torch.ones(3)), 1.0

    def forward(self, x):
        return x * self.weight * (self.heat if torch.is_grad_enabled() else 0.0)


@pytest.mark.parametrize("form", [lambda model: model, torch.jit.script])
def test_a_setting_and_the_gradient_mode_count(form):
    model, x = form(Tempered()), torch.ones(3)
    fast = strop.compile(model, (x,), trainable=True, fallback=False)
    fast.heat = 2.0
    assert fast(x).tolist() == model(x).tolist() == [2, 2, 2]
    with torch.no_grad():
        assert fast(x).tolist() == [0, 0, 0]


def test_the_sources_own_state_is_saved():
    class Noted(nn.Linear):
        def get_extra_state(self):
            return "note"

    assert strop.compile(Noted(1, 1), trainable=True).state_dict()["_extra_state"] == "note"


@pytest.mark.parametrize("fallback", [False, ["aten::div"]])
def test_a_buffer_is_read_and_overwritten_in_two_calls(fallback):
    model = nn.Sequential(nn.ReLU(inplace=True), nn.utils.spectral_norm(nn.Linear(3, 3)))
    eager = copy.deepcopy(model)
    assert_trains_like(strop.compile(model, trainable=True, fallback=fallback), eager, calls=2)


def test_a_decomposed_programs_statistics_have_no_history():
    program = torch.export.export(nn.BatchNorm1d(3), (torch.ones(5, 3),)).run_decompositions()
    fast = strop.compile(program, trainable=True).train()
    fast(torch.randn(5, 3, requires_grad=True))
    assert not fast.running_mean.requires_grad
    with pytest.warns(UserWarning, match="keeps its mode"):
        fast.eval()


def test_an_assigned_attribute_keeps_no_earlier_step_alive():
    class Remembers(nn.Linear):
        def forward(self, x):
            self.latest = super().forward(x)
            return self.latest.tanh()

    fast = strop.compile(Remembers(3, 3), trainable=True, fallback=False)
    first = weakref.ref(fast(torch.ones(3)).grad_fn)
    fast(torch.ones(3))
    gc.collect()
    assert first() is None


def test_a_first_call_may_choose_a_setting():
    @dataclass
    class Config:
        problem: str | None = None

    def model(x):
        config.problem = config.problem or "regression"
        return x * 2

    config = Config()
    assert strop.compile(model, trainable=True, fallback=False)(torch.ones(())) == 2
    assert config.problem == "regression"


def test_a_conversion_to_the_same_type_keeps_its_gradient_under_no_grad():
    def model(x):
        with torch.no_grad():
            same, other = x.float(), x.double()
        return same + other

    x = torch.ones((), requires_grad=True)
    assert torch.autograd.grad(strop.compile(model, trainable=True)(x), x) == (1,)


def test_forward_mode_is_left_to_pytorch():
    fast = strop.compile(torch.sin, (x := torch.ones(2),), trainable=True)
    with forward_ad.dual_level(), pytest.warns(UserWarning, match="forward-mode"):
        assert_close(forward_ad.unpack_dual(fast(forward_ad.make_dual(x, x))).tangent, x.cos())
