"""Every write to a weight shows in the next call, and costs no compiling."""

import threading

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn
from torch.testing import assert_close

import strop
from fuzzing.histories import WRITES
from strop.guards.writes import TensorWeight, WeightWatch
from strop.runtime.native.executable import Executable

X = torch.randn(3, 12)


def network():
    return nn.Sequential(nn.Linear(12, 12), nn.Tanh(), nn.Linear(12, 2)).eval()


def backend(model):
    torch.compiler.reset()
    return torch.compile(model, backend="strop")


FORMS = {
    "module": lambda model: strop.compile(model),
    "trace": lambda model: strop.compile(torch.jit.trace(model, X)),
    "program": lambda model: strop.compile(torch.export.export(model, (X,))),
    "split": lambda model: strop.compile(model, fallback=["aten::tanh"]),
    "backend": backend,
}


@torch.no_grad()
@pytest.mark.parametrize("form", FORMS)
def test_each_kind_of_write_to_large_and_small_weights(form):
    fast = FORMS[form](model := network())
    before = fast(X)
    for write in WRITES.values():
        for parameter in (model[0].weight, model[2].bias):
            write(parameter)
            assert_close(fast(X), model(X), rtol=0, atol=2e-6)
    assert not torch.allclose(fast(X), before)
    report = strop.dynamo.reports()[-1] if form == "backend" else fast.report
    assert report.compilations == report.segments


def test_a_model_that_was_made_under_inference_mode():
    with torch.inference_mode():
        model = network()
        fast = strop.compile(model, (X,))
        model[0].weight[5, 7] = 9
        assert_close(fast(X), model(X))


def watched(x):
    (watch := WeightWatch([weight := TensorWeight("x", x)])).refresh()
    return lambda: (watch.refresh(), weight.array)[1]


@pytest.mark.parametrize("owner", ["numpy", "torch"])
def test_a_view_that_numpy_had_before(owner):
    x = torch.zeros(99) if owner == "torch" else torch.from_numpy(np.zeros(99, np.float32))
    view, array = x.numpy(), watched(x)
    first = array()
    assert array() is first
    view[77] = 1
    assert array()[77] == 1 and first[77] == 0


def test_an_unchanged_tensor_is_not_copied_or_read_again():
    x = torch.ones(99)
    x.numpy()
    array, address = watched(x), x.const_data_ptr()
    first = array()
    (x @ x).item(), x.clone(), x.sum()
    assert array() is first and first.ctypes.data == address == x.const_data_ptr()


def test_one_watcher_does_not_hide_a_write_from_another():
    first, second = watched(x := torch.zeros(99)), watched(x)
    before = second()
    x.data[3] = 1
    assert first() is second() is not before


def test_a_mapped_checkpoint_is_moved_and_keeps_its_file(tmp_path):
    safetensors.torch.save_file({"x": torch.ones(99)}, path := tmp_path / "x.safetensors")
    x = safetensors.torch.load_file(path)["x"]
    array = watched(x)
    assert array().ctypes.data == x.const_data_ptr() and torch._C._is_cow_tensor(x)
    x.data[3] = 5
    assert array()[3] == 5 and safetensors.torch.load_file(path)["x"][3] == 1


@torch.no_grad()
def test_only_the_changed_weight_is_packed_again(monkeypatch):
    model = nn.Sequential(*[nn.Linear(12, 12) for _ in range(4)])
    fast, run_through, launched = strop.compile(model, (X,)), Executable.run_through, []

    def counting(executable, around, *rest):
        def noted(number, launch):
            around(number, lambda: (launched.append(number), launch()))

        run_through(executable, noted, *rest)

    monkeypatch.setattr(Executable, "run_through", counting)
    model[2].weight.mul_(2)
    assert_close(fast(X), model(X))
    assert len(launched) == 1


@torch.no_grad()
def test_a_square_weight_that_is_transposed_in_place():
    fast = strop.compile(model := network(), (X,))
    for _ in range(2):
        model[0].weight.data = model[0].weight.data.T
        assert_close(fast(X), model(X))
    assert fast.report.compilations == 1


@torch.no_grad()
@pytest.mark.parametrize("form", [lambda model: model, torch.jit.script])
def test_a_buffer_that_decides_a_shape(form):
    class Cut(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("length", torch.tensor(2))

        def forward(self, x):
            return x[:, : int(self.length.item())] * 2

    fast = strop.compile(model := form(Cut()), (X,), fallback=False)
    model.length.data.fill_(5)
    assert_close(fast(X), model(X))


def test_a_tensor_that_a_trace_has_closed_over():
    small, large = torch.ones(12), torch.ones(12, 12)
    fast = strop.compile(traced := torch.jit.trace(lambda x: x @ large + small, X), (X,))
    small[1], large[2, 3] = 4, 5
    assert_close(fast(X), traced(X))


@torch.no_grad()
def test_composed_models_and_saved_files_follow_the_source(tmp_path):
    fast = strop.compile(model := network(), (X,))
    whole, gradient = strop.compose(lambda x: fast(x) + 1, (X,)), strop.vjp(fast)
    gradient(X, ones := torch.ones(3, 2))
    for change in (lambda: model[0].weight.mul_(2), lambda: model.insert(1, nn.ELU())):
        change()
        fast.save(tmp_path / "model.strop")
        assert_close(torch.tensor(strop.load(tmp_path / "model.strop")(X)), model(X))
        assert_close(torch.tensor(whole(X)), model(X) + 1)
        assert_close(gradient(X, ones), torch.autograd.functional.vjp(model, X, ones)[1])


def test_weights_that_are_loaded_while_other_threads_call():
    model, stop = nn.Linear(300, 300), threading.Event()
    fast = strop.compile(model, (x := torch.randn(1, 300),))

    @torch.no_grad()
    def serve():
        while not stop.is_set():
            fast(x)

    (thread := threading.Thread(target=serve)).start()
    try:
        for _ in range(20):
            model.load_state_dict(nn.Linear(300, 300).state_dict())
            assert_close(fast(x), model(x))
    finally:
        stop.set()
        thread.join()
