"""Run a PyTorch graph as one program if it compiles whole, and else in segments."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from strop.errors import NeedsOriginal, UnsupportedError
from strop.frontends.axes import Axes, declared_shape
from strop.frontends.pytorch import containers, eager, schemas
from strop.frontends.pytorch.effects import Misplaced, rehearsal
from strop.frontends.pytorch.interpreter import KEPT, Refused
from strop.frontends.pytorch.ir import Attribute, Block, Graph, Operation
from strop.frontends.pytorch.nested import found, mapped
from strop.frontends.pytorch.partition import Hosted, Partition, does_work
from strop.frontends.pytorch.source import RETURN, GraphSource
from strop.frontends.source import Call, Parameter
from strop.locks import new_lock
from strop.machine import Machine
from strop.mhlo_builder.errors import NoDerivative
from strop.report import Fallback
from strop.runtime.host import CallPlan
from strop.runtime.repeats import Repeats, key_of
from strop.tensors import sharing, views
from strop.training.source import TrainingSource
from strop.variants import Execute, Variant, Variants, execute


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
            except Misplaced as error:  # nothing is written yet
                if not self.settings.falls_back:
                    raise
                warnings.warn(f"PyTorch runs this call, as {error}", stacklevel=2)
                return _in_pytorch(self.graph, self.settings)(values, run)
            except UnsupportedError as error:
                self._give_up(error)
        assert self.split is not None
        return self.split(values, run)

    def _execute_and_note(self, variant: Variant, plan: CallPlan, call: Call) -> Any:
        if variant.is_plain:
            run, pack = variant.executable.run, variant.pack
            self._repeats.note(call.arrays, call.arrays, lambda arrays: pack(run(plan, arrays)))
        return execute(variant, plan, call)

    def _give_up(self, error: UnsupportedError) -> None:
        if not self.settings.falls_back or isinstance(error, NoDerivative):
            raise error
        reasons = dict(error.reasons) if isinstance(error, Refused) else {RETURN: str(error)}
        with self._lock:
            if self.split is None:
                is_whole = not isinstance(error, Refused) or error.is_inseparable
                self.split = Split(self.graph, reasons, self.settings, is_whole)
                if set(reasons.values()) != {KEPT}:
                    warnings.warn(f"PyTorch will run a part of the model. {error}", stacklevel=2)

    def leaves(self) -> Iterator[Segment | Fallback]:
        """Yield what the latest kind of call runs, in order."""
        yield from self.split.leaves() if self.split else [self]

    def everything(self) -> Iterator[Segment]:
        yield self
        for segment in self.split.segments.values() if self.split else ():
            yield from segment.everything()

    def on(self, machine: Machine) -> Segment:
        """Return the same programs, to run through another driver."""
        moved = copy(self)
        moved._repeats = Repeats()
        moved.settings, moved.variants = (
            replace(self.settings, machine=machine),
            self.variants.on(machine),
        )
        if self.split:
            moved.split = copy(self.split)
            moved.split.segments = {
                block: s.on(machine) for block, s in self.split.segments.items()
            }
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


def _in_pytorch(graph: Graph, settings: Settings) -> Split:
    return Split(graph, {}, settings, is_whole=True)


class Split:
    """Segments, and the operations between them."""

    def __init__(
        self, graph: Graph, reasons: dict[Operation, str], settings: Settings, is_whole: bool
    ) -> None:
        self.graph, self._settings = graph, settings
        self.functions = {op: eager.function_of(op) for op in graph.body.walk() if not op.blocks}
        self._needs_original = is_whole or any(
            self.functions.get(op, True) is None for op in reasons
        )
        why = "PyTorch has to run the whole model"
        others = dict.fromkeys(graph.body.walk(), why) if self._needs_original else {}
        partition = Partition(
            graph, others | {op: r for op, r in reasons.items() if op is not RETURN}
        )
        self.steps, self._reasons, self._causes = partition.steps, partition.reasons, reasons

        def written(numbers: Sequence[int]) -> list[int]:
            groups = enumerate(map(partition.aliases.group, numbers))
            return [n for n, group in groups if group in partition.aliases.writers]

        self.changes_inputs = bool(written(graph.body.inputs))
        self.segments = {
            block: Segment(
                Graph(block, graph.known, [Parameter(f"%{n}") for n in block.inputs]),
                settings,
                written(block.inputs),
            )
            for block in _flattened(self.steps)
            if isinstance(block, Block)
        }
        self._constants = {n: eager.real(graph.known[n]) for n in graph.body.reads}

    def leaves(self) -> Iterator[Segment | Fallback]:
        if RETURN in self._causes:
            yield Fallback(RETURN.node.schema, RETURN.node.place, self._causes[RETURN])
        for step in _flattened(self.steps):
            if isinstance(step, Block):
                yield from self.segments[step].leaves()
            elif (op := step.operation) in self._causes or (op in self._reasons and does_work(op)):
                yield Fallback(op.node.schema, op.node.place, self._reasons[op])

    def __call__(self, values: Sequence[Any], run: Execute) -> Any:
        if self._needs_original and self.graph.is_whole_model:
            raise NeedsOriginal
        tensors = found(values, torch.Tensor) if self.changes_inputs and self.segments else []
        if sharing(tensors):
            return _in_pytorch(self.graph, self._settings)(values, run)
        frame = _Frame(self, run, mapped(self._constants, (), lambda x: x))
        with self._settings.gradients:
            return self.graph.pack(
                frame.block(self.graph.body, self.steps, self.graph.accept(values))
            )


def _flattened(steps: Sequence[Hosted | Block]) -> Iterator[Hosted | Block]:
    for step in steps:
        yield step
        for inner in step.blocks if isinstance(step, Hosted) else ():
            yield from _flattened(inner)


@dataclass
class _Frame:
    """One call of a split graph."""

    split: Split
    run: Execute
    values: dict[int, Any]
    fetched: list[tuple[Attribute, Any]] = field(default_factory=list)  # TorchScript gives copies

    def block(
        self, block: Block, steps: Sequence[Hosted | Block], arguments: Sequence[Any]
    ) -> list[Any]:
        values = self.values
        values.update(zip(block.inputs, arguments, strict=True))
        for step in steps:
            if isinstance(step, Block):
                outputs, results = (
                    step.outputs,
                    self.split.segments[step]([values[n] for n in step.inputs], self.run),
                )
            else:
                outputs, results = step.operation.outputs, self._hosted(step)
            values.update(zip(outputs, results, strict=True))
        return [values[n] for n in block.outputs]

    def _hosted(self, step: Hosted) -> Sequence[Any]:
        operation = step.operation
        arguments = [self.values[n] for n in operation.inputs]
        if operation.kind == "prim::If":
            return self.block(operation.blocks[not arguments[0]], step.blocks[not arguments[0]], [])
        if operation.kind == "prim::Loop":
            limit, going, *carried = arguments
            for i in range(limit):
                if not going:
                    break
                going, *carried = self.block(operation.blocks[0], step.blocks[0], [i, *carried])
            return carried
        if (function := self.split.functions[operation]) is None:
            raise UnsupportedError(
                f"{operation.node.place} can run neither in strop nor apart from its model"
            )
        with torch.no_grad() if operation.is_detached else nullcontext():
            result = function(*arguments)
        if isinstance(result, list | dict) and arguments and isinstance(arguments[0], Attribute):
            self.fetched.append((arguments[0], result))
        for attribute, container in self.fetched if schemas.written(operation) else ():
            if container is arguments[0]:
                attribute.set(container)
        return containers.spread(operation, result)
