"""Export one call of a module, with its nesting and its state spelled out as flat inputs."""

import operator
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch.export import Dim, ExportedProgram
from torch.fx.experimental import _config as shapes_config

from strop.errors import InputError, UnsupportedError
from strop.locks import new_lock

from ..refusals import first_line
from . import inputs, tracing, trees
from .exported import user_inputs
from .guards import Guards
from .ir import Attribute
from .watching import Slot, Watch

_LOCK = new_lock()  # exporting patches builtins and PyTorch's settings for all threads
_SYMBOLIC = torch.Tensor | torch.SymInt | torch.SymFloat | torch.SymBool


class MoreState(Exception):
    """The model changes these attributes too."""

    def __init__(self, slots: Sequence[Slot]) -> None:
        self.slots = slots


class SeesGradients(Exception):
    """The model asks whether a tensor requires gradients."""


class _Installs(Exception):
    """The model's first call sets it up. The argument is a function that does the same."""


@dataclass(frozen=True)
class Request:
    """A call. Its form is that of a pair: the arguments, and the values of the state."""

    model: Any
    run: Callable[[Any], Any]  # calls the model with the arguments
    state: Sequence[Slot]
    form: trees.Form
    leaves: Sequence[Any]
    keeps_gradients: bool  # the graph must say where they stop, and hide no backward of its own
    is_live: bool  # its parameters are no constants
    sees_gradients: bool  # the graph is only for inputs that require gradients as these do

    @property
    def argument_form(self) -> trees.Form:
        return trees.parts_of(self.form)[0]

    @property
    def state_forms(self) -> Sequence[trees.Form]:
        return trees.parts_of(trees.parts_of(self.form)[1])


class _Flat(torch.nn.Module):
    def __init__(self, request: Request, notes: dict[str, Any]) -> None:
        super().__init__()
        self._exported = request.model  # a submodule, if it is a module
        self._run = lambda leaves: _traced(request, leaves, notes)

    def forward(self, leaves: list[Any]) -> list[Any]:
        return self._run(leaves)


def _traced(request: Request, leaves: list[Any], notes: dict[str, Any]) -> list[Any]:
    """Call the model, and return the leaves of its result and of what it assigns."""
    arguments, values = trees.unflatten(request.form, iter(leaves))
    for slot, value in zip(request.state, values, strict=True):
        slot.set(value)
    watch, given = Watch(request.model, "self"), Watch(arguments, "an argument")
    is_watched = request.keeps_gradients or request.is_live
    gradients = tracing.PlainGradients(request.is_live)
    with (
        tracing.DataAsDetached(),
        gradients if is_watched else nullcontext(),
    ):
        result = request.run(arguments)
    if request.is_live and gradients.is_asked and not request.sees_gradients:
        raise SeesGradients
    if install := watch.installation():
        raise _Installs(install)
    assigned, others = watch.changes()
    if others := [*others, *given.changes()[1]]:
        raise UnsupportedError(f"it changes {others[0]}, which torch.export does not record")
    if new := [slot for slot in assigned if slot not in request.state]:
        raise MoreState(new)
    outputs: list[Any] = []
    notes["result"] = trees.flatten(result, outputs)
    notes["assigned"] = {slot: trees.flatten(slot.get(), outputs) for slot in assigned}
    if request.keeps_gradients:
        tracing.require_plain_gradients([outputs, leaves, watch.tensors])
    for slot, form in notes["assigned"].items():
        if not trees.is_builtin(form):
            raise UnsupportedError(f"it assigns an object to the attribute {slot.name!r}")
    for x in outputs:
        if not isinstance(x, _SYMBOLIC | int):
            raise UnsupportedError(f"it returns or keeps {trees.described(x)}")
    return outputs


@dataclass(frozen=True)
class Export:
    program: ExportedProgram  # takes the arguments' leaves, and reads and assigns the state
    result: trees.Form
    examples: Sequence[Any]  # fake, for the arguments' leaves and then the state's
    guards: Guards


def export(request: Request, free: Sequence[Collection[int]]) -> Export:
    """Keep as many as will go of the `free` axes dynamic. An integer counts as having axis 0."""
    from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

    static: list[Collection[int]] = [()] * len(free)
    attempts = [(free, True), (free, False)] * any(free) + [(static, False)]
    given, reason = inputs.sizes(request.leaves), "its guards do not hold for its own example"
    for axes, is_oblivious in attempts:
        try:
            exported = _export(request, axes, is_oblivious)
        except _Installs as first_call:
            first_call.args[0]()
            return export(request, free)
        except (MoreState, SeesGradients, UnsupportedError):
            raise
        except Exception as error:  # of any kind: it is the model's code, or PyTorch's
            reason = f"{type(error).__name__}: {first_line(error)}"
            if isinstance(error, GuardOnDataDependentSymNode) and not is_oblivious:
                raise UnsupportedError(f"its Python code depends on data ({reason})") from error
            continue
        if exported.guards.hold(given):
            return exported
    _raise_own_error(request)
    raise UnsupportedError(reason)


def _export(request: Request, free: Sequence[Collection[int]], is_oblivious: bool) -> Export:
    # Fresh tensors, as one that is given twice would become one input.
    leaves: list[Any] = [
        x if type(x) is int else inputs.example(x).detach() for x in request.leaves
    ]
    shapes = [
        (Dim.AUTO if axes else None)
        if type(x) is int
        else {axis: Dim.AUTO for axis in axes if x.shape[axis]}
        for x, axes in zip(leaves, free, strict=True)
    ]
    if request.keeps_gradients:
        tracing.require_no_backward_hooks(request.model)
    for n, _ in enumerate(trees.paths(request.argument_form)):
        is_required = getattr(request.leaves[n], "requires_grad", request.keeps_gradients)
        if is_required if request.sees_gradients else request.keeps_gradients:
            leaves[n] = tracing.followed(leaves[n])
    notes: dict[str, Any] = {}
    with (
        _isolated(request.model),
        torch.set_grad_enabled(request.keeps_gradients),
        shapes_config.patch(backed_size_oblivious=is_oblivious),  # type: ignore[attr-defined]
        tracing.recurrences_unopened(),
        tracing.silence(),
    ):
        program = torch.export.export(
            _Flat(request, notes), (leaves,), dynamic_shapes=[shapes] if any(free) else None
        )
    nodes = user_inputs(program)
    examples = [node.meta["val"] for node in nodes]
    guards = Guards.of(inputs.sizes(examples))
    if is_oblivious:
        guards = Guards(guards.expected, [*guards.conditions, *_unstated(program, examples)])
    _connect_state(program.graph, nodes, request, notes["result"], notes["assigned"])
    return Export(program, notes["result"], examples, guards)


@contextmanager
def _isolated(model: Any) -> Iterator[None]:
    """Undo what the block does to the model. Even a trace changes a tensor that is no buffer."""
    with (
        _LOCK,
        torch.inference_mode(False),
        torch.no_grad(),
        torch.autocast("cpu", enabled=False),
        torch.random.fork_rng(devices=[]),
    ):
        watch = Watch(model, "self")
        plain = (x for x, _ in watch.tensors if type(x) is torch.Tensor)
        saved = [(x, x.clone()) for x in plain if x.layout == torch.strided and not x.is_meta]
        try:
            yield
        finally:
            watch.undo()
            for x, old in saved:
                if not torch.equal(x, old):
                    x.data = old if x.shape != old.shape else x.data.copy_(old)


def _unstated(program: ExportedProgram, examples: Sequence[Any]) -> Iterator[Any]:
    """Yield what an oblivious trace assumes without a guard: the ranks that 0 and 1 decide."""
    import sympy

    def symbolic(shape: Sequence[Any]) -> list[Any]:
        return [size.node.expr for size in shape if isinstance(size, torch.SymInt)]

    for x in examples:
        for size in symbolic(getattr(x, "shape", ())):
            yield sympy.Ge(size, 1, evaluate=False)
    graphs = [m.graph for m in program.graph_module.modules() if hasattr(m, "graph")]
    for node in (node for graph in graphs for node in graph.nodes):
        if str(node.target).startswith("aten.squeeze") and (
            shape := node.args[0].meta["val"].shape
        ):
            axes = (*node.args, node.kwargs.get("dim", range(len(shape))))[1]
            for size in symbolic([shape[n] for n in ([axes] if isinstance(axes, int) else axes)]):
                yield sympy.Ne(size, 1, evaluate=False)


def _connect_state(
    graph: torch.fx.Graph,
    nodes: Sequence[torch.fx.Node],
    request: Request,
    result: trees.Form,
    assigned: dict[Slot, trees.Form],
) -> None:
    """Replace the state's placeholders by reads of it, and its outputs by assignments."""
    placeholders = iter(nodes[len(list(trees.paths(request.argument_form))) :])
    start = next(node for node in graph.nodes if node.op != "placeholder")
    with graph.inserting_before(start):
        for slot, form in zip(request.state, request.state_forms, strict=True):
            for path in trees.paths(form):
                value = graph.call_function(Attribute.get, (slot,))  # type: ignore[arg-type]
                for key in path:
                    value = graph.call_function(operator.getitem, (value, key))
                value.meta = (old := next(placeholders)).meta
                old.replace_all_uses_with(value)
                graph.erase_node(old)
    end: Any = graph.output_node()
    outputs = iter(end.args[0])
    end.args = (tuple(next(outputs) for _ in trees.paths(result)),)
    with graph.inserting_before(end):
        for slot, form in assigned.items():
            graph.call_function(Attribute.set, (slot, trees.unflatten(form, outputs)))  # type: ignore[arg-type]


def _raise_own_error(request: Request) -> None:
    """Tell a wrong call from one that only torch.export cannot follow, by making it."""
    leaves = [x if type(x) is int else inputs.example(x).detach().clone() for x in request.leaves]
    with _isolated(request.model):
        try:
            request.run(trees.unflatten(request.form, iter(leaves))[0])
        except Exception as error:  # of any kind: it is the model's code
            raise InputError(f"the model raises {type(error).__name__}: {error}") from error
