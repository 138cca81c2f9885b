"""One of Dynamo's graphs as a model to compile."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from operator import is_
from typing import Any, cast

import torch
from torch._guards import TracingContext, detect_fake_mode
from torch.utils.weak import WeakIdKeyDictionary

from strop.errors import UnsupportedError
from strop.frontends.refusals import first_line
from strop.guards.writes import TensorWeight, is_ordinary
from strop.support.locks import cached_property, new_lock

from ..call import inputs
from ..importers import fx
from ..importers.fx_tracer import FxTracer
from ..importers.static_tensors import Metadata, like_weight
from ..ir import modes
from ..ir.aliases import Aliases
from ..ir.graph import Graph
from ..ir.state import Constants
from . import result_views
from .base import Capture

_OF_A_MODULE = re.compile(r"\._(parameters|buffers)\[")


class DynamoCapture(Capture):
    """Its weights follow the module's tensors. If it serves several modules, they are inputs."""

    def __init__(
        self, module: torch.fx.GraphModule, examples: Sequence[Any], trainable: bool
    ) -> None:
        self.original = module
        traced, self.grad_mode = _traced(module, examples)
        self.has_own_backward = any(node.meta.get("is_custom") for node in traced.graph.nodes)
        self._view = result_views.split_off(traced.graph)
        placeholders = traced.graph.find_nodes(op="placeholder")
        _measure_sizes(traced.graph)
        sources = [_source(node) for node in module.graph.find_nodes(op="placeholder")]
        self.parameters = [
            inputs.parameter(_short(source), node.meta.get("val"))
            for source, node in zip(sources, placeholders, strict=True)
        ]
        self._body, self._known = fx.read(traced, Constants())
        self._used = [n for n, node in enumerate(placeholders) if node.users]
        aliases = Aliases(self._body, self._known)
        self._weights = {
            n: TensorWeight(self.parameters[n].name, x)
            for n in self._used
            if not trainable
            and isinstance(x := examples[n], torch.Tensor)
            and (isinstance(x, torch.nn.Parameter) or _OF_A_MODULE.search(sources[n]))
            and not aliases.is_changed(self._body.inputs[n])
            and None not in (self.parameters[n].shape or ())
            and is_ordinary(x)
        }
        self._others = [n for n in self._used if n not in self._weights]
        self._with_constants = self._graph(self._others)
        self._former, self._is_shared, self._lock = WeakIdKeyDictionary(), False, new_lock()
        self._calls: list[None] = []
        self._tensors: list[Any] = [weight.tensor for weight in self._weights.values()]

    def select(
        self, arguments: Sequence[Any], keywords: Mapping[str, Any], refuted: Collection[Graph] = ()
    ) -> tuple[Graph, Sequence[Any]]:
        """Dynamo's guards have compared the tensors' shapes, strides and types."""
        tensors = [arguments[n] for n in self._weights]
        if all(map(is_, tensors, self._tensors)) or self._follow(tensors):
            return self._with_constants, [arguments[n] for n in self._others]
        return self._without_constants, [arguments[n] for n in self._used]

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Keep the weights from following another module while the block runs a call."""
        self._calls.append(None)
        try:
            yield
        finally:
            self._calls.pop()

    def _follow(self, tensors: list[Any]) -> bool:
        """Take others for the weights, unless they are those of another module that is in use."""
        with self._lock:
            pairs = [
                pair
                for pair in zip(self._weights.values(), tensors, strict=True)
                if pair[0].tensor is not pair[1]
            ]
            before, self._tensors = self._tensors, [None] * len(tensors)  # later calls wait here
            self._is_shared |= bool(pairs) and (
                len(self._calls) > 1 or any(x in self._former for _, x in pairs)
            )
            if self._is_shared and pairs:
                self._tensors = before
                return False
            for weight, x in pairs:
                self._former[weight.tensor] = None
                weight.follow(x)
            self._tensors = tensors
            return True

    def guard(self) -> Callable[[], bool]:
        return lambda: not self._weights

    def present(self) -> list[Graph]:
        return [self._with_constants, self._without_constants]

    def finish(self, arguments: Sequence[Any], results: Any) -> Sequence[Any]:
        """Return what Dynamo's graph would, given what ours or the original has returned."""
        return self._view(arguments, results) if isinstance(results, _Bases) else results

    @cached_property
    def _without_constants(self) -> Graph:
        return self._graph(self._used)

    def _graph(self, given: Sequence[int]) -> Graph:
        numbers = self._body.inputs
        constants = {numbers[n]: x for n, x in self._weights.items() if n not in given}
        return Graph(
            replace(self._body, inputs=tuple(numbers[n] for n in given)),
            {**self._known, **constants},
            [self.parameters[n] for n in given],
            pack=lambda outputs: _Bases(outputs[0]),
            is_whole_model=True,
        )


class _Bases(list[Any]):
    """The tensors that the results are views of, and the numbers that describe those."""


class _Interpreter(torch.fx.Interpreter):
    """Runs Dynamo's graph under a trace, and says where each of the new nodes came from."""

    place: Mapping[str, Any] = {}

    def describe(self) -> Mapping[str, Any]:
        """An autograd function runs its `forward` with forward-mode gradients off."""
        is_custom = not (torch._C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled())
        return {**self.place, "is_custom": is_custom}

    def run_node(self, node: torch.fx.Node) -> Any:
        self.place = {
            key: node.meta[key] for key in ("nn_module_stack", "stack_trace") if key in node.meta
        }
        return super().run_node(node)

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        """A trace would take `x.data` for a constant."""
        is_data = target is torch._C._autograd._get_data_attr  # type: ignore[attr-defined]
        return args[0].detach() if is_data else super().call_function(target, args, kwargs)


def _traced(module: torch.fx.GraphModule, examples: Sequence[Any]) -> tuple[Any, bool]:
    """Return the graph in aten's operators, and whether it leaves gradients enabled.

    The sizes are Dynamo's own symbols, so that it guards whatever this assumes of them.
    """
    mode: Any = detect_fake_mode(examples) or torch._subclasses.FakeTensorMode()
    interpreter, grad_modes = _Interpreter(module), []

    def run(*values: Any) -> Any:
        results = interpreter.run(*values)
        grad_modes.append(torch.is_grad_enabled())
        return results

    try:
        given = _fakes(module, examples, mode)
        with modes.quiet():
            return FxTracer(mode, interpreter.describe).record(run, *given), grad_modes[0]
    except Exception as error:  # of any kind: it is PyTorch's code, or a user's
        reason = f"it cannot be traced to aten's operators: {first_line(error)}"
        raise UnsupportedError(reason) from error


def _fakes(module: torch.fx.GraphModule, examples: Sequence[Any], mode: Any) -> list[Any]:
    """Return fake inputs. Most are parameters with fixed sizes and memory of their own."""
    context = TracingContext.try_get()
    dense = (x for x in examples if isinstance(x, torch.Tensor) and is_ordinary(x))
    sharers = Counter(x.untyped_storage() for x in dense)

    def fake(x: torch.Tensor, node: torch.fx.Node) -> torch.Tensor:
        is_fixed = type(x) is torch.nn.Parameter and Metadata.of(node.meta.get("example_value"))
        if is_fixed and (metadata := Metadata.of(x)) and sharers[x.untyped_storage()] == 1:
            return like_weight(metadata.fake(mode, metadata.new_storage()), x)
        symbols = context.tensor_to_context.get(x) if context else None
        source = getattr(symbols, "tensor_source", None)
        return mode.from_tensor(x, symbolic_context=symbols, source=source)

    pairs = zip(examples, module.graph.find_nodes(op="placeholder"), strict=True)
    return [fake(x, node) if isinstance(x, torch.Tensor) else x for x, node in pairs]


def _measure_sizes(graph: torch.fx.Graph) -> None:
    """Dynamo passes each free size as an integer too. Take it from its tensor, as a size."""
    placeholders = graph.find_nodes(op="placeholder")
    axes = {
        cast(Any, size).node.expr: (node, axis)
        for node in reversed(placeholders)
        if isinstance(x := node.meta.get("val"), torch.Tensor)
        for axis, size in enumerate(x.shape)
        if isinstance(size, torch.SymInt)
    }
    start = next(node for node in graph.nodes if node.op != "placeholder")
    for node in placeholders:
        if isinstance(size := node.meta.get("val"), torch.SymInt) and size.node.expr in axes:
            with graph.inserting_before(start):
                measured = graph.call_function(torch.ops.aten.sym_size.int, axes[size.node.expr])
            node.replace_all_uses_with(measured, propagate_meta=True)


def _source(placeholder: torch.fx.Node) -> str:
    """Return the Python expression that Dynamo gets an input by."""
    return getattr(getattr(placeholder, "_dynamo_source", None), "name", placeholder.name)


def _short(source: str) -> str:
    name = re.sub(r"(?:^[LG]|\._(?:modules|parameters|buffers))\['(.+?)'\]", r".\1", source)
    return name.removeprefix(".").removeprefix("self.")
