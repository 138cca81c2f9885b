import re

import pytest
import torch
from torch import nn, randn

import strop
from strop.testing import assert_converts
from tests.converters.aten.checks import (
    assert_both_raise,
    assert_free,
    assert_refused,
    scripted,
)


def test_branches_and_loops_that_sizes_decide():
    body = """
        rows = []
        for i in range(len(x) - 1, -1, -1):
            if i == 1:
                continue
            rows.append(x[i] * i if x.dim() == 2 else x[i])
        n = 1
        while n < x.size(1):
            n *= 2
        return torch.stack(rows) / n ** 0.5
    """
    f = scripted(body)
    model = assert_converts(f, (randn(3, 5),))
    for x in (randn(4, 2), randn(1, 2, 3)):
        torch.testing.assert_close(model(x), f(x))


def test_containers():
    body = """
        items = [x] * 2
        items += [x + 1]
        items.extend([x + 2, x + 3])
        items.insert(1, -x)
        items[-1] = items.pop(0) * 3
        items.reverse()
        named = {"a": x}
        named["b"] = items[0]
        for key, value in named.items():
            if key in named and len(named) == 2:
                items.append(value)
        return items[1:] + list(named.values()), len(named.keys())
    """
    assert_converts(scripted(body), (randn(2),))


def test_a_raise_counts_only_where_it_is_reached():
    body = """
        if x.dim() != 1:
            raise ValueError("got {} axes".format(x.dim()))
        return -x
    """
    model = assert_converts(scripted(body), (randn(2),))
    with pytest.raises(strop.InputError, match="got 2 axes"):
        model(randn(2, 2))


@pytest.mark.parametrize(
    "statement", ["x = items[2]", "items[2] = x", "items.pop(2)", "x, y = items"]
)
def test_a_missing_item(statement):
    assert_both_raise(f"items = x.unbind()\n{statement}\nreturn x", randn(1))


def test_all_missing_operators_are_named_at_once():
    f = scripted(
        "torch.exp(torch.linalg.pinv(torch.linalg.pinv(x)), out=x), torch.linalg.svdvals(x)"
    )
    with pytest.raises(strop.UnsupportedError) as error:
        assert_converts(f, (randn(2, 2),))
    counts = {re.split(r"[.(]", r.schema)[0]: r.count for r in error.value.refusals}
    assert counts == {"aten::linalg_pinv": 2, "aten::exp": 1, "aten::linalg_svdvals": 1}


def test_what_a_missing_operator_leaves_undone_is_no_input_error():
    f = scripted("parts = []\nparts.append(x.stride(0) * x)\nreturn torch.cat(parts)")
    assert_refused(f, (randn(2),), "aten::stride")


def test_a_decomposition_keeps_sizes_free():
    assert_free(lambda x: torch.fliplr(torch.atleast_3d(x)), (randn(2, 3),), (randn(5, 2),))


def test_a_decomposition_holds_only_for_the_sizes_that_it_assumed():
    f = scripted("x.sum_to_size(y.size())", "x, y")
    model = assert_converts(f, (randn(2, 3), randn(2, 3)), dynamic=[{0: "n"}, {0: "m"}])
    for inputs in [(randn(4, 3), randn(1, 3)), (randn(4, 3), randn(4, 3))]:
        torch.testing.assert_close(model(*inputs), f(*inputs))


def test_code_under_no_grad():
    @torch.jit.script
    def f(x):
        with torch.no_grad():
            return x + 1

    assert_converts(f, (randn(2),))


@pytest.mark.parametrize("script", [False, True], ids=["traced", "scripted"])
def test_a_transformer_layer(script):
    class Layer(nn.Module):
        def __init__(self):
            super().__init__()
            self.attention, self.norm = nn.MultiheadAttention(8, 2), nn.LayerNorm(8)

        def forward(self, x):
            return self.norm(x + self.attention(x, x, x)[0])

    layer = Layer().eval()
    assert_converts(torch.jit.script(layer) if script else layer, (randn(3, 2, 8),))


def test_a_refusal_in_an_early_iteration_is_kept():
    body = """
        y, i = x.clone(), 0
        while i < 20:
            if i == 0:
                torch.exp(x, out=y)
            y, i = y + 1, i + 1
        return y
    """
    assert_refused(scripted(body), (randn(2),), "aten::exp")


@pytest.mark.filterwarnings("ignore:PyTorch will run")
def test_a_view_of_running_statistics_follows_them_across_segments():
    body = """
        mean, variance = x[0] * 2, x[1].abs()
        seen = mean.view(-1, 1)
        y = torch.linalg.pinv(x + seen).float()
        return torch.batch_norm(y, None, None, mean, variance, True, 0.5, 1e-5, False), seen + y
    """
    f, x = scripted(body), randn(3, 3)
    torch.testing.assert_close(strop.compile(f)(x), f(x), rtol=1e-3, atol=1e-3)
