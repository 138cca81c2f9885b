"""Take a module and its compiled twin through random histories. They must agree after each step.

usage: python -m fuzzing.histories [--count N] [--seed S] [--way WAY]...
"""

import argparse
import copy
import pickle
import warnings
from collections.abc import Callable
from typing import Any

import hypothesis
import torch
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)
from torch import nn
from torch.nn.utils import parametrize, prune
from torch.testing import assert_close

import strop

WAYS = ("module", "trainable", "child", "forward", "script", "backend")
_WIDTH = 9  # so that a matrix is packed, and a vector is small enough to be folded
_SEEDS = st.integers(0, 2**16)


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first, self.norm = nn.Linear(_WIDTH, _WIDTH), nn.BatchNorm1d(_WIDTH)
        self.bend: nn.Module = nn.LeakyReLU()
        self.last, self.temperature, self.is_residual = nn.Linear(_WIDTH, _WIDTH), 1.0, True
        self.register_buffer("shift", torch.zeros(_WIDTH))

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        hidden = self.bend(self.norm(self.first(x)))
        y = self.last(hidden) / self.temperature + self.shift
        return (y + x if self.is_residual else y), hidden


class Parent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.block, self.head = Block(), nn.Linear(_WIDTH, _WIDTH)

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        y, hidden = self.block(x)
        return self.head(y), hidden


class Halved(nn.Module):
    def forward(self, weight: torch.Tensor) -> torch.Tensor:
        return weight / 2


def _doubled(module: nn.Module, inputs: Any, y: torch.Tensor) -> torch.Tensor:
    return y * 2


def _shifted(module: nn.Module, inputs: Any) -> torch.Tensor:
    return inputs[0] + 1


def _reversed(module: nn.Module, given: Any, _: Any) -> Any:
    return tuple(x if x is None else -x for x in given)


def _through_numpy(x: torch.Tensor) -> None:
    x.detach().view(-1).view(torch.uint8).numpy()[: x.element_size()] = 0


def _in_inference_mode(x: torch.Tensor) -> None:
    with torch.inference_mode():
        x.data.view(-1)[-1] = 0.5


def _by_an_optimizer(x: torch.Tensor) -> None:
    parameter = nn.Parameter(x.data)
    parameter.grad = torch.ones_like(x)
    torch.optim.Adam([parameter], 0.1, fused=True).step()


def _moved_to_numpy(x: torch.Tensor) -> None:
    elements = x.detach().contiguous().view(torch.uint8).numpy().copy()
    x.data = torch.from_numpy(elements).view(x.dtype)


WRITES: dict[str, Callable[[Any], Any]] = {
    "in place": lambda x: x.mul_(0.5),
    "one element of data": lambda x: x.data.view(-1)[-2].add_(0.5),
    "foreach": lambda x: torch._foreach_add_([x.data], 0.125),
    "new data": lambda x: setattr(x, "data", x.data.flip(0)),
    "set_": lambda x: x.set_(x.detach() * 0.75),
    "shared memory": lambda x: x.share_memory_().data.view(-1)[1].add_(0.5),
    "numpy": _through_numpy,
    "inference mode": _in_inference_mode,
    "optimizer": _by_an_optimizer,
    "moved to numpy": _moved_to_numpy,
}
_HOOKS = {
    "register_forward_hook": _doubled,
    "register_forward_pre_hook": _shifted,
    "register_full_backward_hook": _reversed,
}
_CHILDREN: dict[str, tuple[str, Callable[[], nn.Module]]] = {
    "linear": ("last", lambda: nn.Linear(_WIDTH, _WIDTH)),
    "no bias": ("last", lambda: nn.Linear(_WIDTH, _WIDTH, bias=False)),
    "tanh": ("bend", nn.Tanh),
    "no norm": ("norm", nn.Identity),
}


class History(RuleBasedStateMachine):
    """Each step is taken on both, through the compiled model or through its source."""

    way = "module"

    @initialize(seed=_SEEDS, has_example=st.booleans())
    def start(self, seed: int, has_example: bool) -> None:
        torch.manual_seed(seed)
        self.eager: Any = (Parent if self.way == "child" else Block)().eval()
        self.rows, self.dtype = 4, torch.float32
        self.source: Any = copy.deepcopy(self.eager)
        examples = (torch.randn(self.rows, _WIDTH),) if has_example else None
        if self.way == "script":
            self.source = torch.jit.script(self.source)
        if self.way == "child":
            self.source.block, self.fast = strop.compile(self.source.block, examples), self.source
        elif self.way == "forward":
            self.source.forward = strop.compile(self.source.forward, examples)
            self.fast = self.source
        elif self.way == "backend":
            torch.compiler.reset()
            self.fast = torch.compile(self.source, backend="strop")
        else:
            self.fast = strop.compile(self.source, examples, trainable=self.way == "trainable")
        self._agree()

    def _both(self, change: Callable[[Any], Any], is_direct: bool = False) -> None:
        is_through_source = is_direct or self.way == "backend"
        for model in (self.eager, self.source if is_through_source else self.fast):
            torch.manual_seed(self.rows)
            change(model.block if self.way == "child" else model)
        self._agree()

    def _input(self) -> torch.Tensor:
        return torch.randn(self.rows, _WIDTH).to(self.dtype)

    def _assert_close(self, ours: Any, theirs: Any) -> None:
        assert_close(ours, theirs, rtol=2e-3, atol=2e-3)

    def _agree(self) -> None:
        x = self._input()
        with torch.no_grad():
            self._assert_close(self.fast(x), self.eager(x))
        state = (self.source if self.way == "backend" else self.fast).state_dict()
        self._assert_close(dict(state), dict(self.eager.state_dict()))

    def _is_python(self) -> bool:
        return self.way != "script"

    @rule(rows=st.integers(3, 7))
    def new_shape(self, rows: int) -> None:
        self.rows = rows
        self._agree()

    @rule(how=st.sampled_from(sorted(WRITES)), number=st.integers(0, 99), is_direct=st.booleans())
    def write(self, how: str, number: int, is_direct: bool) -> None:
        def change(model: nn.Module) -> None:
            named = sorted([*model.named_parameters(), *model.named_buffers()], key=lambda x: x[0])
            tensors = [x for name, x in named if x.is_floating_point() and "var" not in name]
            with torch.no_grad():
                WRITES[how](tensors[number % len(tensors)])

        self._both(change, is_direct)

    @rule(assign=st.booleans(), is_direct=st.booleans())
    def load_state_dict(self, assign: bool, is_direct: bool) -> None:
        def change(model: nn.Module) -> None:
            state = sorted(model.state_dict().items())
            new = {
                k: torch.rand_like(x) / 2 + 0.1 if x.is_floating_point() else x + 1
                for k, x in state
            }
            model.load_state_dict(new, assign=assign)
            for x in model.parameters():  # TorchScript forgets that they were
                x.requires_grad_()

        self._both(change, is_direct)

    @rule(is_training=st.booleans(), part=st.sampled_from(["", "norm"]), is_direct=st.booleans())
    def mode(self, is_training: bool, part: str, is_direct: bool) -> None:
        self._both(lambda m: (getattr(m, part) if part else m).train(is_training), is_direct)

    @rule(dtype=st.sampled_from([torch.float32, torch.float64]))
    def convert(self, dtype: torch.dtype) -> None:
        self.dtype = dtype
        for model in (self.eager, self.fast):
            model.to(dtype)
        self._agree()

    @rule(
        setting=st.sampled_from(
            [("temperature", 2.0), ("temperature", 1.0), ("is_residual", False)]
        ),
        is_direct=st.booleans(),
    )
    def attribute(self, setting: tuple[str, Any], is_direct: bool) -> None:
        self._both(lambda model: setattr(model, *setting), is_direct)

    @rule(is_frozen=st.booleans())
    def freeze(self, is_frozen: bool) -> None:
        self._both(lambda m: [x.requires_grad_(not is_frozen) for x in m.first.parameters()])

    @precondition(_is_python)
    @rule(how=st.sampled_from(sorted(_HOOKS)), part=st.sampled_from(["first", "bend"]))
    def hook(self, how: str, part: str) -> None:
        self._both(lambda model: getattr(getattr(model, part), how)(_HOOKS[how]))

    @precondition(_is_python)
    @rule()
    def unhook(self) -> None:
        def change(model: Any) -> None:
            for part in (model.first, model.bend):
                for hooks in (part._forward_hooks, part._forward_pre_hooks, part._backward_hooks):
                    hooks.clear()

        self._both(change)

    @rule(kind=st.sampled_from(sorted(_CHILDREN)), is_direct=st.booleans())
    def replace_child(self, kind: str, is_direct: bool) -> None:
        name, make = _CHILDREN[kind if self._is_python() else "linear"]

        def change(model: nn.Module) -> None:
            child = make().to(self.dtype)
            if isinstance(old := getattr(model, name), torch.jit.ScriptModule):  # it keeps its type
                new, child = dict(child.named_parameters()), copy.deepcopy(old)
                for key, parameter in new.items():
                    setattr(child, key, parameter)
            setattr(model, name, child)

        self._both(change, is_direct)

    @precondition(_is_python)
    @rule(is_pruned=st.booleans())
    def reparametrize(self, is_pruned: bool) -> None:
        def change(model: Any) -> None:
            if prune.is_pruned(model.last):
                prune.remove(model.last, "weight")
            elif parametrize.is_parametrized(model.last):
                model.last = nn.Linear(_WIDTH, _WIDTH, dtype=self.dtype)
            elif is_pruned:
                prune.random_unstructured(model.last, "weight", 0.5)
            else:
                parametrize.register_parametrization(model.last, "weight", Halved())

        self._both(change)

    @precondition(lambda self: self.way != "backend")
    @rule(is_pickled=st.booleans())
    def duplicate(self, is_pickled: bool) -> None:
        """The copy goes on, and what then happens to the original must not reach it."""
        if is_pickled and any(map(parametrize.is_parametrized, self.eager.modules())):
            return  # PyTorch refuses
        old = self.fast
        self.fast = pickle.loads(pickle.dumps(old)) if is_pickled else copy.deepcopy(old)
        self.source = self.fast if self.way in ("child", "forward") else self.fast._source
        for x in old.parameters():
            x.data.zero_()
        for x in self.fast.parameters():  # TorchScript's copies are no leaves
            if not x.is_leaf:
                x.detach_().requires_grad_()
        self._agree()

    @rule(wants_input=st.booleans(), steps=st.booleans())
    def backward(self, wants_input: bool, steps: bool) -> None:
        x, mix, found = self._input(), self._input(), []
        for model in (self.fast, self.eager):
            named = dict((self.source if model is self.fast else model).named_parameters())
            y, hidden = model(given := x.clone().requires_grad_(wants_input))
            inner = [hidden] * hidden.requires_grad
            sources = [*(p for _, p in sorted(named.items()) if p.requires_grad), *inner]
            gradients = torch.autograd.grad(
                (y * mix).sum(), [*sources, *[given] * wants_input], allow_unused=True
            )
            found.append((y, gradients))
            with torch.no_grad():  # both take the same step, as rounding would add up
                for parameter, gradient in zip(
                    sources[: len(sources) - len(inner)], found[0][1], strict=False
                ):
                    if steps and gradient is not None:
                        parameter -= 0.01 * gradient.clamp(-1, 1)
        self._assert_close(*found)
        self._agree()


def run(way: str, count: int, seed: int, steps: int = 8) -> None:
    machine = hypothesis.seed(seed)(type("History", (History,), {"way": way}))
    settings = hypothesis.settings(
        max_examples=count,
        stateful_step_count=steps,
        deadline=None,
        database=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    with warnings.catch_warnings(action="ignore"):
        run_state_machine_as_test(machine, settings=settings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=2000, help="histories, shared among the ways")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--way", action="append", choices=WAYS)
    options = parser.parse_args()
    for way in (ways := options.way or WAYS):
        run(way, count := -(-options.count // len(ways)), options.seed)
        print(f"{way}: {count} histories agree", flush=True)


if __name__ == "__main__":
    main()
