"""One of Dynamo's graphs as a model to compile."""

import re
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._guards import TracingContext, detect_fake_mode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.traceback import preserve_node_meta

from strop.errors import Refusal, UnsupportedError
from strop.locks import cached_property

from ..refusals import first_line
from ..source import Parameter
from . import fakes, fx, inputs, tracing, views
from .aliases import Aliases
from .interpreter import census
from .ir import Graph
from .live import LiveWeight, can_be_live
from .state import Snapshots

_OF_A_MODULE = re.compile(r"\._(parameters|buffers)\[")


class DynamoCapture:
    """Its weights are constants, until a call brings others. For such calls they are inputs."""

    framework = "torch"
    parameters: Sequence[Parameter]

    def __init__(
        self, module: torch.fx.GraphModule, examples: Sequence[Any], is_live: bool
    ) -> None:
        self.original: Any = module
        traced, self.grad_mode = _traced(module, examples)
        self._view = views.split_off(traced.graph)
        placeholders = traced.graph.find_nodes(op="placeholder")
        _measure_sizes(traced.graph)
        sources = [_source(node) for node in module.graph.find_nodes(op="placeholder")]
        self.parameters = [
            inputs.parameter(_short(source), node.meta.get("val"))
            for source, node in zip(sources, placeholders, strict=True)
        ]
        reader = fx.Reader(Snapshots(copy=True))
        self._body, self._known = reader.read(traced), reader.known
        self._used = [n for n, node in enumerate(placeholders) if node.users]
        aliases = Aliases(self._body, self._known)
        self._weights = {
            n: LiveWeight.of(x, self.parameters[n].name)
            for n in self._used
            if not is_live
            and isinstance(x := examples[n], torch.Tensor)
            and (isinstance(x, torch.nn.Parameter) or _OF_A_MODULE.search(sources[n]))
            and not aliases.is_changed(self._body.inputs[n])
            and None not in (self.parameters[n].shape or ())
            and can_be_live(x)
        }
        self._others = [n for n in self._used if n not in self._weights]
        self._with_constants = self._graph(self._others)

    def select(
        self, arguments: Sequence[Any], keywords: Mapping[str, Any]
    ) -> tuple[Graph, Sequence[Any]]:
        if all(weight.equals(arguments[n]) for n, weight in self._weights.items()):
            return self._with_constants, [arguments[n] for n in self._others]
        return self._without_constants, [arguments[n] for n in self._used]

    def finish(self, arguments: Sequence[Any], results: Any) -> Sequence[Any]:
        """Return what Dynamo's graph would, given what ours or the original has returned."""
        return self._view(arguments, results) if isinstance(results, _Bases) else results

    def census(self) -> tuple[Counter[str], list[Refusal]]:
        return census(self._body)

    @cached_property
    def _without_constants(self) -> Graph:
        return self._graph(self._used)

    def _graph(self, given: Sequence[int]) -> Graph:
        numbers = self._body.inputs
        constants = {numbers[n]: x.weight for n, x in self._weights.items() if n not in given}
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
    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        """A trace would take `x.data` for a constant."""
        is_data = target is torch._C._autograd._get_data_attr  # type: ignore[attr-defined]
        return args[0].detach() if is_data else super().call_function(target, args, kwargs)


def _traced(module: torch.fx.GraphModule, examples: Sequence[Any]) -> tuple[Any, bool]:
    """Return the graph in aten's operators, and whether it leaves gradients enabled.

    The sizes are Dynamo's own symbols, so that it guards whatever this assumes of them.
    """
    mode: Any = detect_fake_mode(examples) or torch._subclasses.FakeTensorMode()
    context = TracingContext.try_get()

    def fake(x: torch.Tensor) -> torch.Tensor:
        symbols = context.tensor_to_context.get(x) if context else None
        source = getattr(symbols, "tensor_source", None)
        return mode.from_tensor(x, symbolic_context=symbols, source=source)

    grad_modes = []

    def run(*values: Any) -> Any:
        results = _Interpreter(module).run(*values)
        grad_modes.append(torch.is_grad_enabled())
        tracing.require_plain_gradients([results, *values])
        return results

    try:
        given = [fake(x) if isinstance(x, torch.Tensor) else x for x in examples]
        with (
            torch.set_grad_enabled(torch.is_grad_enabled()),
            mode,
            enable_python_dispatcher(),
            preserve_node_meta(),
            fakes.quiet(),
            warnings.catch_warnings(action="ignore"),
        ):
            return make_fx(run, pre_dispatch=True)(*given), grad_modes[0]
    except Exception as error:  # of any kind: it is PyTorch's code, or a user's
        reason = f"it cannot be traced to aten's operators: {first_line(error)}"
        raise UnsupportedError(reason) from error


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
