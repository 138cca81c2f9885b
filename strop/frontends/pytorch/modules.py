"""A plain `nn.Module` or function as a model to compile. It is exported as its calls require."""

import inspect
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NoReturn

import torch

from strop import limits
from strop import mhlo_builder as hlo
from strop.errors import InputError, ModelError, Refusal, UnsupportedError
from strop.locks import fork_waits, new_lock
from strop.mhlo_builder.builder import is_differentiating

from ..axes import Axes, declared_shape, parse_dynamic
from ..source import Parameter
from . import inputs, schemas, trees
from .aliases import Aliases
from .exported import lifted, read
from .exporting import Export, MoreState, Request, SeesGradients, export
from .guards import Guards
from .interpreter import census
from .ir import Block, Graph
from .state import Snapshots
from .watching import Slot, Watch

_MOST_REMEMBERED = 4096
_SETTINGS = {bool, int, float, str}
_Kind = inspect.Parameter


@dataclass(frozen=True)
class _Choice:
    graph: Graph
    guards: Guards | None = None  # None where the sizes do not matter
    strides: Hashable = None  # the same

    def serves(self, leaves: Sequence[Any]) -> bool:
        return self.strides in (None, _strides(leaves)) and (
            self.guards is None or self.guards.hold(inputs.sizes(leaves))
        )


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
        self._snapshots = Snapshots(copy=True)
        tensors = [*model.named_parameters(), *model.named_buffers()] if is_module else []
        if any(torch.nn.parameter.is_lazy(x) for _, x in tensors):
            raise ModelError("the module has lazy parameters: call it once before compiling it")
        self._tensors = {name: x.detach() for name, x in tensors if not is_live}
        for name, x in self._tensors.items():
            self._snapshots.take(x, name)
        self._state: list[Slot] = []
        self._sees_gradients = False
        self._choices: dict[tuple[Any, ...], list[_Choice]] = defaultdict(list)  # by kind of call
        self._shapes: dict[Hashable, list[Sequence[int | None]]] = {}  # None where it has changed
        self._remembered: dict[Hashable, Graph] = {}
        self._refusals: dict[str, Graph] = {}
        self._shared = lru_cache(limits.VARIANTS)(lambda mode: mode)  # equal ones take room once
        self._lock = new_lock()

    def select(
        self, arguments: Sequence[Any], keywords: Mapping[str, Any]
    ) -> tuple[Graph, Sequence[Any]]:
        named = self._named(arguments, keywords)
        leaves: list[Any] = []
        state = self._state
        form = trees.flatten((named, [slot.get() for slot in state]), leaves)
        key = form, self._mode(leaves), *map(_described, leaves)
        if (graph := self._remembered.get(key)) is None:
            with fork_waits(), self._lock:
                if state is not self._state:  # another thread has found more
                    return self.select(arguments, keywords)
                self._check(arguments, keywords, named)
                try:
                    graph = self._choose(self._request(len(arguments), form, leaves))
                except (MoreState, SeesGradients) as more:  # the graphs so far did not know
                    slots = more.slots if isinstance(more, MoreState) else ()
                    self._sees_gradients |= isinstance(more, SeesGradients)
                    self._state = list(dict.fromkeys([*state, *slots]))
                    self._choices.clear()
                    self._remembered.clear()
                    return self.select(arguments, keywords)
                if len(self._remembered) == _MOST_REMEMBERED:
                    self._remembered.clear()
                self._remembered[key] = graph
        return graph, leaves[: len(graph.parameters)]

    def census(self) -> tuple[Counter[str], list[Refusal]]:
        graphs = list(self._remembered.values())
        return census(graphs[-1].body) if graphs else (Counter(), [])

    def _mode(self, leaves: Sequence[Any]) -> Hashable:
        """Return what decides a graph, beside the call."""
        if self._is_live:
            modules = self.original.modules() if isinstance(self.original, torch.nn.Module) else ()
            state = {(slot.owner, slot.name) for slot in self._state}
            mode = torch.is_grad_enabled(), *[_setup(m, state) for m in modules]
            if self._sees_gradients:
                mode += tuple(getattr(x, "requires_grad", None) for x in leaves)
            return self._shared(mode)
        training = getattr(self.original, "training", None)
        return (training, "with gradients") if is_differentiating() else training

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

    def _request(self, count: int, form: trees.Form, leaves: Sequence[Any]) -> Request:
        def run(named: dict[str, Any]) -> Any:
            items = list(named.items())
            return self.original(*(x for _, x in items[:count]), **dict(items[count:]))

        gradients = torch.is_grad_enabled() if self._is_live else is_differentiating()
        return Request(
            self.original,
            run,
            self._state,
            form,
            leaves,
            gradients,
            self._is_live,
            self._sees_gradients,
        )

    def _choose(self, request: Request) -> Graph:
        leaves = [inputs.example(x) for x in request.leaves]
        for x in leaves:
            if type(x) is not int and not _is_dense(x):
                return self._refusal(f"an input or an attribute holds {trees.described(x)}")
            limits.require(getattr(x, "ndim", 0), limits.RANK, "an input of rank {}")
        types = [(x.dtype, x.ndim, x.device) if type(x) is not int else int for x in leaves]
        kind = request.form, self._mode(leaves), *types
        for choice in self._choices.get(kind, ()):
            if choice.serves(leaves):
                return choice.graph
        if sum(map(len, self._choices.values())) >= limits.VARIANTS:
            reason = f"its calls have needed more than {limits.VARIANTS} graphs, strop's limit"
            return self._refusal(f"{reason}, as they differ in {self._changing(request)}")
        try:
            if not all(map(trees.is_builtin, request.state_forms)):
                raise UnsupportedError("it changes an attribute that holds an object")
            choice = self._read(export(request, self._free_axes(kind, request)), request, leaves)
        except UnsupportedError as error:
            choice = _Choice(self._refusal(str(error)))
        self._choices[request.form, self._mode(leaves), *types].append(
            choice
        )  # it may have added hooks
        return choice.graph

    def _changing(self, request: Request) -> str:
        """Name the arguments that have had other constants or nestings."""
        now = trees.by_key(request.argument_form)
        before = [trees.by_key(trees.parts_of(form)[0]) for form, *_ in self._choices]
        names = [name for name in now if any(each.get(name) != now[name] for each in before)]
        return " and ".join(map(repr, names)) or "sizes, types, strides or the module's state"

    def _free_axes(self, kind: Hashable, request: Request) -> list[list[int]]:
        """Return the axes of each leaf that are meant to be free or that have changed."""
        assert self._axes is not None
        shapes: list[Sequence[int | None]] = []
        for n, (x, path) in enumerate(zip(request.leaves, trees.paths(request.form), strict=True)):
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

    def _read(self, exported: Export, request: Request, leaves: Sequence[Any]) -> _Choice:
        program, tensors = exported.program, {}
        for placeholder, (target, now) in lifted(program).items():
            name = target.removeprefix("_exported.")
            then = self._tensors.get(name)
            is_alike = then is not None and (then.shape, then.dtype) == (now.shape, now.dtype)
            tensors[placeholder] = name, then if is_alike else now
        body, known = read(
            program.graph_module, tensors, self._snapshots, self.original if self._is_live else None
        )
        paths = list(trees.paths(request.argument_form))
        parameters = [
            inputs.parameter(".".join(map(str, path)), x)
            for path, x in zip(paths, exported.examples, strict=False)
        ]
        graph = Graph(
            body,
            known,
            parameters,
            inputs.acceptance(exported.guards),
            lambda outputs: trees.unflatten(exported.result, iter(outputs[0])),
            is_whole_model=True,
        )
        if changed := {a.name for a in graph.state if not isinstance(a, Slot)}:
            now = lifted(program).values()
            self._find_state([x for name, x in now if name.removeprefix("_exported.") in changed])
        choice = _Choice(graph, exported.guards)
        return replace(choice, strides=_strides(leaves)) if _sees_strides(graph) else choice

    def _find_state(self, changed: Sequence[torch.Tensor]) -> NoReturn:
        """Name the attributes that hold the tensors that are changed in place."""
        memory = {x.untyped_storage() for x in changed}
        held = [(x, slot) for x, slot in Watch(self.original, "").tensors if _is_dense(x)]
        slots = {slot for x, slot in held if x.untyped_storage() in memory}
        new = [slot for slot in slots if slot is not None and slot not in self._state]
        if not new or None in slots:
            raise UnsupportedError("it changes a tensor that is neither an input nor an attribute")
        raise MoreState(new)

    def _refusal(self, reason: str) -> Graph:
        """Return a graph that cannot be compiled, for which the original stands in."""

        def accept(values: Sequence[Any]) -> NoReturn:
            raise UnsupportedError(f"The model cannot be exported: {reason}")

        graph = Graph(Block((), (), ()), {}, [], accept, is_whole_model=True)
        return self._refusals.setdefault(reason, graph)


def _setup(module: torch.nn.Module, state: Collection[tuple[Any, str]]) -> Hashable:
    """Return what a user may change between the steps of training, and a graph depends on."""
    return (
        module,
        *[
            (name, x)
            for name, x in vars(module).items()
            if type(x) in _SETTINGS and (module, name) not in state
        ],
        *module._forward_pre_hooks,
        *module._forward_hooks,
        *module._backward_pre_hooks,
        *module._backward_hooks,
        *[x is None or (x.shape, x.dtype, x.requires_grad) for x in module._parameters.values()],
        *[x is None or x.dtype for x in module._buffers.values()],
    )


def _is_dense(x: Any) -> bool:
    return isinstance(x, torch.Tensor) and x.layout == torch.strided and not x.is_nested


def _described(x: Any) -> Any:
    if _is_dense(x):
        return x.shape, x.dtype, x.device, x.is_contiguous() or x.stride()
    if isinstance(x, hlo.Tensor):
        return x.shape, x.dtype, inputs.example(x).shape
    return x if type(x) is int else type(x)


def _strides(leaves: Sequence[Any]) -> Hashable:
    return tuple(x.is_contiguous() or x.stride() for x in leaves if type(x) is not int)


def _sees_strides(graph: Graph) -> bool:
    """A trace leaves out `contiguous()` where it does nothing, which shows only in a write."""
    body = graph.body
    aliases = Aliases(body, graph.known)
    return any(map(aliases.is_changed, body.inputs)) or any(
        schemas.SEES_STRIDES.fullmatch(operation.kind) for operation in body.walk()
    )
