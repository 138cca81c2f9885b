"""Run a PyTorch graph as one program if it compiles whole, and else in segments."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import torch

from strop.errors import NeedsOriginal, UnsupportedError, warn
from strop.frontends.axes import Axes, declared_shape
from strop.frontends.pytorch.effects import Misplaced, rehearsal
from strop.frontends.pytorch.interpreter import KEPT, Refused
from strop.frontends.pytorch.ir import Graph
from strop.frontends.pytorch.nested import found, mapped
from strop.frontends.pytorch.source import RETURN, GraphSource
from strop.frontends.source import Call, Parameter
from strop.locks import cached_property, fork_waits, new_lock
from strop.machine import Machine
from strop.mhlo_builder.errors import NoDerivative
from strop.report import Fallback
from strop.runtime.host import CallPlan
from strop.runtime.repeats import Repeats, key_of
from strop.splitting import Split, in_pytorch
from strop.tensors import views
from strop.training.source import TrainingSource
from strop.variants import Execute, Variant, Variants, execute
from strop.variety import TooManyVariants


@dataclass(frozen=True)
class Settings:
    machine: Machine
    falls_back: bool
    kept: Collection[str] = ()  # the operators to leave in PyTorch
    trainable: bool = False

    @property
    def gradients(self) -> AbstractContextManager[Any]:
        """The mode that PyTorch runs its share in."""
        return nullcontext() if self.trainable else torch.no_grad()


class Segment:
    def __init__(self, graph: Graph, settings: Settings, unstable: Collection[int] = ()) -> None:
        self.graph, self.settings = graph, settings
        source = (
            TrainingSource(graph, settings.kept, unstable)
            if settings.trainable
            else GraphSource(graph, settings.kept)
        )
        self.variants = Variants(source, graph.axes, settings.machine)
        self.split: Split | None = None  # for the calls that no variant covers
        self._lock, self._repeats = new_lock(), Repeats()
        self._warned_of: set[type] = set()

    def prepare(self, values: Sequence[Any]) -> None:
        """Compile for a call, and change nothing."""
        try:
            self.variants.compile_for(self.variants.bind(values, {}))
        except UnsupportedError as error:
            self._give_up(error)
            with rehearsal(self.graph), suppress(NeedsOriginal):
                self(mapped(values, torch.Tensor, lambda x: x.detach().clone()))
            doubled = [*map(_doubled, values, self.graph.parameters, self.variants.axes)]
            if _shapes(doubled) != _shapes(values):
                # Other sizes show which of the segments' axes follow the free ones.
                # The model may reject them, and then later calls show it.
                with rehearsal(self.graph), suppress(Exception):
                    self(doubled)

    def __call__(self, values: Sequence[Any], run: Execute = execute) -> Any:
        noting = run
        if run is execute and (arrays := views(values)) and not self.graph.state:
            if repeat := self._repeats.get(key_of(arrays)):
                return repeat(arrays)
            noting = self._execute_and_note
        call = self.variants.bind(values, {})
        if self.split is None or self.variants.find(call):
            try:
                return self.variants.run(call, noting)
            except (Misplaced, TooManyVariants) as error:  # nothing is written yet
                self._give_up_call(error)
                return self._in_pytorch(values, run)
            except UnsupportedError as error:
                self._give_up(error)
        assert self.split is not None
        return self.split(values, run)

    def _execute_and_note(self, variant: Variant, plan: CallPlan, call: Call) -> Any:
        if variant.is_plain:
            run, pack = variant.executable.run, variant.pack
            self._repeats.note(call.arrays, call.arrays, lambda arrays: pack(run(plan, arrays)))
        return execute(variant, plan, call)

    @cached_property
    def _in_pytorch(self) -> Split:
        return in_pytorch(self.graph, self.settings)

    def _give_up_call(self, error: UnsupportedError) -> None:
        if not self.settings.falls_back:
            raise error
        if type(error) not in self._warned_of:
            warn(f"PyTorch runs this call and any like it, as {error}")
            self._warned_of.add(type(error))

    def _give_up(self, error: UnsupportedError) -> None:
        if not self.settings.falls_back or isinstance(error, NoDerivative):
            raise error
        reasons = dict(error.reasons) if isinstance(error, Refused) else {RETURN: str(error)}
        with fork_waits(), self._lock:
            if self.split is None:
                is_whole = not isinstance(error, Refused) or error.is_inseparable
                self.split = Split(
                    self.graph, reasons, self.settings, None if is_whole else Segment
                )
                if set(reasons.values()) != {KEPT}:
                    warn(f"PyTorch will run a part of the model. {error}")

    def leaves(self) -> Iterator[Segment | Fallback]:
        """Yield what the latest kind of call runs, in order."""
        yield from self.split.leaves() if self.split else [self]

    def walk(self) -> Iterator[Segment]:
        yield self
        for segment in self.split.segments.values() if self.split else ():
            yield from segment.walk()

    def on(self, machine: Machine) -> Segment:
        """Return the same programs, to run through another driver."""
        moved = copy(self)
        moved.settings, moved._repeats = replace(self.settings, machine=machine), Repeats()
        moved.variants = self.variants.on(machine)
        moved.split = self.split and self.split.on(machine)
        return moved


def _doubled(value: Any, parameter: Parameter, axes: Axes) -> Any:
    """Return a copy with the tensors repeated along their free axes."""

    def repeated(x: torch.Tensor) -> torch.Tensor:
        times = (
            [1 + (size is None) for size in declared_shape(parameter, axes, x.shape)]
            if axes or parameter.shape
            else []
        )
        return x.detach().repeat(times) if 2 in times else x.detach().clone()

    return mapped(value, torch.Tensor, repeated)


def _shapes(values: Sequence[Any]) -> list[torch.Size]:
    return [x.shape for x in found(values, torch.Tensor) if not x.is_nested]
