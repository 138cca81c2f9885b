"""Find a program by its source's bytes, and import the compiler only when more is asked for."""

import ast
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from strop.converters import registry
from strop.errors import DeviceError
from strop.locks import new_lock
from strop.machine import Machine
from strop.model import OnnxModel, redirection
from strop.runtime.executable import Executable
from strop.runtime.program import Program
from strop.variants import Execute, execute

from . import keys, snapshots

Examples: TypeAlias = tuple[Sequence[Any], Mapping[str, Any]]  # by position and by name
Compile: TypeAlias = Callable[..., Any]  # takes a source, its examples and the options

# Other operators may have definitions that are neither in the source nor in a package that we know.
_DOMAINS = ("aten::", "prim::", "onnx::", "ai.onnx.ml::", "com.microsoft::")
_CONTAINERS = {"list": list, "tuple": tuple}


class _Unfit(Exception):
    """Only the whole model can deal with this."""


def compile_or_recall(
    compile: Compile, source: Any, examples: Examples | None, options: Any, machine: Machine
) -> Any:
    """Return what `compile` does, without calling it if the cache knows this source."""
    assert machine.cache is not None
    try:
        options = _literal(options)
        if machine.devices or not registry.is_stock() or not (snapshot := snapshots.take(source)):
            raise _Unfit
        key = _key(snapshot, examples, options, machine)
    except _Unfit:
        key = None
    if key is None:
        return compile(source, examples, **options)
    assert snapshot is not None
    if stored := machine.cache.load(key, {}):
        original = source if snapshot.is_module else None
        later = partial(_restore, compile, snapshot, original, _copied(examples), options)
        try:
            return Shortcut(*stored, machine, later).deferred_model()
        except DeviceError:  # it is for another machine, which is an error only in a call
            pass
    model = compile(source, examples, **options)
    notes = _notes(model, snapshot.framework)
    # The source or the converters may have changed while it compiled.
    if notes and registry.is_stock() and snapshots.take(source) == snapshot:
        machine.cache.store(key, model._latest()[0].program, machine.threads, notes)
    return model


class Shortcut:
    """Runs the calls that a model's first program covers, and makes the model for all else."""

    def __init__(
        self, program: Program, notes: Any, machine: Machine, make: Callable[[], Any]
    ) -> None:
        self._executable, self._notes = Executable(program, machine.threads), notes
        self._names = [x.name for x in program.inputs]
        self._dtypes = [x.dtype for x in program.inputs]
        self._machine, self._lock = machine, new_lock()
        self._make: Callable[[], Any] | None = make
        self._to_array, self._to_tensor = _conversions(notes["framework"])

    def deferred_model(self) -> Any:
        if self._notes["framework"] == "onnx":
            model = OnnxModel._deferred(self, self._machine)
            model._start(self._names, self._notes["outputs"])
            return model
        from strop.torch_model import TorchModel

        return TorchModel._deferred(self, self._machine)

    def model(self) -> Any:
        """Return the model that compiling would have given."""
        with self._lock:
            if self._make:
                self._model, self._make = self._make(), None  # the snapshot goes with it
            return self._model

    def __call__(self, arguments: Sequence[Any], keywords: Mapping[str, Any], run: Execute) -> Any:
        """Return the result, or None if the model must take the call."""
        names = self._names[len(arguments) :]
        if keywords.keys() != set(names) or run is not execute or redirection():
            return None
        try:
            arrays = [*map(self._to_array, (*arguments, *(keywords[name] for name in names)))]
        except _Unfit:
            return None
        if [x.dtype for x in arrays] != self._dtypes:
            return None
        if (plan := self._executable.plan(tuple([x.shape for x in arrays]))) is None:
            return None
        outputs = self._executable.run(plan, arrays)
        return _filled(self._notes["result"], [*map(self._to_tensor, outputs)])


def _key(
    snapshot: snapshots.Snapshot, examples: Examples | None, options: Any, machine: Machine
) -> str:
    """The examples' values are not in it: a program that depends on them gets no shortcut."""
    to_array, _ = _conversions(snapshot.framework)
    inputs = examples and [
        (name, (array := to_array(x)).dtype.str, array.shape)
        for name, x in (*enumerate(examples[0]), *examples[1].items())
    ]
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


def _restore(
    compile: Compile, snapshot: snapshots.Snapshot, original: Any, examples: Any, options: Any
) -> Any:
    # Saving a module changes the lines that its nodes are said to come from.
    is_intact = original is not None and snapshots.take(original) == snapshot
    with registry.stock_only():  # as when the user compiled
        model = compile(original if is_intact else snapshot.restored(), examples, **options)
    if original is not None:
        model._capture.original = original
    return model


def _notes(model: Any, framework: str) -> Any:
    """Return what a shortcut needs beside the program, or None if a call involves more."""
    every, notes = model._every_variants(), {"framework": framework}
    if len(every) != 1 or len(every[0].compiled) != 1 or model.report.fallbacks:
        return None
    source, (variant,) = every[0].source, every[0].compiled
    if framework == "onnx":
        parameters, notes["outputs"] = source.parameters, model.output_names
    else:
        parameters, original = source.graph.parameters, model._capture.original
        if not hasattr(original, "inlined_graph") or source.graph.state:
            return None
        if getattr(original, "training", False):  # it may come with a warning
            return None
    inputs, outputs = variant.program.inputs, variant.program.outputs
    if not (
        variant.is_plain
        and [x.name for x in inputs] == [x.name for x in parameters]
        and all(x.dtype.isbuiltin == 1 for x in (*inputs, *outputs))
        and all(schema.startswith(_DOMAINS) for schema in source.census()[0])
    ):
        return None
    try:
        return notes | {"result": _template(variant.pack([*map(np.array, range(len(outputs)))]))}
    except _Unfit:
        return None


def _template(result: Any) -> Any:
    """Return as JSON a result whose tensors hold their positions among the outputs."""
    if type(result) in _CONTAINERS.values():
        return [type(result).__name__, *map(_template, result)]
    if type(result) is dict and all(type(name) is str for name in result):
        return {name: _template(item) for name, item in result.items()}
    if not hasattr(result, "__dlpack__"):
        raise _Unfit
    return int(result)


def _filled(template: Any, outputs: Sequence[Any]) -> Any:
    if isinstance(template, int):
        return outputs[template]
    if isinstance(template, dict):
        return {name: _filled(item, outputs) for name, item in template.items()}
    return _CONTAINERS[template[0]]([_filled(item, outputs) for item in template[1:]])


def _conversions(framework: str) -> tuple[Callable[[Any], np.ndarray], Callable[[Any], Any]]:
    """Return the functions from the framework's ordinary tensors to arrays, and back."""
    if framework == "onnx":
        return _ordinary, np.asarray
    try:
        import torch
    except ImportError:
        raise _Unfit from None

    def to_array(x: Any) -> np.ndarray:
        if type(x) is not torch.Tensor or not x.is_cpu:
            raise _Unfit
        try:
            return _ordinary(x.numpy(force=True))
        except (RuntimeError, TypeError):
            raise _Unfit from None

    return to_array, torch.from_numpy


def _ordinary(x: Any) -> np.ndarray:
    if type(x) is not np.ndarray:
        raise _Unfit
    return x if x.flags.c_contiguous and x.flags.aligned else x.copy()
