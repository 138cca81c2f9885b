"""Make the model for a source: by compiling, or from a cache that knows the source's bytes.

A model from the cache imports the compiler only when it is asked for more than its programs.
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from strop.converters import registry
from strop.errors import DeviceError, InputError, ModelError
from strop.jit.cache import keys, snapshots
from strop.jit.cache.snapshots import Snapshot
from strop.jit.options import Examples, Machine
from strop.jit.recordings import Recording, Unfit
from strop.jit.sources import compile_source
from strop.jit.variants import Variants
from strop.runtime.archive import Archive
from strop.runtime.interface import NamedCall
from strop.runtime.manifest import ARRAYS
from strop.runtime.saved import SavedModel

from .arrays import OnnxModel
from .base import CompiledModel
from .recalled import Recalled
from .recorder import Kept, Recorder


def model_of(jit: Any) -> CompiledModel[Any]:
    """Wrap what `compile_source` gives."""
    if isinstance(jit, Variants):
        source: Any = jit.source
        names = [p.name for p in source.parameters], source.output_names
        return OnnxModel(jit.machine, jit, *names, getattr(source, "edges", None))
    from .pytorch import wrap

    return wrap(jit.capture.original, jit.machine, jit)


def compile_or_recall(
    source: Any, examples: Examples | None, options: Any, machine: Machine
) -> CompiledModel[Any]:
    assert machine.cache is not None
    snapshot = None if machine.devices or not registry.is_stock() else snapshots.take(source)
    try:
        if snapshot is None:
            raise Unfit
        key = _key(snapshot, examples, options := _literal(options), machine)
    except Unfit:
        return model_of(compile_source(source, examples, machine=machine, **options))
    compile: Callable[..., Any] = partial(compile_source, machine=machine, **options)
    kept = machine.cache.load(key)
    if (programs := kept and _loaded(kept, snapshot, machine)) and _covers(programs, examples):
        later = partial(_compile_later, compile, _copied(examples))
        current = partial(_confirmed, snapshot, kept.recording, programs, machine.threads)
        if snapshot.framework == "torch":
            return _recalled_module(programs, later, current, machine)
        return _recalled_onnx(programs, later, current, machine, Recorder(machine.cache, key, kept))
    model = model_of(jit := compile(source, examples))
    recorder = Recorder(machine.cache, key, None)
    recorder.compiled(jit, snapshot)
    recorder.update(model)
    if isinstance(model, OnnxModel):  # a PyTorch model may change before its next variant
        model._recorder = recorder
    return model


def _loaded(kept: Kept, snapshot: Snapshot, machine: Machine) -> SavedModel | None:
    if (entries := kept.recording.entries(snapshot, machine.threads)) is None:
        return None
    try:
        return SavedModel(Archive(ARRAYS, [entries], kept.model), machine.threads)
    except DeviceError:  # it is for another machine, which is an error only in a call
        return None


def _covers(programs: SavedModel, examples: Examples | None) -> bool:
    """Examples of the same shapes may have other values, and even wrong ones."""
    if examples is None or not any(variant.value_guards for variant in programs._variants):
        return True
    named = dict(zip(programs._positional, examples[0], strict=False)) | dict(examples[1])
    return programs._dispatcher.find(NamedCall(named, loosely=False)) is not None


def _confirmed(
    snapshot: Snapshot, recording: Recording, programs: SavedModel, threads: int
) -> Snapshot:
    """Return the source, or raise if its files no longer hold what the programs were made of."""
    try:
        snapshot.check()
    except ModelError:  # it may only have been touched, or saved again as it was
        now, loaded = snapshot.again(), [variant.program for variant in programs._variants]
        if now is None or not recording.gives(now, loaded, threads):
            raise
        return now
    return snapshot


def _recalled_onnx(
    programs: SavedModel,
    later: Callable[[Any], Any],
    current: Callable[[], Snapshot],
    machine: Machine,
    recorder: Recorder,
) -> OnnxModel:
    def variants() -> Variants:
        compiled = later((snapshot := current()).restored())
        compiled.seeds.follow(programs._seeds)
        recorder.compiled(compiled, snapshot)
        return compiled

    names = programs._positional, programs.output_names
    model = OnnxModel(machine, Recalled(programs, variants), *names)
    model._recorder = recorder
    return model


def _recalled_module(
    programs: SavedModel,
    later: Callable[[Any], Any],
    current: Callable[[], Snapshot],
    machine: Machine,
) -> CompiledModel[Any]:
    from .pytorch import TorchModel
    from .stored import StoredModule

    def read() -> Any:
        module = current().restored()
        for parameter in module.parameters():  # as those of any file are
            parameter.requires_grad_(False)
        return module

    return TorchModel(None, machine, StoredModule(programs, later, None, read))


def _compile_later(compile: Callable[..., Any], examples: Examples | None, source: Any) -> Any:
    with registry.stock_only():  # as when the user compiled
        with suppress(InputError):  # a module may have changed, so that they no longer fit
            return compile(source, examples)
        return compile(source)


def _key(snapshot: Snapshot, examples: Examples | None, options: Any, machine: Machine) -> str:
    """The examples' values are not in it: a program that depends on them has a guard."""
    to_arrays = partial(_arrays, snapshot.framework)
    inputs = examples and (
        list(examples[1]),
        [(x.dtype, x.shape) for x in to_arrays([*examples[0], *examples[1].values()])],
    )
    source = keys.package(snapshot.framework), snapshot.structure
    default = snapshot.framework == "torch" and str(sys.modules["torch"].get_default_dtype())
    return keys.program_key(machine.target, source, inputs, options, default)


def _literal(value: Any) -> Any:
    """Return a copy, if its `repr` tells all of it."""
    try:
        if (copied := ast.literal_eval(repr(value))) == value:
            return copied
    except (SyntaxError, ValueError):
        pass
    raise Unfit


def _copied(examples: Examples | None) -> Examples | None:
    def copied(x: Any) -> Any:
        return x.copy() if isinstance(x, np.ndarray) else x.detach().clone()

    return examples and (
        [*map(copied, examples[0])],
        {n: copied(x) for n, x in examples[1].items()},
    )


def _arrays(framework: str, values: Sequence[Any] | None) -> Sequence[np.ndarray]:
    if framework == "torch":
        try:
            from strop.support.tensors import detached_views
        except ImportError:
            raise Unfit from None
        values = detached_views(values or ())
    if values is None or not {np.ndarray}.issuperset(map(type, values)):
        raise Unfit
    return values
