"""The limit on a model's variants."""

import numpy as np
import pytest
import torch

import strop
from strop.support import limits
from tests.onnx_models import parse, randn


@pytest.fixture(autouse=True)
def low_limit(monkeypatch):
    monkeypatch.setattr(limits, "VARIANTS", 3)


@pytest.mark.parametrize(
    ("model", "inputs", "cause"),
    [
        (
            lambda: strop.compose(lambda x, scale: x * scale),
            lambda n: (np.ones(n + 1, np.float32), n / 2),
            "the value or structure of 'scale'$",
        ),
        (
            lambda: strop.compose(lambda x: -x),
            lambda n: (np.ones([1] * n, np.float32),),
            "the type or rank of 'x'$",
        ),
        (
            lambda: strop.compose(lambda x: x * next(n for n in range(9) if x.shape[0] <= n)),
            lambda n: (np.ones(n + 2, np.float32),),
            "a size of 'x' that it must know$",
        ),
        (
            lambda: strop.compile(
                parse("(float[2,2,2,2] x, int64[1] axes) => (y) { y = ReduceSum(x, axes) }")
            ),
            lambda n: (np.ones([2] * 4, np.float32), np.array([-1 - n])),
            "the value of 'axes', which decides",
        ),
        (
            lambda: strop.compile(
                parse(
                    "(float[2] x, seq(float[2]) xs) => (y) { y = ConcatFromSequence<axis=0>(xs) }"
                )
            ),
            lambda n: (np.ones(2, np.float32), [np.ones(2, np.float32)] * (n + 1)),
            "the value or structure of 'xs'$",
        ),
    ],
)
def test_the_refusal_says_what_keeps_changing(model, inputs, cause):
    fast = model()
    results = [fast(*inputs(n)) for n in range(3)]
    with pytest.raises(strop.UnsupportedError, match=f"limit of 3 .* changing is {cause}"):
        fast(*inputs(3))
    for n, result in enumerate(results):
        np.testing.assert_array_equal(fast(*inputs(n)), result)
    assert fast.report.compilations == 3


def test_a_wrong_guess_is_still_replaced(monkeypatch):
    monkeypatch.setattr(limits, "VARIANTS", 1)
    model = parse("(float[2] a, float[2] b) => (y) { i = NonZero(a) j = NonZero(b) y = Add(i, j) }")
    assert strop.compile(model)(np.float32([1, 1]), np.float32([0, 1])).tolist() == [[1, 2]]


def test_fed_initializers_count_too(monkeypatch):
    monkeypatch.setattr(limits, "VARIANTS", 1)
    x, text = randn(2), "(float[2] x, float[2] a, float[2] b) => (y) { y = Sum(x, a, b) }"
    fast = strop.compile(parse(text, a=x, b=x))
    np.testing.assert_allclose(fast(x, a=-x), x)
    with pytest.raises(strop.UnsupportedError, match="which initializers"):
        fast(x, b=x)


def repeated(x: torch.Tensor, word: str) -> torch.Tensor:
    return x * len(word)


@pytest.mark.parametrize("trainable", [False, True])
def test_pytorch_runs_the_other_calls_with_one_warning(trainable):
    fast = strop.compile(torch.jit.script(repeated), trainable=trainable)
    x = torch.ones(2, requires_grad=trainable)
    with pytest.warns(UserWarning, match="PyTorch runs this call.*'word'") as warned:
        results = [fast(x, "a" * n) for n in (1, 2, 3, 4, 5, 1)]
    assert [y[0].item() for y in results] == [1, 2, 3, 4, 5, 1]
    assert all(y.requires_grad == trainable for y in results)
    assert (len(warned), fast.report.compilations, fast.report.fallbacks) == (1, 3, [])


def test_without_fallback_it_raises():
    fast, x = strop.compile(torch.jit.script(repeated), fallback=False), torch.ones(2)
    for n in range(3):
        fast(x, "a" * n)
    with pytest.raises(strop.UnsupportedError, match="'word'"):
        fast(x, "long")
