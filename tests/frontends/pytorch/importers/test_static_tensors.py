"""An operator that a trace has met before gives what PyTorch's own modes would."""

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.nn import functional
from torch.testing import assert_close

import strop
from strop.frontends.pytorch.importers import fx_tracer
from strop.frontends.pytorch.importers.static_tensors import Metadata

FUNCTIONS = {
    "layer": lambda x: functional.layer_norm(functional.linear(x, x), [4]).relu(),
    "view or copy": lambda x: (x.reshape(-1), x.T.reshape(-1), x.contiguous(), x.T.contiguous()),
    "same tensor": lambda x: (x.to(x.dtype), x.type_as(x), x.type_as(x + 1), x.type_as(x.long())),
    "offsets": lambda x: (x[1].view(2, 2), x[2].view(2, 2), x[:2].clone()[1].view(2, 2)),
    "kinds of numbers": lambda x: [x.bool() + n for n in (True, 1, 1.0)],
    "keywords": lambda x: (torch.ones(2, dtype=torch.int8), torch.ones(2), x.sum(0, dtype=int)),
    "lists": lambda x: (torch.cat([x, x]), torch.cat([x, x, x]), x.split(2)),
    "in place": lambda x: (y := x[:2] + 1, y.sum(0), y.t_(), y.sum(0), y.add_(1)),
    "signs": lambda x: (z := x.cfloat(), z.T, z.conj().T, z.conj().imag.T),
    "constants": lambda x: x[: int(torch.tensor(1) + 1)],
    "data": lambda x: (x.nonzero().T, x[x > 0]),
    "gradients": lambda x: [(y * 2).requires_grad for y in (x, (x + 1).requires_grad_())],
}


def described(function):
    """Return what each node is, and the first one that has its storage."""
    mode = FakeTensorMode(shape_env=ShapeEnv())
    x = mode.from_tensor(torch.ones(4, 4), static_shapes=True)
    graph = fx_tracer.FxTracer(mode).record(lambda x: (function(x), function(x)), x).graph
    numbers, storages = {node: n for n, node in enumerate(graph.nodes)}, {}

    def of(node):
        given = torch.fx.map_arg((node.args, node.kwargs), numbers.get)
        if not isinstance(y := node.meta.get("val"), torch.Tensor):
            return node.target, given
        first = storages.setdefault(y.untyped_storage(), numbers[node])
        return node.target, given, str(y), y.stride(), Metadata.of(y), y.is_conj(), first

    return [str(of(node)) for node in graph.nodes]


@pytest.mark.parametrize("grad_mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_graph_is_that_of_pytorchs_modes(name, grad_mode, monkeypatch):
    with grad_mode():
        graph = described(FUNCTIONS[name])
        monkeypatch.setattr(fx_tracer, "call_key", lambda *_: None)
        assert graph == described(FUNCTIONS[name])


def test_more_layers_ask_pytorch_nothing_more(monkeypatch):
    asked, proxy_call = [], fx_tracer.proxies.proxy_call

    def counting(mode, operator, *rest):
        asked.append(str(operator))
        return proxy_call(mode, operator, *rest)

    monkeypatch.setattr(fx_tracer.proxies, "proxy_call", counting)
    model = torch.nn.Sequential(*(torch.nn.Linear(4, 4) for _ in range(5))).requires_grad_(False)
    assert_close(strop.compile(model)(x := torch.randn(2, 4)), model(x))
    assert asked == ["aten.linear.default"]


def test_a_size_that_is_known_of_one_tensor_is_not_taken_for_another():
    def function(a, b):
        assert len(a.nonzero()) == 2
        return a.argwhere(), torch.ones(b.argwhere().shape)

    given = torch.tensor([1, 0, 1]), torch.tensor([1, 1, 1])
    assert_close(strop.compile(function, fallback=False)(*given), function(*given))


def test_a_fixed_view_of_a_tensor_with_free_sizes():
    def function(x):
        return x[0] * 2, x[-1] * 2

    fast = strop.compile(function, dynamic={"x": {0: "rows"}}, fallback=False)
    assert_close(fast(x := torch.randn(3, 4)), function(x))
