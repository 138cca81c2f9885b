"""The programs compiled from one source, and the choice of one for a call.

The compiler is imported where it is first needed, as a cache may have done its work.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from strop.errors import DeviceError, InputError, ModelError, compiling
from strop.frontends.axes import Axes, check_declared, declared_shape
from strop.locks import cached_property, new_lock
from strop.machine import Machine
from strop.runtime.demands import Demand
from strop.runtime.executable import Executable
from strop.runtime.host import CallPlan
from strop.runtime.program import MISFIT, CheckFailed, Program
from strop.runtime.seeds import Seeds

if TYPE_CHECKING:
    from strop.frontends.source import Call, Changes, Source
    from strop.mhlo_builder import DType
    from strop.mhlo_builder.writer import Module
    from strop.runtime.gpu.executable import GpuExecutable

Shape = Sequence[int | None]  # None for a free axis


@dataclass(frozen=True)
class Variant:
    structure: Hashable
    dtypes: list[DType]
    shapes: Sequence[Shape]
    values: Mapping[int, Demand]  # of the inputs that it is specialized on
    guesses: Collection[str]  # the places that take sizes from data not to broadcast
    seeds: Seeds | None  # if it draws random numbers
    module: Module
    program: Program
    machine: Machine
    pack: Callable[[Sequence[Any]], Any]
    changes: Changes | None
    is_from_cache: bool = False

    @cached_property
    def executable(self) -> Executable | GpuExecutable:
        return self.machine.load(self.program)

    def programs(self) -> list[Program]:
        """Return a program for each arch that was asked for, the best first."""
        own = self.machine.target
        return [
            self.program if t == own else self.machine.program(self.module, t)[0]
            for t in self.machine.listed or [own]
        ]

    @cached_property
    def updates(self) -> Mapping[int, int]:
        """The outputs that may overwrite an input. A wrong guess would repeat the call."""
        outputs = () if self.guesses else self.program.outputs
        return {n: x.updates for n, x in enumerate(outputs) if x.updates is not None}

    @property
    def is_plain(self) -> bool:
        """Whether the arrays' shapes and types alone decide that it covers a call, and how."""
        return not (self.values or self.guesses or self.seeds or self.changes)

    def plan(self, call: Call) -> CallPlan | None:
        """Return how to run the call, or None if it breaks an assumption."""
        arrays = call.arrays
        if call.structure != self.structure or [x.dtype for x in arrays] != self.dtypes:
            return None
        if self.values:
            if not all(demand.accepts(arrays[n]) for n, demand in self.values.items()):
                return None
            arrays = self._with_carriers(arrays)
        shapes = tuple([x.shape for x in arrays])
        return self.executable.plan((*shapes, (2,)) if self.seeds else shapes)

    def inputs(self, call: Call) -> Sequence[Any]:
        """Return the arrays that the program takes for a call that it covers."""
        arrays = self._with_carriers(call.arrays) if self.values else call.arrays
        return [*arrays, self.seeds.next()] if self.seeds else arrays

    def _with_carriers(self, arrays: Sequence[Any]) -> list[Any]:
        return [*arrays, *(x for n, d in self.values.items() for x in d.carriers(arrays[n]))]


Execute: TypeAlias = Callable[[Variant, CallPlan, "Call"], Any]


def execute(variant: Variant, plan: CallPlan, call: Call) -> Any:
    """Return what the call gives."""
    run: Any = variant.executable.run
    if (changes := variant.changes) and (in_place := changes.begin(call, variant.updates)):
        run = partial(run, in_place=in_place)
    arrays = run(plan, variant.inputs(call))
    if changes:
        changes.commit(call, arrays)
    return variant.pack(arrays)


class Variants:
    def __init__(self, source: Source, axes: Sequence[Axes], machine: Machine) -> None:
        """`axes` has an entry for each of the first parameters."""
        self.source, self.machine = source, machine
        self.axes = [*axes, *({} for _ in source.parameters[len(axes) :])]
        self.compiled: list[Variant] = []
        self._seeds = Seeds(getattr(source, "entropy", None))
        self._cautious: frozenset[str] = frozenset()
        self._lock = new_lock()

    def on(self, machine: Machine) -> Variants:
        """Return the same programs, to run through another driver."""
        moved = copy(self)
        moved.machine, moved._lock = machine, new_lock()
        moved.compiled = [replace(variant, machine=machine) for variant in self.compiled]
        return moved

    def bind(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Call:
        return self.source.bind(arguments, keywords, self.machine.borrow)

    def select(self, call: Call) -> tuple[Variant, CallPlan]:
        """Return the oldest variant that covers the call, compiling one if none does."""
        if found := self.find(call):
            return found
        with self._lock:
            if found := self.find(call):  # another thread has just compiled it
                return found
            variant = self.compile_for(call)
        plan = variant.plan(call)
        assert plan is not None, "a variant covers the call that it was compiled for"
        return variant, plan

    def run(self, call: Call, run: Execute) -> Any:
        """Return what the call gives, compiling again if its data proves a guess wrong."""
        while True:
            variant, plan = self.select(call)
            try:
                return run(variant, plan, call)
            except CheckFailed as error:
                if error.check.message != MISFIT or error.check.place not in variant.guesses:
                    raise
                self._cautious |= {error.check.place}

    def compile_for(self, call: Call) -> Variant:
        for array, owner in zip(call.arrays, call.owners, strict=True):
            check_declared(self.source.parameters[owner], self.axes[owner], array.shape)
        shapes = [self.shape_for(call, number) for number in range(len(call.arrays))]
        return self._compile(call.owners, [x.dtype for x in call.arrays], shapes, call)

    def compile_as_declared(self) -> None:
        """Compile with no example, if the model says enough about its inputs."""
        from strop.mhlo_builder.errors import NeedsExample

        parameters = self.source.parameters
        dtypes = [p.dtype for p in parameters if p.dtype is not None and p.shape is not None]
        if len(dtypes) < len(parameters):
            return
        shapes = [declared_shape(p, axes) for p, axes in zip(parameters, self.axes, strict=True)]
        try:
            self._compile(range(len(parameters)), dtypes, shapes, None)
        except NeedsExample:
            return
        except InputError as error:
            if not any(None in shape for shape in shapes):  # else other sizes may do
                raise ModelError(str(error)) from None

    def find(self, call: Call) -> tuple[Variant, CallPlan] | None:
        for variant in self.compiled:
            is_outdated = variant.guesses and not self._cautious.isdisjoint(variant.guesses)
            if not is_outdated and (plan := variant.plan(call)) is not None:
                return variant, plan
        return None

    def shape_for(self, call: Call, number: int) -> Shape:
        """Return an input's shape, with the axes free that are meant to be or that have changed."""
        given, owner = call.arrays[number].shape, call.owners[number]
        expected: list[Shape] = [
            declared_shape(self.source.parameters[owner], self.axes[owner], given)
        ]
        expected += [v.shapes[number] for v in self.compiled if v.structure == call.structure]
        alike = [shape for shape in expected if len(shape) == len(given)]
        return [
            size if all(shape[axis] == size for shape in alike) else None
            for axis, size in enumerate(given)
        ]

    def _loosened(self, call: Call) -> dict[int, Demand]:
        """Return the demands on the inputs whose values have decided a size, and then changed."""
        from strop.loosening import loosened

        earlier = [v.values for v in self.compiled if v.structure == call.structure]
        demands = {
            n: loosened(
                [values[n] for values in earlier if n in values], np.asarray(call.arrays[n])
            )
            for n in sorted({n for values in earlier for n in values})
        }
        return {n: demand for n, demand in demands.items() if demand.free}

    @compiling()
    def _compile(
        self, owners: Sequence[int], dtypes: list[DType], shapes: Sequence[Shape], call: Call | None
    ) -> Variant:
        from strop.loosening import symbolic
        from strop.mhlo_builder import sizes
        from strop.mhlo_builder.builder import Builder
        from strop.mhlo_builder.writer import write

        structure = () if call is None else call.structure
        with Builder().active() as builder:
            builder.facts.cautious, inputs = self._cautious, []
            for number, (owner, dtype, shape) in enumerate(
                zip(owners, dtypes, shapes, strict=True)
            ):
                example = None if call is None else call.arrays[number]
                stated = [
                    sizes.symbol(
                        f"n{number}_{axis}",
                        example=None if example is None else example.shape[axis],
                    )
                    if size is None
                    else size
                    for axis, size in enumerate(shape)
                ]
                inputs.append(
                    builder.parameter(self.source.parameters[owner].name, stated, dtype, example)
                )
            values = self._loosened(call) if call else {}
            inputs = [symbolic(values[n], x) if n in values else x for n, x in enumerate(inputs)]
            built = self.source.build(inputs, structure)
            module = write(builder.finish(built.results))
        for x in builder.specialized:
            values[x.attributes["position"]] = Demand(np.array(builder.examples[x]))
        program, is_from_cache = self.machine.program(module, self.machine.target)
        variant = Variant(
            structure,
            dtypes,
            shapes,
            values,
            builder.facts.guesses - self._cautious,
            None if builder.seed is None else self._seeds,
            module,
            program,
            self.machine,
            built.pack,
            built.changes,
            is_from_cache,
        )
        with suppress(DeviceError):  # a program for another machine fails only when it is called
            _ = variant.executable
        self.compiled.append(variant)
        return variant
