"""Find a program by its source's bytes, and import the compiler only when more is asked for."""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict

import numpy as np

from strop.converters import registry
from strop.errors import DeviceError, InputError
from strop.jit.cache import keys, snapshots
from strop.jit.examples import Examples
from strop.jit.options import Machine
from strop.models.base import OnnxModel, redirection
from strop.runtime import forms
from strop.runtime.native.executable import Executable
from strop.runtime.program import Program
from strop.runtime.repeats import Repeats
from strop.support.arrays import dense
from strop.support.locks import fork_waits, new_lock

if TYPE_CHECKING:
    from strop.models.pytorch import TorchFunction

Model: TypeAlias = "OnnxModel | TorchFunction"
Compile: TypeAlias = Callable[..., Model]  # takes a source, its examples and the options
_ToArrays: TypeAlias = Callable[[Sequence[Any]], list[np.ndarray]]

# Other operators may have definitions that are neither in the source nor in a package that we know.
_DOMAINS = ("aten::", "prim::", "onnx::", "ai.onnx.ml::", "com.microsoft::")


class _Notes(TypedDict):
    """What a shortcut needs beside the program."""

    framework: str
    output_names: Sequence[str]  # only ONNX has them
    result: forms.Form


class _Unfit(Exception):
    """Only the whole model can deal with this."""


def compile_or_recall(
    compile: Compile, source: Any, examples: Examples | None, options: Any, machine: Machine
) -> Model:
    """Return what `compile` does, without calling it if the cache knows this source."""
    assert machine.cache is not None
    if machine.devices or not registry.is_stock() or not (snapshot := snapshots.take(source)):
        return compile(source, examples, **options)
    key = None
    with suppress(_Unfit):
        options = _literal(options)
        key = _key(snapshot, examples, options, machine)
    if key and (stored := machine.cache.load(key, {})):
        later = partial(_restore, compile, _copied(examples), options)
        with suppress(DeviceError):  # it is for another machine, which is an error only in a call
            if snapshot.framework == "onnx":
                return Shortcut(*stored, machine, lambda: later(snapshot.restored())).onnx_model()
            return _torch_model(Shortcut(*stored, machine), later, source, snapshot, machine)
    model = compile(source, examples, **options)
    notes = key and _notes(model)
    # The source or the converters may have changed while it compiled.
    if key and notes and registry.is_stock() and snapshots.take(source) == snapshot:
        program = model._all_variants()[0].compiled[0].program
        machine.cache.store(key, program, machine.threads, notes)
    return model


class Shortcut:
    """Runs the calls that a model's first program covers, and makes the model for all else."""

    def __init__(
        self,
        program: Program,
        notes: _Notes,
        machine: Machine,
        make: Callable[[], Model] | None = None,
    ) -> None:
        self._executable, self._notes = Executable(program, machine.threads), notes
        self._names = [x.name for x in program.inputs]
        self._dtypes = [x.dtype for x in program.inputs]
        self._machine, self._lock = machine, new_lock()
        self._make: Callable[[], Model] | None = make
        self._to_arrays, self._to_tensor = _conversions(notes["framework"])
        self._fill = forms.filler(notes["result"])

    def onnx_model(self) -> OnnxModel:
        return OnnxModel(self._machine, None, self._names, self._notes["output_names"], self)

    def model(self) -> Any:
        """Return the model that compiling would have given."""
        with fork_waits(), self._lock:
            if self._make:
                self._model, self._make = self._make(), None  # the snapshot goes with it
            return self._model

    def __call__(
        self, arguments: Sequence[Any], keywords: Mapping[str, Any], repeats: Repeats | None = None
    ) -> Any:
        """Return the result, or None if the model must take the call."""
        if keywords:
            if keywords.keys() != set(names := self._names[len(arguments) :]):
                return None
            arguments = [*arguments, *[keywords[name] for name in names]]
        if redirection():
            return None
        try:
            arrays = self._to_arrays(arguments)
        except _Unfit:
            return None
        if [x.dtype for x in arrays] != self._dtypes:
            return None
        if (plan := self._executable.plan(tuple([x.shape for x in arrays]))) is None:
            return None
        outputs = self._executable.run(plan, arrays)
        result = self._fill([*map(self._to_tensor, outputs)])
        if repeats is not None and [*map(id, result)] == [*map(id, outputs)]:
            repeats.note(arguments, arrays, partial(self._executable.run, plan))
        return result


def _key(
    snapshot: snapshots.Snapshot, examples: Examples | None, options: Any, machine: Machine
) -> str:
    """The examples' values are not in it: a program that depends on them gets no shortcut."""
    to_arrays, _ = _conversions(snapshot.framework)
    inputs = examples and (
        list(examples[1]),
        [(x.dtype.str, x.shape) for x in to_arrays([*examples[0], *examples[1].values()])],
    )
    files = [(name, keys.digest(content)) for name, content in snapshot.external.items()]
    source = (
        keys.package(snapshot.framework),
        snapshot.is_module,
        keys.digest(snapshot.content),
        files,
    )
    default = snapshot.framework == "torch" and str(sys.modules["torch"].get_default_dtype())
    return keys.key(machine.target, source, inputs, options, default)


def _literal(value: Any) -> Any:
    """Return a copy, if its `repr` tells all of it."""
    try:
        if (copied := ast.literal_eval(repr(value))) == value:
            return copied
    except (SyntaxError, ValueError):
        pass
    raise _Unfit


def _copied(examples: Examples | None) -> Examples | None:
    def copied(x: Any) -> Any:
        return x.copy() if isinstance(x, np.ndarray) else x.detach().clone()

    return examples and (
        [*map(copied, examples[0])],
        {n: copied(x) for n, x in examples[1].items()},
    )


def _torch_model(
    run: Shortcut,
    later: Callable[[Any], Model],
    source: Any,
    snapshot: snapshots.Snapshot,
    machine: Machine,
) -> Model:
    from strop.models.pytorch import TorchModel
    from strop.models.stored import StoredCalls

    def read() -> Any:
        module = snapshot.restored()
        for parameter in module.parameters():  # as those of any file are
            parameter.requires_grad_(False)
        return module

    original = source if snapshot.is_module else None
    return TorchModel(original, machine, StoredCalls(run, later, original, read))


def _restore(compile: Compile, examples: Examples | None, options: Any, source: Any) -> Model:
    with registry.stock_only():  # as when the user compiled
        with suppress(InputError):  # a module may have changed, so that they no longer fit
            return compile(source, examples, **options)
        return compile(source, None, **options)


def _notes(model: Model) -> _Notes | None:
    """Return None if a call involves more than running one program."""
    every = model._all_variants()
    if len(every) != 1 or len(every[0].compiled) != 1 or model.report.fallbacks:
        return None
    source: Any = every[0].source
    (variant,) = every[0].compiled
    inputs, outputs = variant.program.inputs, variant.program.outputs
    if isinstance(model, OnnxModel):
        parameters, output_names = source.parameters, model.output_names
    else:
        parameters, output_names, original = source.graph.parameters, [], model._capture.original
        if not hasattr(original, "inlined_graph") or source.graph.state:
            return None
        if getattr(original, "training", False):  # it may come with a warning
            return None
    if not (
        variant.is_plain
        and [x.name for x in inputs] == [x.name for x in parameters]
        and all(x.dtype.isbuiltin == 1 for x in inputs + outputs)
        and all(schema.startswith(_DOMAINS) for schema in source.census()[0])
        and _is_builtin(result := variant.pack([*map(np.array, range(len(outputs)))]))
    ):
        return None
    form = forms.form_of(result, lambda x: forms.Leaf(int(x)))
    return _Notes(framework=source.framework, output_names=output_names, result=form)


def _is_builtin(result: Any) -> bool:
    """Return whether it is tensors in such containers as a form rebuilds exactly."""
    if type(result) in (list, tuple):
        return all(map(_is_builtin, result))
    if type(result) is dict:
        return all(type(name) is str and _is_builtin(item) for name, item in result.items())
    return hasattr(result, "__dlpack__")


def _conversions(framework: str) -> tuple[_ToArrays, Callable[[Any], Any]]:
    """Return the functions from the framework's tensors to arrays, and from an array back."""
    if framework == "onnx":
        return _ordinary, np.asarray
    try:
        from strop.support.tensors import detached_views, to_tensor
    except ImportError:
        raise _Unfit from None
    return lambda values: _ordinary(detached_views(values)), to_tensor


def _ordinary(values: Sequence[Any] | None) -> list[np.ndarray]:
    if values is None or not {np.ndarray}.issuperset(map(type, values)):
        raise _Unfit
    return [*map(dense, values)]
