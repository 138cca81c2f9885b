"""Compiled models, as users hold them."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Protocol, Self, TypeAlias, TypeVar

import numpy as np

from strop.errors import StropError
from strop.jit.options import Machine
from strop.jit.programs import Programs
from strop.jit.recompile_limit import TooManyVariants
from strop.jit.stages import Stage
from strop.jit.variants import Execute, Variant, Variants, execute
from strop.runtime import saved
from strop.runtime.forms import require_feed, select_outputs
from strop.runtime.native.host import CallPlan
from strop.runtime.repeats import Repeats, key_of
from strop.runtime.report import Fallback, Profile, Report, record
from strop.support import limits
from strop.support.locks import fork_waits

if TYPE_CHECKING:  # a model from a cache may never need the compiler
    from strop.frontends.source import Call
    from strop.models.cached import Shortcut

NOTHING_COMPILED = "nothing is compiled yet: give example inputs, or call the model"

Redirect: TypeAlias = Callable[[Variants, Sequence[Any], Mapping[str, Any]], Any]
_redirect: ContextVar[Redirect | None] = ContextVar("redirect", default=None)
redirection = _redirect.get


@contextmanager
def calls_redirected(redirect: Redirect) -> Iterator[None]:
    """Have this thread's calls of compiled models go to `redirect`, and run no program."""
    token = _redirect.set(redirect)
    try:
        yield
    finally:
        _redirect.reset(token)


class Arity(NamedTuple):
    """How many arguments a call may have by position, and the names of the others."""

    least: int
    most: int
    names: Sequence[str] = ()


class _Movable(Protocol):
    @property
    def programs(self) -> Programs: ...

    def on(self, machine: Machine) -> Self: ...


Parts = TypeVar("Parts", bound=_Movable)  # all of a model that needs the compiler


class CompiledModel(ABC, Generic[Parts]):
    """What models from every frontend can do. Any number of threads may call one."""

    def __init__(
        self, machine: Machine, parts: Parts | None, shortcut: Shortcut | None = None
    ) -> None:
        """A model from the cache has a shortcut instead, which makes the parts when needed."""
        self._machine, self._made, self._shortcut = machine, parts, shortcut
        self._options: Mapping[str, Any] = {}  # those of `strop.compile` that hold on any machine

    def _parts(self) -> Parts:
        if self._made is None:
            assert self._shortcut is not None
            self._made = self._shortcut.model()._parts()
        return self._made

    def _on(self, machine: Machine) -> Self:
        """Return the same programs, to run through another driver."""
        model = copy.copy(self)
        model._machine, model._made, model._shortcut = machine, self._parts().on(machine), None
        return model

    @abstractmethod
    def _call(
        self, arguments: Sequence[Any], keywords: Mapping[str, Any], run: Execute = execute
    ) -> Any:
        """Call the model, with `run` to run each of its programs."""

    @abstractmethod
    def _all_variants(self) -> Sequence[Variants]: ...

    @abstractmethod
    def _latest(self) -> Sequence[Variant | Fallback]:
        """Return what the kind of call that was compiled last runs, in order."""

    @abstractmethod
    def _arity(self) -> Arity: ...

    @property
    def report(self) -> Report:
        steps = self._latest()
        return Report(
            [k for step in steps if isinstance(step, Variant) for k in step.program.kernels],
            self._parts().programs.compilations,
            [step for step in steps if isinstance(step, Fallback)],
            sum(isinstance(step, Variant) for step in steps),
        )

    @fork_waits()
    def ir(self, stage: str = "stablehlo") -> str:
        """Return the latest variant as text, as it is at one stage of the compiler.

        In order, the stages are "stablehlo", "graph", each graph pass by its name, "schedule",
        "kernels", "llvm" and "asm". "passes" gives the graph after every pass, under its name.
        "schedule" lists the kernels, with the operators that each fused, its loops and its tiles.
        """
        from strop.lowering import pipeline

        if stage not in list(Stage):
            raise StropError(f"the stage {stage!r} is not one of {', '.join(Stage)}")
        if not (modules := [step.module for step in self._latest() if isinstance(step, Variant)]):
            raise StropError(NOTHING_COMPILED)
        target = self._machine.target
        return "\n".join(
            m.standalone_text() if stage == "stablehlo" else pipeline.text(m, target, stage)
            for m in modules
        )

    def profile(self, /, *arguments: Any, **keywords: Any) -> Profile:
        """Call the model, and return how long each kernel takes."""
        profile = Profile([], [])

        def timing(variant: Variant, plan: CallPlan, call: Call) -> Any:
            record(profile, variant.runner, plan, call.arrays)
            return execute(variant, plan, call)

        self._call(arguments, keywords, timing)
        return profile

    @fork_waits()
    def save(self, path: str | PathLike[str]) -> None:
        """Write the programs so far to a file for `strop.load`, which is replaced only whole."""
        from strop.export.archive import describe

        saved.save(describe(self), path, self._machine.threads)

    @fork_waits()
    def export(self, directory: str | PathLike[str], name: str = "net") -> None:
        """Write a C library: a header, an object file, the weights and an example."""
        from strop.export.c import export

        export(self, directory, name)

    @fork_waits()
    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds what `save` writes, and so comes back as a loaded model."""
        from strop.export.archive import describe

        return saved.unpickled, saved.pickled(describe(self), self._machine.threads)

    def __copy__(self) -> Self:
        model = object.__new__(type(self))
        vars(model).update(vars(self))
        return model

    def __deepcopy__(self, memo: Any) -> Self:
        """Programs and weights never change, so copies share them."""
        return copy.copy(self)


class WholeModel(CompiledModel[Variants]):
    """A model that is one program for each call."""

    @property
    def _variants(self) -> Variants:
        return self._parts()

    def _variants_for(self, keywords: Mapping[str, Any]) -> Variants:
        return self._made or self._parts()

    def _arity(self) -> Arity:
        count = len(self._variants.source.parameters)
        return Arity(count, count)

    def _call(
        self, arguments: Sequence[Any], keywords: Mapping[str, Any], run: Execute = execute
    ) -> Any:
        variants = self._variants_for(keywords)
        if redirect := redirection():
            return redirect(variants, arguments, keywords)
        return variants.run(variants.bind(arguments, keywords), run)

    def _all_variants(self) -> Sequence[Variants]:
        return [self._variants]

    def _latest(self) -> Sequence[Variant]:
        return self._variants.compiled[-1:]


class OnnxModel(WholeModel):
    """Takes and gives numpy arrays."""

    def __init__(
        self,
        machine: Machine,
        parts: Variants | None,
        input_names: Sequence[str],
        output_names: Sequence[str],
        shortcut: Shortcut | None = None,
    ) -> None:
        super().__init__(machine, parts, shortcut)
        self._input_names, self._output_names = dict.fromkeys(input_names), list(output_names)
        self._feeding: dict[tuple[str, ...], Variants] = {}
        self._repeats = Repeats()

    @property
    def input_names(self) -> list[str]:
        return list(self._input_names)

    @property
    def output_names(self) -> list[str]:
        return list(self._output_names)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        outputs = self._by_name(arguments, keywords) if keywords else self._by_position(arguments)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any]
    ) -> list[np.ndarray]:
        """Return the named outputs, or all, as onnxruntime's `InferenceSession.run` does."""
        names = self._input_names
        if type(input_feed) is not dict:
            require_feed(input_feed)
        if input_feed.keys() == names.keys():
            outputs = self._by_position([input_feed[name] for name in names])
        else:
            outputs = self._call((), input_feed)
        if output_names is None:
            return outputs
        return select_outputs(output_names, self._output_names, outputs)

    def _by_name(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> list[Any]:
        rest = list(self._input_names)[len(arguments) :]
        if keywords.keys() != set(rest):
            return self._call(arguments, keywords)
        return self._by_position([*arguments, *[keywords[name] for name in rest]])

    def _by_position(self, arguments: Sequence[Any]) -> list[Any]:
        if (repeat := self._repeats.get(key_of(arguments))) and not redirection():
            return repeat(arguments)
        if self._shortcut and (outputs := self._shortcut(arguments, {}, self._repeats)):
            return outputs

        def noting(variant: Variant, plan: CallPlan, call: Call) -> Any:
            outputs = execute(variant, plan, call)
            is_flat = not call.structure and all(type(x) is np.ndarray for x in outputs)
            if is_flat and variant.is_plain:
                self._repeats.note(arguments, call.arrays, partial(variant.executable.run, plan))
            return outputs

        return self._call(arguments, {}, noting)

    def _variants_for(self, keywords: Mapping[str, Any]) -> Variants:
        """A call that replaces weights needs programs in which those are inputs."""
        own = self._made or self._parts()
        source: Any = own.source
        if not keywords or keywords.keys().isdisjoint(getattr(source, "overridable", ())):
            return own
        names = tuple(name for name in source.overridable if name in keywords)
        if names not in self._feeding:
            if len(self._feeding) >= limits.VARIANTS:
                raise TooManyVariants("which initializers are fed")
            variants = Variants(source.feeding(names), own.axes, own.machine, own.programs)
            self._feeding.setdefault(names, variants)
        return self._feeding[names]

    def _all_variants(self) -> Sequence[Variants]:
        return [self._variants, *self._feeding.values()]

    def _on(self, machine: Machine) -> Self:
        model = super()._on(machine)
        model._feeding, model._repeats = {}, Repeats()
        return model
