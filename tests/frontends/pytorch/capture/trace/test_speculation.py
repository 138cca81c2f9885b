"""Python code that depends on data."""

import pytest
import torch
import transformers
from torch import nn
from torch.testing import assert_close

import strop

X = torch.arange(1.0, 4.0)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + 1 if x.sum() > 0 else x * 2,
        lambda x: x + 1 if x.max().item() > 0.5 else x[:2],
        lambda x: x + len(x[x > 0]),
        lambda x: x * sum(range(int(x[2].abs().long().item() + (x[0] > 0).item()))),
        lambda x: x + 1 if torch.equal(x, x.abs()) else x * 2,
    ],
)
def test_each_way_is_compiled_and_checked(function):
    fast = strop.compile(function, fallback=False)
    for x in (X, -X, X, -X):
        assert_close(fast(x), function(x))
    assert fast.report.compilations == 2


def test_too_many_ways_go_to_pytorch():
    def function(x):
        while x.sum() < 100:
            x = x * 2
        return x

    fast = strop.compile(function)
    with pytest.warns(UserWarning, match="too many ways"):
        for n in range(7):
            assert_close(fast(X * 2**n), function(X * 2**n))


def test_the_models_own_error_is_raised_and_the_graph_stays():
    def function(x, index):
        if x.isnan().any():
            raise ValueError("NaN")
        return x[index]

    fast, index = strop.compile(function), torch.tensor([1])
    fast(X, index)
    with pytest.raises(IndexError):
        fast(X, index + 7)
    with pytest.raises((ValueError, strop.InputError), match="NaN"):
        fast(X * torch.nan, index)
    assert fast(X, index) == 2 and fast.report.compilations == 1


def test_state_is_assigned_once():
    class Model(nn.Module):
        def forward(self, x):
            self.total = self.total + 1
            return x * self.total if x.sum() > 0 else x

    (model := Model()).total = torch.zeros(())
    fast = strop.compile(model, fallback=False)
    assert_close([fast(X), fast(-X), fast(X)], [X, -X, X * 3])


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: x + 1 if torch.rand(()) < 0.5 else x, "random"),
        (lambda x: x.add_(1) if x.sum() > 0 else x, "in place"),
    ],
)
def test_a_call_that_cannot_be_made_twice_is_refused(function, reason):
    with pytest.raises(strop.UnsupportedError, match=f"depends on data.*{reason}"):
        strop.compile(function, (x := X.clone(),), fallback=False)
    assert x.equal(X)


@torch.no_grad()
def test_longformer():
    config = transformers.LongformerConfig(
        vocab_size=9,
        hidden_size=4,
        num_hidden_layers=1,
        num_attention_heads=1,
        intermediate_size=4,
        attention_window=4,
    )
    model, ids = transformers.LongformerModel(config).eval(), torch.tensor([[3, 4, 5, 6, 7]])
    fast = strop.compile(model, fallback=False)
    for mask in (ids * 0, (ids == 4).long()):
        assert_close(*(m(ids, global_attention_mask=mask)[0] for m in (fast, model)))


@pytest.mark.parametrize("is_transposed", [False, True])
def test_as_strided_follows_the_strides_of_each_call(is_transposed):
    def function(x):
        y = x * 2
        return y.as_strided((len(y) - 1, 2, 3), (y.stride(0), *y.stride())) + y.as_strided(
            (3,), (2,)
        )

    fast = strop.compile(function, dynamic=[{0: "rows"}], fallback=False)
    for x in (torch.randn(4, 3), torch.randn(3, 5).T if is_transposed else torch.randn(5, 3)):
        assert_close(fast(x), function(x))
