"""Compiled models, as users hold them."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property, partial
from os import PathLike
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np

from strop.errors import StropError
from strop.machine import Machine
from strop.report import Fallback, Profile, Report
from strop.runtime import saved
from strop.runtime.forms import select_outputs
from strop.runtime.host import CallPlan
from strop.runtime.repeats import Repeats, key_of
from strop.variants import Execute, Variant, Variants, execute

if TYPE_CHECKING:  # a model from a cache may never need the compiler
    from strop.caching.shortcuts import Shortcut
    from strop.frontends.source import Call

_STAGES = ("stablehlo", "kernels", "llvm", "asm")

Redirect: TypeAlias = Callable[[Variants, Sequence[Any], Mapping[str, Any]], Any]
_redirect: ContextVar[Redirect | None] = ContextVar("redirect", default=None)


@contextmanager
def calls_redirected(redirect: Redirect) -> Iterator[None]:
    """Have this thread's calls of compiled models go to `redirect`, and run no program."""
    token = _redirect.set(redirect)
    try:
        yield
    finally:
        _redirect.reset(token)


def redirection() -> Redirect | None:
    return _redirect.get()


class CompiledModel(ABC):
    """What models from every frontend can do. Any number of threads may call one."""

    _machine: Machine
    _shortcut: Shortcut | None = None

    @classmethod
    def _deferred(cls, shortcut: Shortcut, machine: Machine) -> Self:
        """Return a model that takes its parts from the shortcut's, once it needs them."""
        model = cls.__new__(cls)
        model._shortcut, model._machine = shortcut, machine
        return model

    def _whole(self) -> Any:
        assert self._shortcut is not None
        return self._shortcut.model()

    @abstractmethod
    def _call(
        self, arguments: Sequence[Any], keywords: Mapping[str, Any], run: Execute = execute
    ) -> Any:
        """Call the model, with `run` to run each of its programs."""

    @abstractmethod
    def _on(self, machine: Machine) -> Self:
        """Return the same programs, to run through another driver."""

    @abstractmethod
    def _every_variants(self) -> Sequence[Variants]: ...

    @abstractmethod
    def _latest(self) -> Sequence[Variant | Fallback]:
        """Return what the kind of call that was compiled last runs, in order."""

    @abstractmethod
    def _given(self) -> tuple[range, Sequence[str]]:
        """Return how many arguments a call may have by position, and the names of the others."""

    @property
    def report(self) -> Report:
        steps = self._latest()
        return Report(
            [k for step in steps if isinstance(step, Variant) for k in step.program.kernels],
            sum(not v.is_from_cache for each in self._every_variants() for v in each.compiled),
            [step for step in steps if isinstance(step, Fallback)],
            sum(isinstance(step, Variant) for step in steps),
        )

    def ir(self, stage: str = "stablehlo") -> str:
        """Return the latest variant as text: "stablehlo", "kernels", "llvm" or "asm"."""
        from strop.lowering import pipeline

        if stage not in _STAGES:
            raise StropError(f"the stage {stage!r} is not one of {', '.join(_STAGES)}")
        if not (modules := [step.module for step in self._latest() if isinstance(step, Variant)]):
            raise StropError("nothing is compiled yet: give example inputs, or call the model")
        target = self._machine.target
        return "\n".join(
            m.text() if stage == "stablehlo" else pipeline.text(m, target, stage) for m in modules
        )

    def profile(self, /, *arguments: Any, **keywords: Any) -> Profile:
        """Call the model, and return how long each kernel takes."""
        profile = Profile([], [])

        def timing(variant: Variant, plan: CallPlan, call: Call) -> Any:
            profile.add(variant.program, variant.executable, plan, variant.inputs(call))
            return execute(variant, plan, call)

        self._call(arguments, keywords, timing)
        return profile

    def save(self, path: str | PathLike[str]) -> None:
        """Write the programs so far to a file for `strop.load`, which is replaced only whole."""
        from strop.shipping import describe

        saved.save(describe(self), path, self._machine.threads)

    def export(self, directory: str | PathLike[str], name: str = "net") -> None:
        """Write a C library: a header, an object file, the weights and an example."""
        from strop.exporting import export

        export(self, directory, name)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds what `save` writes, and so comes back as a loaded model."""
        from strop.shipping import describe

        return saved.unpickled, saved.pickled(describe(self), self._machine.threads)

    def __copy__(self) -> Self:
        model = object.__new__(type(self))
        vars(model).update(vars(self))
        return model

    def __deepcopy__(self, memo: Any) -> Self:
        """Programs and weights never change, so copies share them."""
        return copy.copy(self)


class WholeModel(CompiledModel):
    """A model that is one program for each call."""

    def __init__(self, variants: Variants) -> None:
        self._variants, self._machine = variants, variants.machine

    @cached_property
    def _variants(self) -> Variants:
        return self._whole()._variants

    def _variants_for(self, keywords: Mapping[str, Any]) -> Variants:
        return self._variants

    def _given(self) -> tuple[range, Sequence[str]]:
        count = len(self._variants.source.parameters)
        return range(count, count + 1), ()

    def _call(
        self, arguments: Sequence[Any], keywords: Mapping[str, Any], run: Execute = execute
    ) -> Any:
        if self._shortcut and (result := self._shortcut(arguments, keywords, run)) is not None:
            return result
        variants = self._variants_for(keywords)
        if redirect := _redirect.get():
            return redirect(variants, arguments, keywords)
        return variants.run(variants.bind(arguments, keywords), run)

    def _on(self, machine: Machine) -> Self:
        model = copy.copy(self)
        model._variants, model._machine = self._variants.on(machine), machine
        return model

    def _every_variants(self) -> Sequence[Variants]:
        return [self._variants]

    def _latest(self) -> Sequence[Variant]:
        return self._variants.compiled[-1:]


class OnnxModel(WholeModel):
    """Takes and gives numpy arrays."""

    def __init__(self, variants: Variants, output_names: Sequence[str]) -> None:
        super().__init__(variants)
        self._start([each.name for each in variants.source.parameters], output_names)

    def _start(self, input_names: Sequence[str], output_names: Sequence[str]) -> None:
        self._input_names, self.output_names = dict.fromkeys(input_names), list(output_names)
        self._feeding: dict[tuple[str, ...], Variants] = {}
        self._repeats = Repeats()

    def _on(self, machine: Machine) -> Self:
        model = super()._on(machine)
        model._feeding, model._repeats = {}, Repeats()
        return model

    def _variants_for(self, keywords: Mapping[str, Any]) -> Variants:
        """A call that replaces weights needs programs in which those are inputs."""
        own = self._variants
        source: Any = own.source
        if not keywords or source.overridable.keys().isdisjoint(keywords):
            return own
        names = tuple(name for name in source.overridable if name in keywords)
        if names not in self._feeding:
            self._feeding[names] = Variants(source.feeding(names), own.axes, own.machine)
        return self._feeding[names]

    def _every_variants(self) -> Sequence[Variants]:
        return [self._variants, *self._feeding.values()]

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        outputs = self._call(arguments, keywords) if keywords else self._by_position(arguments)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _by_position(self, arguments: Sequence[Any]) -> list[Any]:
        if (repeat := self._repeats.get(key_of(arguments))) and not _redirect.get():
            return repeat(arguments)
        if self._shortcut and (result := self._shortcut(arguments, {}, execute)) is not None:
            return result

        def noting(variant: Variant, plan: CallPlan, call: Call) -> Any:
            outputs = execute(variant, plan, call)
            is_flat = not call.structure and all(type(x) is np.ndarray for x in outputs)
            if is_flat and variant.is_plain:
                self._repeats.note(arguments, call.arrays, partial(variant.executable.run, plan))
            return outputs

        return self._call(arguments, {}, noting)

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any]
    ) -> list[np.ndarray]:
        """Return the named outputs, or all, as onnxruntime's `InferenceSession.run` does."""
        names = self._input_names
        if input_feed.keys() == names.keys():
            outputs = self._by_position([input_feed[name] for name in names])
        else:
            outputs = self._call((), input_feed)
        return select_outputs(output_names, self.output_names, outputs) if output_names else outputs
