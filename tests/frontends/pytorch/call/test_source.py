import copy
from typing import NamedTuple

import pytest
import torch
from torch import nn, ones, randn

import strop
from strop.testing import assert_converts
from tests.converters.aten.checks import (
    scripted,
)


class Pair(NamedTuple):
    total: torch.Tensor
    rows: int


def network():
    layers = (
        nn.Conv2d(2, 3, 3),
        nn.BatchNorm2d(3),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Dropout(),
        nn.Linear(12, 4),
        nn.LayerNorm(4),
    )
    return nn.Sequential(*layers).eval()


@pytest.mark.parametrize("saved", [False, True], ids=["live", "saved"])
@pytest.mark.parametrize("frozen", [False, True], ids=["plain", "frozen"])
@pytest.mark.parametrize("script", [False, True], ids=["traced", "scripted"])
def test_forms_of_a_module(script, frozen, saved, tmp_path):
    module, x = network(), randn(2, 2, 6, 6)
    source = torch.jit.script(module) if script else torch.jit.trace(module, x)
    source = torch.jit.freeze(source) if frozen else source
    if saved:
        source.save(tmp_path / "model.pt")
        source = tmp_path / "model.pt"
    model = assert_converts(source, (x,), dynamic=[{0: "batch"}])
    torch.testing.assert_close(model(x[:1]), module(x[:1]))


def test_a_copy_is_a_snapshot():
    layer, x = nn.Linear(3, 2), randn(4, 3)
    expected, model = layer(x).detach(), strop.compile(torch.jit.script(copy.deepcopy(layer)))
    nn.init.zeros_(layer.weight)
    torch.testing.assert_close(model(x), expected)


def test_outputs_share_no_memory_with_inputs_or_weights():
    weight, x = randn(3), randn(3)
    model = assert_converts(lambda x: (x, x.view(1, 3), weight.view(3)), (x,))
    before = x.clone()
    for output in model(x):
        output.zero_()
    torch.testing.assert_close((x, model(x)[2]), (before, weight))


def test_nested_keyword_and_plain_arguments():
    def f(
        xs: list[torch.Tensor],
        named: dict[str, tuple[torch.Tensor, int]],
        mask: torch.Tensor | None = None,
        scale: float = 2.0,
        mode: str = "sum",
    ):
        y, n = named["y"]
        total = (xs[0] + xs[1] if mode == "sum" else xs[0]) * scale + y * n
        return total if mask is None else total * mask

    arguments = [randn(3), randn(3)], {"y": (randn(3), 2)}
    model = assert_converts(torch.jit.script(f), arguments)
    for keywords in ({"scale": 3}, {"mask": randn(3)}, {"mode": "first"}, {}):
        torch.testing.assert_close(model(*arguments, **keywords), f(*arguments, **keywords))
    assert model.report.compilations == 4


def test_structured_results():
    def f(x):
        return {"pair": Pair(x.sum(), len(x))}, [x, -x], None, "text"

    x = randn(3)
    named, listed, *rest = strop.compile(torch.jit.script(f), (x,), dynamic=[{0: "n"}])(x)
    torch.testing.assert_close((named["pair"].total, listed), (x.sum(), [x, -x]))
    assert (named["pair"].rows, rest) == (3, [None, "text"])


def test_a_traced_dict():
    assert list(assert_converts(lambda x: {"b": x + 1, "a": -x}, (randn(2),))(randn(2))) == [
        "b",
        "a",
    ]


def test_strided_inputs():
    assert_converts(lambda x, y: x + y, (randn(4, 6).t()[::2], randn(1).expand(4)))


@pytest.mark.parametrize(
    "arguments",
    [
        (),
        (ones(1), 1, 2),
        (1.0, 1),
        (ones(1), 1.5),
        (ones(1).numpy(), 1),
        (ones(1, device="meta"), 1),
    ],
)
def test_wrong_calls(arguments):
    with pytest.raises(strop.InputError):
        strop.compile(scripted("x * n", "x, n: int"))(*arguments)


def test_a_sparse_input_is_left_to_pytorch():
    f, x = scripted("x.to_dense() * 2"), ones(2).to_sparse()
    with pytest.raises(strop.UnsupportedError, match=r"cannot take the input 'x'|to_dense"):
        strop.compile(f, fallback=False)(x)
    with pytest.warns(UserWarning):
        torch.testing.assert_close(strop.compile(f)(x), f(x))


def test_numbers_that_change_do_not_keep_compiling():
    f = scripted("x[:n] * scale + n / 2", "x, n: int, scale: float")
    model, x = strop.compile(f, fallback=False), randn(9)
    for n in (3, 4, 8, 1, 5):
        torch.testing.assert_close(model(x, n, n / 7), f(x, n, n / 7))
    assert model.report.compilations <= 3


def test_variants_share_their_packed_weights():
    model = strop.compile(torch.jit.script(nn.Linear(64, 64).eval()))
    held = []
    for rows in (2, 3):
        model(randn(rows, 64))
        held.append(max(model._latest()[-1].executable._constants, key=len))
    assert model.report.compilations == 2
    assert held[0] is held[1]


def test_a_file_that_is_no_model(tmp_path):
    (tmp_path / "model.pt").write_bytes(b"not a model")
    with pytest.raises(strop.ModelError):
        strop.compile(tmp_path / "model.pt")
