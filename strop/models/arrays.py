"""Compiled models that take and give numpy arrays, and are one program for each call."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Self, TypeVar

from strop.converters import registry
from strop.edges import ONLY_NUMBERS, Edges
from strop.errors import UnsupportedError
from strop.export.arrays import describe_onnx
from strop.export.description import Description
from strop.jit.options import Machine
from strop.jit.recompile_limit import TooManyVariants
from strop.jit.variants import Arity, Variants
from strop.runtime.dispatch import CallCache, Execute, execute
from strop.runtime.model import ArrayModel, redirection
from strop.runtime.saved import Uncovered
from strop.support import limits
from strop.support.locks import fork_waits

from .base import CompiledModel
from .recalled import Recalled
from .recorder import Recorder

T = TypeVar("T")


class WholeModel(CompiledModel[Variants], ArrayModel):
    """A model that is one program for each call."""

    _recorder: Recorder | None = None  # if the cache knows its source

    @property
    def _variants(self) -> Variants:
        return self._jit()

    def _variants_for(self, keywords: Mapping[str, Any]) -> Variants:
        return self._variants

    def _call(
        self, arguments: Sequence[Any], keywords: Mapping[str, Any], run: Execute = execute
    ) -> Any:
        if redirect := redirection():
            return redirect(self._variants_for(keywords), arguments, keywords)
        if programs := self._stored and self._stored.programs:
            with suppress(Uncovered):
                return programs._call(arguments, keywords, partial(self._stored.remembering, run))
        variants = self._variants_for(keywords)
        result = variants.run(variants.bind(arguments, keywords), run)
        if self._recorder:
            self._recorder.update(self)
        return result

    def _all_variants(self) -> Sequence[Variants]:
        return [self._variants]

    def _on(self, machine: Machine) -> Self:
        model = super()._on(machine)
        model._calls = CallCache()
        return model


class OnnxModel(WholeModel):
    """A compiled ONNX or StableHLO model. It takes and gives numpy arrays."""

    def __init__(
        self,
        machine: Machine,
        jit: Variants | Recalled,
        input_names: Sequence[str],
        output_names: Sequence[str],
        edges: Edges | None = None,
    ) -> None:
        CompiledModel.__init__(self, machine, jit)
        ArrayModel.__init__(self, input_names, output_names, edges)
        self._feeding: dict[tuple[str, ...], Variants] = {}

    @property
    def input_names(self) -> list[str]:
        """The inputs' names, in the order in which a call takes them."""
        return list(self._edges.inputs if self._edges else self._positional)

    @property
    def output_names(self) -> list[str]:
        """The outputs' names, in the order in which a call gives them."""
        return list(self._output_names or ())

    def _jit(self) -> Variants:
        if self._made is None:
            with fork_waits(), self._stored._lock, registry.stock_only():
                super()._jit()
                self._calls.clear()  # or it would keep a second copy of the weights
                for named, refuted in self._stored.take_calls():
                    variants = self._variants_for(named)
                    variants.distrust(refuted)
                    variants.prepare(variants.bind((), named))
        return super()._jit()

    def _noted(self, name: str, read: Callable[[Any], T]) -> T:
        """Return what `read` finds in the source. A cache keeps it under the name."""

        def make() -> T:
            return read(self._variants.source)

        return self._recorder.note(name, make) if self._recorder else make()

    def _arity(self) -> Arity:
        return Arity(len(self._positional), len(self._positional))

    def _describe(self, for_c: bool = False) -> Description:
        if for_c and self._edges:
            raise UnsupportedError(
                "a C library takes and gives only tensors of numbers, and the model's strings or "
                f"maps are handled in Python. {ONLY_NUMBERS}"
            )
        return describe_onnx(self._all_variants())

    def _overwriting(self, in_place: Mapping[str, str]) -> "OnnxModel":
        """Return the model as `in_place` would have made it. The two share their weights."""
        own: Any = self._variants
        source = own.source.overwriting(in_place)
        variants = Variants(source, own.axes, own.machine, own.programs)
        return OnnxModel(
            self._machine, variants, self._positional, source.output_names, source.edges
        )

    def _variants_for(self, keywords: Mapping[str, Any]) -> Variants:
        """A call that replaces weights needs programs in which those are inputs."""
        own = self._variants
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
        model._feeding = {}
        return model
