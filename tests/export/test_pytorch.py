import copy
import pickle
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import Tensor, nn
from torch.export import Dim

import strop
from tests.export.reloading import reloaded

X = torch.arange(12.0).reshape(3, 4)


class Options(nn.Module):
    def forward(
        self, x: Tensor, more: dict[str, Tensor], mask: Tensor | None = None, scale: float = 2.0
    ):
        y = (x + more["a"] - more["b"]) * scale
        return y if mask is None else y * mask, [x.sum(0)], x.size(0), "text"


@pytest.mark.parametrize("capture", [lambda module: module, torch.jit.script])
def test_keywords_defaults_and_nesting(capture):
    more = {"a": X[0], "b": X[1]}
    fast = strop.compile(capture(Options()), (X, more), dynamic={"x": {0: "batch"}})
    fast(X, more, mask=X[0])
    loaded, x = reloaded(fast), X[:2].numpy()
    for keywords in ({}, {"mask": None, "scale": 2.0}, {"mask": X[1]}):
        y, (total,), size, text = loaded(more=more, x=x, **keywords)
        assert_array_equal(y, Options()(X[:2], more, **keywords)[0].numpy(), strict=True)
        assert (total.tolist(), size, text) == (x.sum(0).tolist(), 2, "text")
    for call in ((x[0], more), (x, {"a": X[0]}), (x, more, None, "2")):
        with pytest.raises(strop.InputError, match="does not compile"):
            loaded(*call)


def test_a_modules_constants_and_guards():
    def function(x, times, shift=0.5):
        return x * times + shift if x.size(0) > 2 else -x

    loaded = reloaded(strop.compile(function, (X, 3), dynamic=[{0: "batch"}]))
    assert_array_equal(loaded(X.repeat(2, 1), 3), X.repeat(2, 1) * 3 + 0.5)
    for call in ((X[:2], 3), (X, 4), (X, 3.0), (X, 3, 0.25)):
        with pytest.raises(strop.InputError):
            loaded(*call)


class Folded(nn.Module):
    def forward(self, x, more, *, scale):
        return {"y": (x if x.size(0) % 2 == 0 else -x) * scale + more["a"] - more["b"]}


@pytest.mark.parametrize("from_file", [False, True])
def test_an_exported_programs_constants_and_guards(from_file, tmp_path):
    x, more = torch.ones(4, 4), {"a": X[0].clone(), "b": X[1].clone()}
    shapes = {"x": {0: Dim.AUTO}, "more": {"a": None, "b": None}, "scale": None}
    program = torch.export.export(Folded(), (x, more), {"scale": 1.5}, dynamic_shapes=shapes)
    if from_file:
        torch.export.save(program, program := tmp_path / "model.pt2")
    loaded = reloaded(strop.compile(program))
    reordered = dict(reversed(more.items()))
    assert_array_equal(loaded(x.repeat(2, 1), reordered, scale=1.5)["y"], np.full((8, 4), -2.5))
    for given, scale in ((x, 2.5), (x[:3], 1.5)):
        with pytest.raises(strop.InputError):
            loaded(given, more, scale=scale)


@dataclass
class Pair:
    first: Tensor
    second: Tensor


def test_objects_and_named_tuples():
    def function(pair):
        return Pair(pair.second, pair.first + 1), pair.first.max(1)

    loaded = reloaded(strop.compile(function, (Pair(X, X[0]),)))
    pair, largest = pickle.loads(pickle.dumps(loaded({"second": X[0], "first": X})))
    assert_array_equal([pair.second, pair["second"], pair[1]], [X + 1] * 3)
    assert largest.indices.tolist() == [3, 3, 3]


def test_element_types_go_by_name():
    loaded = reloaded(strop.compile(lambda x, kind: (x.to(kind), x.dtype), (X, torch.int32)))
    for kind in (torch.int32, "torch.int32"):
        y, name = loaded(X, kind)
        assert (y.dtype, name) == (np.int32, "torch.float32")
    with pytest.raises(strop.InputError, match="'kind' must be"):
        loaded(X, torch.int64)


def test_changed_inputs_are_written_back():
    def function(cache: Tensor, at: Tensor, row: Tensor):
        return cache.index_copy_(0, at, row).sum(0)

    at, row = np.int64([1]), np.ones((1, 4), np.float32)
    fast = strop.compile(torch.jit.script(function), (X.clone(), torch.tensor([0]), X[:1]))
    loaded = reloaded(fast)
    for cache in (np.zeros((3, 4), np.float32), np.zeros((4, 3), np.float32).T, torch.zeros(3, 4)):
        assert loaded(cache, at, row).tolist() == [1] * 4 and cache[:, 0].tolist() == [0, 1, 0]
    cache = np.zeros((3, 4), np.float32)
    with pytest.raises(strop.InputError, match="share memory"):
        loaded(cache, at, cache[:1])
    cache.flags.writeable = False
    with pytest.raises(strop.InputError, match="writable"):
        loaded(cache, at, row)


@pytest.mark.parametrize("is_checked_late", [False, True])
def test_a_call_that_fails_changes_no_input(is_checked_late):
    def early(cache: Tensor, at: Tensor, row: Tensor):
        return cache.index_copy_(0, at, row).sum()

    def late(cache: Tensor, at: Tensor, row: Tensor):
        return row[cache.index_copy_(0, at, row).sum().long().view(1)]

    function = torch.jit.script(late if is_checked_late else early)
    cache, row = torch.zeros(3, 4), torch.ones(1, 4)
    loaded = reloaded(strop.compile(function, (cache.clone(), torch.tensor([0]), 0 * row)))
    assert bool(loaded._variants[0].runner.updates) != is_checked_late
    with pytest.raises(strop.InputError, match="out of range"):
        loaded(cache.numpy(), np.int64([1 if is_checked_late else 3]), row)
    assert not cache.any()


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(4))
        self.last, self.calls = torch.ones(4), 0

    def forward(self, x):
        self.total += x
        y, self.last = self.total * self.last + self.calls, x + 1
        self.calls += 1
        return y


@pytest.mark.parametrize("capture", [lambda module: module, torch.jit.script])
def test_state_is_carried(capture):
    fast, reference = strop.compile(capture(Counter())), Counter()
    for x in X:
        fast(x), reference(x)
    first = reloaded(fast)
    assert_array_equal(first(X[0]), reference(X[0]))
    models = [first, reloaded(first), copy.deepcopy(first), pickle.loads(pickle.dumps(first))]
    for x in X:
        assert_array_equal([model(x) for model in models], [reference(x)] * 4)
    twin = copy.deepcopy(fast)
    assert_array_equal([twin(x) for x in X], [fast(x) for x in X])


def test_state_that_was_exported_as_a_constant():
    loaded = reloaded(strop.compile(Counter(), (X[0],)))
    assert_array_equal(loaded(X[1]), X[1])
    with pytest.raises(strop.InputError, match=r"self\.calls"):
        loaded(X[1])


def test_fallbacks_are_refused(tmp_path):
    fast = strop.compile(torch.jit.script(nn.ReLU()), (X,), fallback=["aten::relu"])
    with pytest.raises(strop.UnsupportedError, match=r"to_torchscript.*aten::relu"):
        fast.save(tmp_path / "model.strop")


def test_a_pickle_takes_and_gives_tensors():
    model = nn.Sequential(nn.Linear(4, 2), nn.Dropout()).bfloat16()
    fast = strop.compile(model, (x := X.bfloat16(),))
    again = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(fast))))
    assert isinstance(again, nn.Module) and again.report.kernels
    results = [(torch.manual_seed(1), each(x))[1] for each in (fast, again)]
    torch.testing.assert_close(*results, rtol=0, atol=0)


def test_a_deep_copy_still_compiles():
    model = torch.jit.script(nn.Linear(4, 2))
    twin = copy.deepcopy(nn.Sequential(strop.compile(model, (X,))))
    assert_allclose(twin(X[0]).detach(), model(X[0]).detach(), rtol=1e-5)


class Growing(nn.Module):
    def __init__(self):
        super().__init__()
        self.seen = None

    def forward(self, x):
        self.seen = x if self.seen is None else torch.cat([self.seen, x])
        return self.seen.sum(0) if self.seen.size(0) < 16 else -x[0]


def test_state_that_grows_past_a_guard():
    fast = strop.compile(source := Growing())
    for _ in range(4):
        fast(X)
    source.seen = None
    loaded, x = reloaded(fast), X.numpy().copy()
    for times in range(1, 6):
        assert_array_equal(loaded(x), X.sum(0) * times)
    with pytest.raises(strop.InputError, match="seen has changed"):
        loaded(x)
