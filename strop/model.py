"""Compiled models, as users hold them."""

import copy
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, Self, TypeAlias

import numpy as np

from strop.errors import InputError, StropError
from strop.lowering import pipeline
from strop.report import Profile, Report
from strop.variants import Variants

_STAGES = ("stablehlo", "kernels", "llvm", "asm")
_PROFILED_CALLS = 5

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


class CompiledModel:
    """What models from every frontend can do. Any number of threads may call one."""

    def __init__(self, variants: Variants) -> None:
        self._variants = variants

    def _with(self, variants: Variants) -> Self:
        model = copy.copy(self)
        model._variants = variants
        return model

    def _variants_for(self, keywords: Mapping[str, Any]) -> Variants:
        return self._variants

    def _call(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        variants = self._variants_for(keywords)
        if redirect := _redirect.get():
            return redirect(variants, arguments, keywords)
        call = variants.bind(arguments, keywords)
        variant, plan = variants.select(call)
        return variant.pack(variant.executable.run(plan, variant.inputs(call)))

    @property
    def report(self) -> Report:
        compiled = self._variants.compiled
        return Report(list(compiled[-1].program.kernels) if compiled else [], len(compiled))

    def ir(self, stage: str = "stablehlo") -> str:
        """Return the latest variant as text: "stablehlo", "kernels", "llvm" or "asm"."""
        if stage not in _STAGES:
            raise StropError(f"the stage {stage!r} is not one of {', '.join(_STAGES)}")
        module = self._variants.latest.module
        return (
            module.text()
            if stage == "stablehlo"
            else pipeline.text(module, self._variants.target, stage)
        )

    def profile(self, /, *arguments: Any, **keywords: Any) -> Profile:
        """Call the model a few times, and return how long each kernel took."""
        variants = self._variants_for(keywords)
        call = variants.bind(arguments, keywords)
        variant, plan = variants.select(call)
        runs = [
            variant.executable.time_launches(plan, variant.inputs(call))
            for _ in range(_PROFILED_CALLS)
        ]
        return Profile(
            list(variant.program.kernels),
            [statistics.median(times) for times in zip(*runs, strict=True)],
        )


class OnnxModel(CompiledModel):
    """Takes and gives numpy arrays."""

    def __init__(self, variants: Variants, output_names: Sequence[str]) -> None:
        super().__init__(variants)
        self.output_names = list(output_names)
        self._feeding: dict[tuple[str, ...], Variants] = {}

    def _with(self, variants: Variants) -> Self:
        model = super()._with(variants)
        model._feeding = {}
        return model

    def _variants_for(self, keywords: Mapping[str, Any]) -> Variants:
        """A call that replaces weights needs programs in which those are inputs."""
        own = self._variants
        source: Any = own.source
        if not keywords or source.overridable.keys().isdisjoint(keywords):
            return own
        names = tuple(name for name in source.overridable if name in keywords)
        if names not in self._feeding:
            axes = [*own._axes, *({} for _ in names)]
            self._feeding[names] = Variants(
                source.feeding(names), axes, own.target, own._threads, own._devices
            )
        return self._feeding[names]

    @property
    def report(self) -> Report:
        report, others = super().report, self._feeding.values()
        return replace(
            report, compilations=report.compilations + sum(len(v.compiled) for v in others)
        )

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        outputs = self._call(arguments, keywords)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any]
    ) -> list[np.ndarray]:
        """Return the named outputs, or all, as onnxruntime's `InferenceSession.run` does."""
        return select_outputs(output_names, self.output_names, self._call((), input_feed))


def select_outputs(names: Sequence[str] | None, known: list[str], outputs: list[Any]) -> list[Any]:
    """Return the outputs with these names, or all of them."""
    if unknown := [name for name in names or () if name not in known]:
        raise InputError(f"the model has the outputs {known}, but not {unknown}")
    return [outputs[known.index(name)] for name in names] if names else outputs
