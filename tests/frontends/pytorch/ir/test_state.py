"""Buffers and attributes that a model changes stay in the source module."""

import copy

import pytest
import torch
from torch import nn, randn

import strop


class Stream(nn.Module):
    lengths: list[int]

    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(3))
        self.last, self.calls, self.gain, self.lengths = torch.zeros(0, 3), 0, 1.0, [0, 0]

    def forward(self, x):
        self.calls += 1
        self.lengths[1] = len(x)
        self.total[1:] += x.sum(0)[1:]
        before = self.last if len(self.last) else x * 0
        if bool(x.sum() > 0):
            self.last = x * 2
        return (before + self.total) * self.gain + self.calls

    @torch.jit.export
    def reset(self, gain: float):
        self.total.zero_()
        self.last, self.calls, self.gain = torch.zeros(0, 3), 0, gain


def state(module):
    return module.total, module.last, module.calls, list(module.lengths)


@pytest.mark.parametrize("fallback", [False, ["aten::sum"]])
def test_state_lives_in_the_source(fallback):
    eager, source = Stream(), torch.jit.script(Stream())
    fast = strop.compile(source, (randn(2, 3),), fallback=fallback)
    torch.testing.assert_close(state(source), state(eager))  # compiling has changed nothing
    for step in range(30):
        x = randn(2, 3)
        torch.testing.assert_close((fast(x), state(source)), (eager(x), state(eager)))
        if step == 12:
            eager.reset(0.5)
            fast.reset(0.5)
    assert fast.report.compilations <= (12 if fallback else 4)


@pytest.mark.parametrize("script", [False, True], ids=["traced", "scripted"])
def test_a_file_in_training_mode_runs_as_it_would(script, tmp_path):
    module, x = (
        nn.Sequential(nn.BatchNorm1d(3), nn.InstanceNorm1d(3, track_running_stats=True)),
        randn(4, 3, 5),
    )
    (torch.jit.script(module) if script else torch.jit.trace(module, x)).save(tmp_path / "m.pt")
    with pytest.warns(UserWarning, match="training mode"):
        fast = strop.compile(tmp_path / "m.pt", (x,), fallback=False)
    eager = torch.jit.load(tmp_path / "m.pt")
    for batch in (x * 2 + 1, x):
        torch.testing.assert_close(fast(batch), eager(batch))
    torch.testing.assert_close(dict(fast._capture.original.state_dict()), dict(eager.state_dict()))


def test_dropout_in_training_follows_the_seed():
    with pytest.warns(UserWarning, match="training mode"):
        fast = strop.compile(torch.jit.script(nn.Dropout()), fallback=False)
    draws = []
    for seed in (1, 2, 1):
        torch.manual_seed(seed)
        draws.append(fast(torch.ones(200)).tolist())
    assert draws[0] == draws[2] != draws[1]
    assert set(draws[0]) == {0, 2}


def test_an_eval_model_has_no_state():
    fast = strop.compile(torch.jit.script(nn.BatchNorm1d(3).eval()), (randn(4, 3),))
    assert len(fast._latest()[-1].program.inputs) == 1


def test_a_tied_buffer_is_not_taken_for_a_constant():
    class Tied(nn.Module):
        def __init__(self):
            super().__init__()
            self.a = torch.zeros(4)
            self.b = self.a[2:]

        def forward(self, x):
            self.a += x
            return self.b * 1

    eager = Tied()
    fast = strop.compile(torch.jit.script(copy.deepcopy(eager)))
    with pytest.warns(UserWarning, match="shares memory"):
        torch.testing.assert_close(
            [fast(torch.ones(4)) for _ in "ab"], [eager(torch.ones(4)) for _ in "ab"]
        )


class Assigning(nn.Module):
    def __init__(self):
        super().__init__()
        self.held = torch.zeros(3)

    def forward(self, x):
        y = x * 2
        self.held = y
        y.add_(y.sin())
        return self.held * 1


class Sharing(nn.Module):
    def __init__(self):
        super().__init__()
        self.total, self.last = torch.zeros(3), torch.zeros(3)

    def forward(self, x):
        self.total.add_(x)
        result = self.last * 1
        self.last = self.total
        return result


@pytest.mark.filterwarnings("ignore:PyTorch")
@pytest.mark.parametrize("kind", [Assigning, Sharing])
def test_an_attribute_keeps_sharing_memory(kind):
    eager, fast = kind(), strop.compile(torch.jit.script(kind()), fallback=["aten::sin"])
    for x in randn(3, 3):
        torch.testing.assert_close(fast(x), eager(x))


@pytest.mark.filterwarnings("ignore:the model is in training mode")
def test_an_empty_batch_leaves_the_statistics_alone():
    eager, source = nn.BatchNorm1d(3), torch.jit.script(nn.BatchNorm1d(3))
    fast = strop.compile(source, (randn(4, 3),), dynamic=[{0: "n"}], fallback=False)
    for x in (randn(4, 3), randn(0, 3)):
        torch.testing.assert_close(fast(x), eager(x))
    torch.testing.assert_close(dict(source.state_dict()), dict(eager.state_dict()))
