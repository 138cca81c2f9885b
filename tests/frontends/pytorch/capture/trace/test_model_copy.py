"""Capturing a module touches nothing that another thread uses."""

import builtins
import copy
import logging
import random
import sys
import threading
import warnings

import pytest
import torch
import transformers
from torch import nn
from torch.testing import assert_close

import strop

X = torch.randn(3, 4)
_meanwhile = threading.local()


@torch.library.custom_op("standins::pause", mutates_args=())
def pause(x: torch.Tensor) -> torch.Tensor:
    return x.clone()


@pause.register_fake
def _(x):
    """Have another thread do its work in the middle of the trace."""
    if work := vars(_meanwhile).pop("work", None):
        with strop.guards.observer.unobserved():
            (thread := threading.Thread(target=work)).start()
            thread.join()
    return torch.empty_like(x)


class Model(nn.Linear):
    def __init__(self):
        super().__init__(4, 4)
        self.register_buffer("count", torch.zeros(()))
        self.scale, self.requests = 1.0, []

    def forward(self, x):
        self.count += 1
        return pause(super().forward(x) * self.scale)


@pytest.fixture
def meanwhile(own_registry):
    """Compile a model while another thread does some work, and return both results."""
    strop.converter("standins::pause")(lambda x: x)

    def run(model, work):
        results = []
        _meanwhile.work = lambda: results.append(work())
        with torch.no_grad():
            return strop.compile(model, (X,), fallback=False), *results

    return run


def test_another_thread_calls_and_changes_the_source(meanwhile):
    def work():
        model.requests.append("seen")
        model.scale = 2.0
        return model(X)

    fast, y = meanwhile(model := Model(), work)
    assert type(y) is torch.Tensor and (model.count, model.requests) == (1, ["seen"])
    assert_close(fast(X), y)


def test_another_thread_sees_the_process_as_it_was(meanwhile):
    def look():
        module, compiler = nn.Module, torch.compiler
        return (
            (sys.stderr, sys.gettrace(), builtins.max, module.__call__, module.__getattr__),
            (compiler.is_compiling(), compiler.is_exporting(), torch.backends.mkldnn.enabled),
            (logging.root.manager.disable, torch.fx._symbolic_trace._is_fx_tracing_flag),
            torch.fx.experimental.proxy_tensor.get_proxy_mode(),
            torch.utils._python_dispatch.is_in_torch_dispatch_mode(include_infra_modes=False),
            torch.utils._python_dispatch.is_in_any_mode_without_ignore_compile_internals(),
        )

    assert meanwhile(Model(), look)[1] == look()


def test_another_thread_keeps_its_warnings_and_its_random_numbers(meanwhile):
    def work():
        warnings.warn("from the other thread", stacklevel=1)
        return random.random(), torch.rand(3), torch.get_rng_state()

    with pytest.warns(UserWarning, match="other thread"):
        _, (_, _, state) = meanwhile(Model(), work)
    assert torch.get_rng_state().equal(state)


def test_another_thread_compiles_too(meanwhile):
    other = nn.Sequential(nn.Hardtanh(), nn.Softshrink())
    assert_close(meanwhile(Model(), lambda: strop.compile(other, fallback=False)(X))[1], other(X))


@torch.no_grad()
def test_compiling_segments_draws_nothing_and_changes_no_state():
    model = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(), nn.Tanh(), nn.Dropout(), nn.RReLU())
    before, state = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    version = model[0].running_mean._version
    fast = strop.compile(model, (X,), fallback=["aten::tanh", "aten::rrelu"])
    assert fast.report.segments == 2 and torch.get_rng_state().equal(state)
    assert_close(model.state_dict(), before)
    assert model[0].running_mean._version == version


@torch.no_grad()
def test_a_decoders_cache_is_updated_and_returned():
    config = transformers.GPT2Config(n_layer=1, n_head=2, n_embd=8, vocab_size=20)
    model = transformers.GPT2LMHeadModel(config).eval()
    fast, (ours, theirs) = (
        strop.compile(model, fallback=False),
        (transformers.DynamicCache() for _ in "ab"),
    )
    for ids in ([3, 1, 4], [1], [5], [9]):
        result = fast(torch.tensor([ids]), ours)
        assert_close(result.logits, model(torch.tensor([ids]), theirs).logits)
        assert result.past_key_values is ours
    assert_close(ours.layers[0].keys, theirs.layers[0].keys)


def test_an_argument_that_is_changed_and_given_twice_goes_to_pytorch():
    def function(first, second):
        first.append(first[0] + 1)
        return sum(second)

    fast, items = strop.compile(function), [torch.ones(())]
    assert fast(list(items), list(items)) == 1
    with pytest.warns(UserWarning, match="another way"):
        assert fast(items, items) == 3


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
@pytest.mark.parametrize("padded", [[[0, 0, 1], [0, 1, 1]], [[1, 0, 0], [0, 1, 1]]])
def test_an_encoder_pads_as_its_fast_path_does(padded):
    layer = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
    model = nn.TransformerEncoder(layer, 2, nn.LayerNorm(4)).eval()
    fast, x = strop.compile(model, fallback=False), torch.randn(2, 3, 4)
    mask = torch.tensor(padded, dtype=torch.bool)
    for is_followed in (True, False):
        with torch.set_grad_enabled(is_followed):
            assert_close(fast(x, None, mask), model(x, None, mask))
    assert not model.layers[-1]._forward_hooks
