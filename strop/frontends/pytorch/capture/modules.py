"""A plain `nn.Module` or function as a model to compile. It is traced as its calls require."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from types import FunctionType
from typing import Any

import numpy as np
import torch

from strop import mhlo_builder as hlo
from strop.errors import InputError, ModelError, Refusal
from strop.frontends.axes import Axes, declared_shape, parse_dynamic
from strop.frontends.source import Parameter
from strop.guards.objects import kind_of
from strop.guards.observer import SharedMutation, Untraceable
from strop.mhlo_builder.core.builder import is_differentiating
from strop.support import limits, pytree
from strop.support.locks import fork_waits, new_lock
from strop.support.pytree import Branch, Constant, Spec

from ..call import inputs
from ..importers import fx
from ..interpret.interpreter import census
from ..ir import schemas
from ..ir.aliases import changes_inputs
from ..ir.graph import Graph
from ..ir.shape_guards import ShapeGuards
from ..ir.state import Constants, LiftedTensor, ModuleAttribute, freeze
from .base import refusal
from .trace import containers, speculation, tracer
from .trace.setups import Setup, Setups
from .trace.standins import Again, Request

_MOST_REMEMBERED = 4096
_MOST_WAYS = 4  # through Python that depends on data. A call may have to try them all
_MOST_TRIES = 16
_Kind = inspect.Parameter


@dataclass(frozen=True)
class Choice:
    """A graph, and the calls of its kind that it is for. None stands for any."""

    graph: Graph
    guards: ShapeGuards | None = None
    strides: Hashable = None
    gradients: Hashable = None
    has_gradients: bool = True  # it says where they stop, as one from under `no_grad` does not
    answers: Sequence[Any] = ()

    def serves(self, leaves: Sequence[Any], gradients: tuple[bool, ...]) -> bool:
        return (
            self.gradients in (None, gradients)
            and (self.has_gradients or not gradients[0])
            and self.strides in (None, _strides(leaves))
            and (self.guards is None or self.guards.hold(inputs.sizes(leaves)))
        )


@dataclass
class _Backoff:
    """A model that could not be traced is tried again ever more rarely."""

    graph: Graph
    failures: int = 0
    calls_to_skip: int = 0


class ModuleCapture:
    framework = "torch"
    parameters: Sequence[Parameter]

    def __init__(self, model: Any, dynamic: Any, is_live: bool = False) -> None:
        self.original, self._dynamic, self._is_live = model, dynamic, is_live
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
        self._setups, self._lock = Setups(model), new_lock()
        self._shapes: dict[Hashable, list[Sequence[int | None]]] = {}  # None where it has changed
        self._backoffs: dict[Spec, _Backoff] = {}  # by the spec of the arguments
        self._refusals: dict[str, Graph] = {}
        self._latest: Graph | None = None
        if is_module and any(
            map(torch.nn.parameter.is_lazy, [*model.parameters(), *model.buffers()])
        ):
            raise ModelError("the module has lazy parameters: call it once before compiling it")

    def like(self, model: Any, is_live: bool) -> ModuleCapture:
        return ModuleCapture(model, self._dynamic, is_live)

    def select(
        self, arguments: Sequence[Any], keywords: Mapping[str, Any], refuted: Collection[Graph] = ()
    ) -> tuple[Graph, Sequence[Any]]:
        named = self._named(arguments, keywords)
        for _ in range(_MOST_TRIES):
            setup, leaves = self.setup(), list[Any]()
            spec = containers.flatten((named, [slot.get() for slot in setup.state]), leaves)
            key = (
                spec,
                ambience(),
                torch.is_grad_enabled(),
                torch.is_inference_mode_enabled(),
                is_differentiating(),
                *map(_described, leaves),
            )
            if (graph := setup.remembered.get(key)) is None or graph in refuted:
                with fork_waits(), self._lock:
                    self._check(arguments, keywords, named)
                    try:
                        graph = self._choose(setup, key, len(arguments), leaves, refuted)
                    except Again as again:
                        self._setups.add_state(again.state)
                        continue
            if graph.commit and self._are_entangled(named):
                return self._refusal("it changes an argument that it also gets in another way"), []
            return graph, leaves[: len(graph.parameters)]
        return self._refusal("it keeps changing while it is traced"), []

    def setup(self) -> Setup:
        """Return the setup that the model is in, with its weights following the model's tensors."""
        if setup := self._setups.unchanged():
            return setup
        with self._lock:
            return self._setups.unchanged() or self._setups.look()

    def guard(self) -> Callable[[], bool]:
        return self._setups.guard()

    def present(self) -> list[Graph]:
        return _graphs([self.setup()])

    def kept(self) -> list[Graph]:
        with self._lock:
            return [*_graphs(self._setups.known.values()), *self._refusals.values()]

    def census(self) -> tuple[Counter[str], list[Refusal]]:
        return census(self._latest.body) if self._latest else (Counter(), [])

    def _are_entangled(self, named: Mapping[str, Any]) -> bool:
        """Return whether a list, a dict or an object is given twice, or is also the model's."""
        mutable = [id(x) for x in containers.members(named) if kind_of(x).base]
        return len(set(mutable)) < len(mutable) or not self.setup().members.isdisjoint(mutable)

    def _names(self, count: int) -> list[str]:
        """Name the first arguments by position."""
        extra = [f"argument {n}" for n in range(len(self._positional), count)]
        return self._positional[:count] + extra

    def _named(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
        """Return the arguments in one order, however they were passed."""
        named = dict(zip(self._names(len(arguments)), arguments, strict=True))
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
            self._parse_dynamic([*self._names(max(len(arguments), len(self._positional))), *named])

    def _parse_dynamic(self, first: Sequence[str]) -> None:
        names = list(dict.fromkeys([*first, *self._order]))
        axes = parse_dynamic(self._dynamic, [Parameter(name) for name in names])
        self._axes = dict(zip(names, axes, strict=True))

    def _choose(
        self, setup: Setup, key: Any, count: int, leaves: Sequence[Any], refuted: Collection[Graph]
    ) -> Graph:
        """Return a graph for a call that has not been seen, tracing one if need be."""
        spec, examples = key[0], [inputs.example(x) for x in leaves]
        for x in examples:
            limits.require(getattr(x, "ndim", 0), limits.RANK, "an input of rank {}")
        types: list[Any] = [
            (x.dtype, x.ndim, x.device) if _is_dense(x) else type(x) for x in examples
        ]
        kind, gradients = (spec, ambience(), *types), _gradients(leaves)
        choices = setup.choices.get(kind, ())
        fitting = [choice for choice in choices if choice.serves(examples, gradients)]
        choice = next((choice for choice in fitting if choice.graph not in refuted), None)
        if choice is None:
            if refused := self._reason_not_to_trace(setup, spec):
                return refused
            request = self._request(setup, count, spec, leaves)
            try:
                choice = self._traced(setup, kind, request, fitting)
                self._backoffs.pop(request.argument_spec, None)
            except Untraceable as error:
                choice = Choice(self._back_off(setup, request, error), gradients=gradients)
                if isinstance(error, SharedMutation):
                    return choice.graph
            if choice in fitting:  # the call has failed for a reason of its own
                return choice.graph
            if len(fitting) >= _MOST_WAYS:
                choice = Choice(self._refusal(f"{speculation.DEPENDS}, in too many ways"))
                setup.choices[kind].clear()
                setup.remembered.clear()
            setup.choices[kind].append(choice)
        if len(setup.remembered) == _MOST_REMEMBERED:
            setup.remembered.clear()
        setup.remembered[key] = self._latest = choice.graph
        return choice.graph

    def _reason_not_to_trace(self, setup: Setup, spec: Branch) -> Graph | None:
        backoff = self._backoffs.get(spec.children[0])
        if backoff and backoff.calls_to_skip:
            backoff.calls_to_skip -= 1
            return backoff.graph
        if self._has_room(setup):
            return None
        reason = f"its calls have needed more than {limits.VARIANTS} graphs, strop's limit"
        return self._refusal(f"{reason}, as they differ in {self._changing(spec)}")

    def _request(self, setup: Setup, count: int, spec: Branch, leaves: Sequence[Any]) -> Request:
        for _, part in pytree.walk(spec):
            if isinstance(part, Constant) and part.kind is FunctionType:
                self._setups.include("an argument", part.value)
        real = self._setups.whole(setup)
        return Request(self.original, count, setup.state, spec, leaves, real, self._setups.reads)

    def _back_off(self, setup: Setup, request: Request, error: Untraceable) -> Graph:
        graph = self._refusal(str(error))
        self._setups.widen(setup, request.real)
        backoff = self._backoffs.setdefault(request.argument_spec, _Backoff(graph))
        backoff.graph, backoff.calls_to_skip = graph, 2**backoff.failures - 1
        backoff.failures += 1
        return graph

    def _has_room(self, setup: Setup) -> bool:
        """A setup that has come to stay takes the room of the others."""
        known = self._setups.known
        if len(_graphs(known.values())) >= limits.VARIANTS:
            setup.refused += 1
            for key in [
                key for key in known if setup.refused > limits.VARIANTS and key != setup.key
            ]:
                del known[key]
        return len(_graphs(known.values())) < limits.VARIANTS

    def _traced(
        self, setup: Setup, kind: Hashable, request: Request, refuted: Sequence[Choice]
    ) -> Choice:
        examples = [inputs.example(x) for x in request.leaves]
        for x in examples:
            if type(x) is not int and not _is_dense(x):
                if isinstance(x, np.ndarray):
                    tracer.raise_own_error(request)
                raise Untraceable(f"an input or an attribute holds {containers.described(x)}")
        if not all(map(containers.is_builtin, request.state_specs)):
            raise Untraceable("it changes an attribute that holds an object")
        gradients = _gradients(request.leaves)
        with torch.set_grad_enabled(gradients[0]):
            traced = tracer.trace(request, self._free_axes(kind, request))
        if same := [choice for choice in refuted if choice.answers == traced.answers]:
            self._setups.widen(setup, request.real)
            return same[0]
        graph = self._graph(setup, traced, request)
        return Choice(
            graph,
            traced.guards,
            _strides(examples) if traced.sees_strides or _sees_strides(graph) else None,
            gradients if traced.sees_gradients else None,
            gradients[0],
            traced.answers,
        )

    def _changing(self, spec: Branch) -> str:
        """Name the arguments that have had other constants or nestings."""
        kinds: Any = (kind for setup in self._setups.known.values() for kind in setup.choices)
        specs = (pytree.unnumbered(each.children[0]) for each, *_ in [[spec], *kinds])
        now, *before = (dict(pytree.children(each)) for each in specs)
        names = [name for name in now if any(each.get(name) != now[name] for each in before)]
        return " and ".join(map(repr, names)) or "sizes, types, strides or the module's attributes"

    def _free_axes(self, kind: Hashable, request: Request) -> list[list[int]]:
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

    def _graph(self, setup: Setup, traced: tracer.Trace, request: Request) -> Graph:
        nodes = traced.module.graph.find_nodes(op="placeholder")
        used = [node.name for node in nodes if node.users and node.name in traced.tensors]
        held = self._setups.hold(setup, [traced.tensors[name] for name in used], request.real)
        given = dict.fromkeys(traced.tensors) | dict(zip(used, held, strict=True))
        body, known = freeze(
            *fx.read(traced.module, constants := Constants(), given),
            constants,
            lambda a: self._is_live or isinstance(a, ModuleAttribute) or a in setup.written,
        )
        outcome, paths = traced.outcome, pytree.paths(request.argument_spec).values()
        graph = Graph(
            body,
            known,
            [
                inputs.parameter(".".join(map(str, path)), x)
                for path, x in zip(paths, traced.examples, strict=False)
            ],
            inputs.acceptance(traced.guards),
            lambda outputs: pytree.unflatten(outcome.result, outputs[0]),
            is_whole_model=True,
            own_backward=traced.own_backward,
            speculates=bool(traced.answers),
        )
        written = {a for a in graph.state if isinstance(a, LiftedTensor) and not self._is_live}
        if not written <= setup.written:  # a saved file could not follow them as weights
            setup.written |= written
            setup.choices.clear()
            setup.remembered.clear()
        if not outcome.updates:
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


def ambience() -> Hashable:
    """Return the settings of this thread that change what operators give."""
    casts = torch._C._is_any_autocast_enabled() and tuple(
        torch.is_autocast_enabled(kind) and torch.get_autocast_dtype(kind)
        for kind in ("cpu", "cuda")
    )
    device = torch._C._len_torch_function_stack() and torch.get_default_device()
    return torch.get_default_dtype(), casts, device


def _gradients(leaves: Sequence[Any]) -> tuple[bool, ...]:
    """Return all that a model could ask about them, with whether they are enabled first."""
    if any(isinstance(x, hlo.Tensor) for x in leaves):
        return is_differentiating(), False, *[is_differentiating()] * len(leaves)
    needed = [getattr(x, "requires_grad", False) for x in leaves]
    return torch.is_grad_enabled(), torch.is_inference_mode_enabled(), *needed


def _graphs(setups: Iterable[Setup]) -> list[Graph]:
    return [
        choice.graph for setup in setups for each in list(setup.choices.values()) for choice in each
    ]


def _is_dense(x: Any) -> bool:
    return (
        type(x) in (torch.Tensor, torch.nn.Parameter)
        and x.layout == torch.strided
        and not x.is_nested
    )


def _described(x: Any) -> Any:
    if _is_dense(x):
        return x.shape, x.dtype, x.device, x.is_contiguous() or x.stride(), x.requires_grad
    if isinstance(x, hlo.Tensor):
        return x.shape, x.dtype, inputs.example(x).shape
    return x if type(x) is int else type(x)


def _strides(leaves: Sequence[Any]) -> Hashable:
    return tuple(x.is_contiguous() or x.stride() for x in leaves if _is_dense(x))


def _sees_strides(graph: Graph) -> bool:
    """A trace leaves out `contiguous()` where it does nothing, which shows only in a write."""
    kinds = (operation.kind for operation in graph.body.walk())
    return changes_inputs(graph) or any(map(schemas.SEES_STRIDES.fullmatch, kinds))
