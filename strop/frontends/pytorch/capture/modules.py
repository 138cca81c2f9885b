"""A plain `nn.Module` or function as a model to compile. It is traced as its calls require."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from strop.errors import InputError, UnsupportedError, compiling
from strop.frontends.axes import Axes, declared_shape, parse_dynamic
from strop.frontends.source import Parameter
from strop.guards.objects import kind_of
from strop.guards.observer import SharedMutation, Untraceable
from strop.support import limits, pytree
from strop.support.locks import fork_waits, new_lock
from strop.support.pytree import Branch, Spec

from ..call import inputs
from ..importers import fx
from ..ir import schemas
from ..ir.aliases import changes_inputs
from ..ir.graph import Attribute, Graph
from ..ir.state import Constants, LiftedTensor, ModuleAttribute, freeze
from .base import Capture, FlatInput, GraphSignature, refusal
from .trace import call_guards, pytree_rule, speculation, tracer
from .trace.call_guards import CallKind, GuardedGraph
from .trace.configurations import Configuration, Configurations, require_initialized
from .trace.model_copy import RestartTrace, TraceRequest

_MOST_REMEMBERED = 4096
_MOST_WAYS = 4  # through Python that depends on data. A call may have to try them all
_MOST_TRIES = 16
_Kind = inspect.Parameter


@dataclass
class _Backoff:
    """A model that could not be traced is tried again ever more rarely."""

    graph: Graph
    failures: int = 0
    calls_to_skip: int = 0


class ModuleCapture(Capture):
    """Keeps graphs by the model's configuration, then by the kind of call, each with its guards."""

    traces_python = True

    def __init__(self, model: Any, dynamic: Any, trainable: bool) -> None:
        self.original, self._dynamic, self._trainable = model, dynamic, trainable
        is_module = isinstance(model, torch.nn.Module)
        try:
            self._signature = inspect.signature(model.forward if is_module else model)
        except ValueError:  # it is built in
            self._signature = inspect.signature(lambda *inputs, **options: None)
        declared = self._signature.parameters.values()
        named = [p for p in declared if p.kind not in (_Kind.VAR_POSITIONAL, _Kind.VAR_KEYWORD)]
        self.parameters = [Parameter(p.name) for p in named]
        self._positional = [p.name for p in named if p.kind != _Kind.KEYWORD_ONLY]
        self._order = {p.name: n for n, p in enumerate(named)}
        self._axes: dict[str, Axes] | None = None
        if len(named) == len(declared):
            self._parse_dynamic([])
        self._configs, self._lock = Configurations(model), new_lock()
        self._shapes: dict[CallKind, list[Sequence[int | None]]] = {}  # None where it has changed
        self._backoffs: dict[Spec, _Backoff] = {}  # by the spec of the arguments
        self._refusals: dict[str, Graph] = {}
        if is_module:
            require_initialized([*model.parameters(), *model.buffers()])

    def like(self, model: Any, trainable: bool) -> ModuleCapture:
        return ModuleCapture(model, self._dynamic, trainable)

    def select(
        self, arguments: Sequence[Any], keywords: Mapping[str, Any], refuted: Collection[Graph] = ()
    ) -> tuple[Graph, Sequence[Any]]:
        named = self._named(arguments, keywords)
        for _ in range(_MOST_TRIES):
            config, leaves = self._config(), list[Any]()
            spec = pytree_rule.flatten((named, [a.get() for a in config.state]), leaves)
            key = call_guards.call_key(spec, leaves)
            if (graph := config.remembered.get(key)) is None or graph in refuted:
                with fork_waits(), self._lock:
                    self._check(arguments, keywords, named)
                    try:
                        graph = self._choose(config, key, len(arguments), leaves, refuted)
                    except RestartTrace as restart:
                        self._configs.add_state(restart.state)
                        continue
            if graph.commit and self._are_entangled(named):
                return self._refusal("it changes an argument that it also gets in another way"), []
            return graph, leaves[: len(graph.parameters)]
        return self._refusal("it keeps changing while it is traced"), []

    def _config(self) -> Configuration:
        """Return the model's configuration, with its weights following the model's tensors."""
        if config := self._configs.unchanged():
            return config
        with self._lock:
            return self._configs.unchanged() or self._configs.refresh()

    def guard(self) -> Callable[[], bool]:
        return self._configs.guard()

    def present(self) -> list[Graph]:
        return self._config().graphs()

    def kept(self) -> list[Graph]:
        with self._lock:
            return [*self._configs.graphs(), *self._refusals.values()]

    def signatures(self) -> tuple[Sequence[inspect.Parameter], list[GraphSignature]]:
        config, now = self._config(), call_guards.global_state()
        return list(self._signature.parameters.values()), [
            _signature(entry, kind, config.state)
            for kind, entries in config.guarded.copy().items()
            if kind.global_state == now
            # A saved model runs as under `no_grad`, so the graphs that were traced so come first.
            for entry in sorted(entries, key=lambda entry: entry.has_gradients)
        ]

    def _are_entangled(self, named: Mapping[str, Any]) -> bool:
        """Return whether a list, a dict or an object is given twice, or is also the model's."""
        mutable = [id(x) for x in pytree_rule.members(named) if kind_of(x).base]
        return len(set(mutable)) < len(mutable) or not self._config().members.isdisjoint(mutable)

    def positional_names(self, count: int) -> list[str]:
        """Name the first arguments by position."""
        extra = [f"argument {n}" for n in range(len(self._positional), count)]
        return self._positional[:count] + extra

    def _named(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
        """Return the arguments in one order, however they were passed."""
        named = dict(zip(self.positional_names(len(arguments)), arguments, strict=True))
        for name in sorted(keywords, key=lambda name: self._order.get(name, len(self._order))):
            if name in named:
                raise InputError(f"the input {name!r} is given twice")
            named[name] = keywords[name]
        return named

    def _check(
        self, arguments: Sequence[Any], keywords: Mapping[str, Any], named: Mapping[str, Any]
    ) -> None:
        try:
            if not getattr(self.original, "_forward_pre_hooks", None):  # those may change the call
                self._signature.bind(*arguments, **keywords)
        except TypeError as error:
            raise InputError(f"the model takes {list(self._order)}: {error}") from None
        if self._axes is None:
            count = max(len(arguments), len(self._positional))
            self._parse_dynamic([*self.positional_names(count), *named])

    def _parse_dynamic(self, first: Sequence[str]) -> None:
        names = list(dict.fromkeys([*first, *self._order]))
        axes = parse_dynamic(self._dynamic, [Parameter(name) for name in names])
        self._axes = dict(zip(names, axes, strict=True))

    def _choose(
        self,
        config: Configuration,
        key: Any,
        count: int,
        leaves: Sequence[Any],
        refuted: Collection[Graph],
    ) -> Graph:
        """Return a graph for a call that has not been seen, tracing one if need be."""
        spec, examples = key[0], [inputs.example(x) for x in leaves]
        for x in examples:
            limits.require(getattr(x, "ndim", 0), limits.RANK, "an input of rank {}")
        kind, gradients = call_guards.call_kind(spec, examples), call_guards.gradient_state(leaves)
        entries = config.guarded.get(kind, ())
        fitting = [entry for entry in entries if entry.serves(examples, gradients)]
        entry = next((entry for entry in fitting if entry.graph not in refuted), None)
        if entry is None:
            if refused := self._reason_not_to_trace(config, spec):
                return refused
            request = self._configs.request(config, count, spec, leaves)
            try:
                entry = self._traced(config, kind, request, fitting)
                self._backoffs.pop(request.argument_spec, None)
            except Untraceable as error:
                entry = GuardedGraph(self._back_off(config, request, error), gradients=gradients)
                if isinstance(error, SharedMutation):
                    return entry.graph
            if entry in fitting:  # the call has failed for a reason of its own
                return entry.graph
            if len(fitting) >= _MOST_WAYS:
                entry = GuardedGraph(self._refusal(f"{speculation.DEPENDS}, in too many ways"))
                config.guarded[kind].clear()
                config.remembered.clear()
            config.guarded[kind].append(entry)
        if len(config.remembered) == _MOST_REMEMBERED:
            config.remembered.clear()
        config.remembered[key] = entry.graph
        return entry.graph

    def _reason_not_to_trace(self, config: Configuration, spec: Branch) -> Graph | None:
        backoff = self._backoffs.get(spec.children[0])
        if backoff and backoff.calls_to_skip:
            backoff.calls_to_skip -= 1
            return backoff.graph
        if self._configs.has_room(config):
            return None
        reason = f"its calls have needed more than {limits.VARIANTS} graphs, strop's limit"
        return self._refusal(f"{reason}, as they differ in {self._changing(spec)}")

    def _back_off(self, config: Configuration, request: TraceRequest, error: Untraceable) -> Graph:
        graph = self._refusal(str(error))
        self._configs.note_reads(config, request.real)
        backoff = self._backoffs.setdefault(request.argument_spec, _Backoff(graph))
        backoff.graph, backoff.calls_to_skip = graph, 2**backoff.failures - 1
        backoff.failures += 1
        return graph

    @compiling()
    def _traced(
        self,
        config: Configuration,
        kind: CallKind,
        request: TraceRequest,
        refuted: Sequence[GuardedGraph],
    ) -> GuardedGraph:
        examples = [inputs.example(x) for x in request.leaves]
        for x in examples:
            if type(x) is not int and not call_guards.is_dense(x):
                if isinstance(x, np.ndarray):
                    tracer.raise_own_error(request)
                raise Untraceable(f"an input or an attribute holds {pytree_rule.described(x)}")
        if not all(map(pytree_rule.is_builtin, request.state_specs)):
            raise Untraceable("it changes an attribute that holds an object")
        gradients = call_guards.gradient_state(request.leaves)
        with torch.set_grad_enabled(gradients[0]):
            traced = tracer.trace(request, self._free_axes(kind, request))
        if same := [entry for entry in refuted if entry.answers == traced.answers]:
            self._configs.note_reads(config, request.real)
            return same[0]
        graph = self._graph(config, traced, request)
        sees_strides = traced.sees_strides or _sees_strides(graph)
        return GuardedGraph(
            graph,
            traced.guards,
            call_guards.strides_of(examples) if sees_strides else None,
            gradients if traced.sees_gradients else None,
            gradients[0],
            traced.answers,
        )

    def _changing(self, spec: Branch) -> str:
        """Name the arguments that have had other constants or nestings."""
        seen = (kind.spec for config in self._configs.known.values() for kind in config.guarded)
        specs = (pytree.unnumbered(each.children[0]) for each in [spec, *seen])
        now, *before = (dict(pytree.children(each)) for each in specs)
        names = [name for name in now if any(each.get(name) != now[name] for each in before)]
        return " and ".join(map(repr, names)) or "sizes, types, strides or the module's attributes"

    def _free_axes(self, kind: CallKind, request: TraceRequest) -> list[list[int]]:
        """Return the axes of each leaf that are meant to be free or that have changed."""
        assert self._axes is not None
        shapes: list[Sequence[int | None]] = []
        for (n, _), path in pytree.paths(request.spec).items():
            x = request.leaves[n]
            given = [x] if type(x) is int else list(x.shape)
            axes = {} if type(x) is int or path[0] else self._axes.get(path[1], {})
            before = (
                self._shapes[kind][n]
                if kind in self._shapes
                else declared_shape(Parameter(str(path[1])), axes, given)
            )
            pairs = zip(given, before, strict=True)
            shapes.append([a if isinstance(a, int) and a == b else None for a, b in pairs])
        self._shapes[kind] = shapes
        return [[axis for axis, size in enumerate(shape) if size is None] for shape in shapes]

    def _graph(self, config: Configuration, traced: tracer.Trace, request: TraceRequest) -> Graph:
        nodes = traced.module.graph.find_nodes(op="placeholder")
        used = [node.name for node in nodes if node.users and node.name in traced.tensors]
        lifted = self._configs.lift(config, [traced.tensors[name] for name in used], request.real)
        given = dict.fromkeys(traced.tensors) | dict(zip(used, lifted, strict=True))
        body, known = freeze(
            *fx.read(traced.module, constants := Constants(), given),
            constants,
            lambda a: self._trainable or isinstance(a, ModuleAttribute) or a in config.written,
        )
        outcome, paths = traced.outcome, pytree.paths(request.argument_spec).values()
        names = (".".join(map(str, path)) for path in paths)
        graph = Graph(
            body,
            known,
            [*map(inputs.parameter, names, traced.examples)],
            inputs.guarded_accept(traced.guards),
            lambda outputs: pytree.unflatten(outcome.result, outputs[0]),
            is_whole_model=True,
            own_backward=traced.own_backward,
            speculates=bool(traced.answers),
        )
        written = {a for a in graph.state if isinstance(a, LiftedTensor) and not self._trainable}
        if not written <= config.written:  # a saved file could not follow them as weights
            config.written |= written
            config.guarded.clear()
            config.remembered.clear()
        if not outcome.mutations:
            return graph
        return replace(
            graph,
            pack=lambda outputs: outputs[0],
            commit=lambda outputs, *call: outcome.commit(outputs, self._named(*call)),
        )

    def _refusal(self, reason: str) -> Graph:
        if reason not in self._refusals:
            self._refusals[reason] = refusal(f"The model cannot be traced: {reason}")
        return self._refusals[reason]


def _signature(entry: GuardedGraph, kind: CallKind, state: Sequence[Attribute]) -> GraphSignature:
    if entry.guards is None or not entry.graph.body.outputs:
        raise UnsupportedError("the model cannot be saved, as it cannot be traced")
    if entry.graph.speculates:
        raise UnsupportedError(f"the model cannot be saved, as {speculation.DEPENDS}")
    if entry.graph.commit:
        reason = "it changes an object among its arguments"
        raise UnsupportedError(f"the model cannot be saved, as {reason}")
    strides = iter(entry.strides or ())
    leaves = [
        FlatInput(n, 0)
        if each is int
        else FlatInput(n, torch.empty([0] * each[1], dtype=each[0]), next(strides, False))
        for n, each in enumerate(kind.types)
    ]
    named, values = pytree.unflatten(kind.spec, leaves)
    named = {name.replace(" ", "_"): value for name, value in named.items()}
    return GraphSignature(entry.graph, named, entry.guards, dict(zip(state, values, strict=True)))


def _sees_strides(graph: Graph) -> bool:
    """A trace leaves out `contiguous()` where it does nothing, which shows only in a write."""
    kinds = (operation.kind for operation in graph.body.walk())
    return changes_inputs(graph) or any(map(schemas.SEES_STRIDES.fullmatch, kinds))
