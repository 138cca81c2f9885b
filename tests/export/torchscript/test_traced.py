"""Models that came through torch.export, as TorchScript."""

import copy
import types
from typing import NamedTuple

import pytest
import torch
from torch import nn
from torch.export import Dim

import strop
from tests.export.torchscript.saving import KEPT, assert_agrees, count, reloaded

pytestmark = pytest.mark.filterwarnings("ignore:PyTorch will run")
both_ways = pytest.mark.parametrize("fallback", [False, KEPT])


def assert_uncovered(model, *arguments, **keywords):
    with pytest.raises((RuntimeError, torch.jit.Error), match="no saved program covers"):
        model(*arguments, **keywords)


class Result(NamedTuple):
    best: torch.Tensor
    where: torch.Tensor


class Nested(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 4)

    def forward(self, inputs, unused=None, mask=None, *, scale=2.0):
        x = self.linear(inputs["x"]).tanh() * scale + inputs["y"]
        x = x if mask is None else x * mask
        return Result(*x.max(1)), {"flat": x.reshape(x.shape[0] * 4)}, x.shape[0]


@both_ways
def test_a_module_with_several_kinds_of_call(fallback):
    source, mask = Nested().eval(), torch.randn(4)
    small, large = ({"x": torch.randn(n, 4), "y": torch.randn(n, 4)} for n in (3, 7))
    fast = strop.compile(source, (small,), dynamic={"inputs": {0: "n"}}, fallback=fallback)
    fast(small, mask=mask, scale=0.5)
    loaded = reloaded(fast)
    assert count(loaded, "aten::tanh") == 2 * bool(fallback)
    torch.testing.assert_close(loaded(large), source(large))
    torch.testing.assert_close(
        loaded(small, None, mask, scale=0.5), source(small, 0, mask, scale=0.5)
    )
    assert loaded(small)[0]._fields == Result._fields
    assert_uncovered(loaded, small, scale=0.5)
    assert_uncovered(loaded, small, mask)
    assert_uncovered(loaded, {"x": small["x"]})


class BySize(nn.Module):
    def forward(self, x):
        return x.tanh() + 1 if x.shape[0] % 2 == 0 else x.tanh() - 1


@both_ways
def test_what_the_export_assumed_is_checked(fallback):
    fast = strop.compile(
        source := BySize(), (torch.ones(4),), dynamic=[{0: "n"}], fallback=fallback
    )
    loaded = reloaded(fast)
    torch.testing.assert_close(loaded(x := torch.randn(6)), source(x))
    assert_uncovered(loaded, torch.ones(5))
    fast(x := torch.randn(5))
    torch.testing.assert_close(reloaded(fast)(x), source(x))


class Varied(nn.Module):
    def forward(self, x, index):
        y = nn.functional.max_pool1d(x * 2, 2)[:, index].softmax(-1, dtype=torch.float64)
        a, b = torch.cat([y, y + 1]).chunk(2)
        return (a - b.var()).view(x.shape[0] * 2), torch.zeros(x.shape[0], device="cpu")


def test_many_kinds_of_fallback():
    names = "mul max_pool1d index softmax cat chunk var view zeros sym_size"
    call = torch.randn(3, 8), torch.tensor([0, 2])
    kept = [f"aten::{name}" for name in names.split()]
    assert_agrees(Varied(), call, dynamic=[{0: "n"}], fallback=kept)


class Running(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(3))
        self.last = None

    def forward(self, x):
        self.total += x.tanh()
        last, self.last = self.last, x * 2
        return self.total + (x if last is None else last)


@both_ways
def test_state(fallback):
    source, x = Running(), torch.randn(3)
    fast = strop.compile(source, fallback=fallback)
    fast(x), fast(x)
    source.last = None
    loaded, expected = reloaded(fast), copy.deepcopy(source)
    for _ in range(3):
        torch.testing.assert_close(loaded(x), expected(x))
    assert source.last is None


def test_a_file_of_an_exported_program(tmp_path):
    sizes = [{0: Dim.AUTO}]
    program = torch.export.export(BySize(), (torch.ones(4),), dynamic_shapes=sizes)
    torch.export.save(program, tmp_path / "model.pt2")
    loaded = reloaded(strop.compile(tmp_path / "model.pt2", (torch.ones(4),)))
    torch.testing.assert_close(loaded(x=(x := torch.randn(6))), BySize()(x))
    assert_uncovered(loaded, torch.ones(5))


@pytest.mark.slow
def test_transformers_take_keywords_and_give_a_dict():
    import transformers

    config = transformers.BertConfig(
        vocab_size=9, hidden_size=8, num_hidden_layers=1, num_attention_heads=2, intermediate_size=8
    )
    model = transformers.BertModel(config).eval()
    tokens = {"input_ids": torch.tensor([[1, 5, 2]]), "attention_mask": torch.tensor([[1, 1, 0]])}
    loaded = reloaded(strop.compile(model, tokens, fallback=False))
    torch.testing.assert_close(loaded(**tokens), dict(model(**tokens)))


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: types.SimpleNamespace(y=x + 1), "it returns a SimpleNamespace"),
        (lambda x: x + 1 if x.sum() > 0 else x, "depends on data"),
        (lambda x: torch.from_numpy(x.numpy()), "cannot be traced"),
    ],
)
def test_refusals(function, reason):
    with pytest.raises(strop.UnsupportedError, match=reason):
        strop.compile(function, (torch.ones(2),)).to_torchscript()
