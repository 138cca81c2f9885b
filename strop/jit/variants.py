"""The programs compiled from one source, and the choice of one for a call.

The compiler is imported where it is first needed, as a cache may have done its work.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import count
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from strop.errors import DeviceError, InputError, ModelError, compiling
from strop.frontends.axes import Axes, check_declared, declared_shape
from strop.jit.options import Machine
from strop.jit.programs import Code, Programs
from strop.jit.recompile_limit import TooManyVariants, what_changes
from strop.runtime.archive import Entry
from strop.runtime.native.host import CallPlan, Runnable
from strop.runtime.program import CheckFailed, Program
from strop.runtime.runner import Runner, is_wrong_guess
from strop.runtime.seeds import Seeds
from strop.runtime.updates import in_place_updates
from strop.runtime.value_guards import ValueGuard
from strop.support import limits
from strop.support.locks import cached_property, fork_waits, new_lock

if TYPE_CHECKING:
    from strop.frontends.source import Call, Changes, Source
    from strop.mhlo_builder import DType, Tensor
    from strop.mhlo_builder.stablehlo.writer import Module

Shape = Sequence[int | None]  # None for a free axis


@dataclass(eq=False)
class Variant:
    structure: Hashable
    dtypes: list[DType]
    shapes: Sequence[Shape]
    demands: Mapping[int, ValueGuard]  # of the inputs that it is specialized on
    guesses: Collection[str]  # the places that take sizes from data not to broadcast
    seeds: Seeds | None  # if it draws random numbers
    guards: Sequence[Callable[[], bool]]  # whether the source is still as it was built from
    code: Code
    machine: Machine
    pack: Callable[[Sequence[Any]], Any]
    changes: Changes | None
    _others: Programs = field(default_factory=Programs, init=False)  # for the other archs
    _runner: Runner | None = field(default=None, init=False)

    @property
    def module(self) -> Module:
        return self.code.current()[0]

    @property
    def program(self) -> Program:
        return self.code.current()[1]

    @property
    def runner(self) -> Runner:
        """The loaded program. Calls that are under way keep the one that they began with."""
        runner, program, machine = self._runner, self.code.current()[1], self.machine
        if runner is None or runner.program is not program:
            runner = Runner(program, self.demands, self.seeds, machine.threads, machine.devices)
            self._runner = runner
        return runner

    def unload(self) -> None:
        """Free the packed weights until the next call."""
        self._runner = None

    @property
    def is_current(self) -> bool:
        return all(holds() for holds in self.guards)

    @property
    def executable(self) -> Runnable:
        return self.runner.executable

    def programs(self) -> list[Program]:
        """Return a program for each arch that was asked for, the best first."""
        own, module = self.machine.target, self.module
        return [
            self.program if t == own else self._others.get(module, t, self.machine)
            for t in self.machine.listed or [own]
        ]

    def entries(self, interface: Any) -> list[Entry]:
        """Return those programs as an archive holds them."""
        is_random = self.seeds is not None
        return [Entry(program, self.demands, is_random, interface) for program in self.programs()]

    @cached_property
    def updates(self) -> Mapping[int, int]:
        return in_place_updates(self.program)

    @property
    def is_plain(self) -> bool:
        """Whether the arrays' shapes and types alone decide that it covers a call, and how."""
        return not (self.demands or self.guesses or self.seeds or self.changes)


def guess_count(variant: Variant) -> int:
    """A saved model tries the variants with the fewest first, as a wrong guess wastes a run."""
    return len(variant.guesses)


Execute: TypeAlias = Callable[[Variant, CallPlan, "Call"], Any]


def execute(variant: Variant, plan: CallPlan, call: Call) -> Any:
    """Return what the call gives."""
    runner, changes = variant.runner, variant.changes
    in_place = changes.begin(call, variant.updates) if changes else None
    arrays = runner.executable.run(plan, runner.inputs(call.arrays), in_place)
    if changes:
        changes.commit(call, arrays)
    return variant.pack(arrays)


class Variants:
    def __init__(
        self,
        source: Source,
        axes: Sequence[Axes],
        machine: Machine,
        programs: Programs | None = None,
    ) -> None:
        """`axes` has an entry for each of the first parameters."""
        self.source, self.machine, self.programs = source, machine, programs or Programs()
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
        with self._lock, fork_waits():
            if found := self.find(call):  # another thread has just compiled it
                return found
            variant = self.compile_for(call)
        plan = variant.runner.plan(call.arrays)
        assert plan is not None, "a variant covers the call that it was compiled for"
        return variant, plan

    def prepare(self, call: Call) -> None:
        """Like `select`, also where this machine cannot run the program."""
        with self._lock, fork_waits():
            with suppress(DeviceError):
                if self.find(call):
                    return
            self.compile_for(call)

    def run(self, call: Call, run: Execute) -> Any:
        """Return what the call gives, compiling again if its data proves a guess wrong."""
        while True:
            variant, plan = self.select(call)
            try:
                return run(variant, plan, call)
            except CheckFailed as error:
                if not is_wrong_guess(error, variant.guesses):
                    raise
                with self._lock:
                    self._cautious |= {error.check.place}

    def compile_for(self, call: Call) -> Variant:
        for array, owner in zip(call.arrays, call.owners, strict=True):
            check_declared(self.source.parameters[owner], self.axes[owner], array.shape)
        self._require_room()
        shapes = [self.shape_for(call, number) for number in range(len(call.arrays))]
        return self._compile(call.owners, [x.dtype for x in call.arrays], shapes, call)

    def current(self) -> list[Variant]:
        """Return those that are for the source as it is now."""
        return [variant for variant in self.compiled if variant.is_current]

    def _require_room(self) -> None:
        """An outdated variant does not count, so that it can be replaced."""
        usable = [v for v in self.compiled if self._cautious.isdisjoint(v.guesses)]
        if len(usable) >= limits.VARIANTS:
            raise TooManyVariants(what_changes(usable, self.source))

    def compile_as_declared(self) -> None:
        """Compile with no example, if the model says enough about its inputs."""
        from strop.mhlo_builder.core.errors import NeedsExample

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
            if is_outdated or call.structure != variant.structure or not variant.is_current:
                continue
            if (plan := variant.runner.plan(call.arrays)) is not None:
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

    def _loosened(self, call: Call) -> dict[int, ValueGuard]:
        """Return the demands on the inputs whose values have decided a size, and then changed."""
        from strop.jit.automatic_dynamic import loosened

        earlier = [v.demands for v in self.compiled if v.structure == call.structure]
        demands = {
            n: loosened([each[n] for each in earlier if n in each], np.asarray(call.arrays[n]))
            for n in sorted({n for each in earlier for n in each})
        }
        return {n: demand for n, demand in demands.items() if demand.free}

    @fork_waits()
    @compiling()
    def _compile(
        self, owners: Sequence[int], dtypes: list[DType], shapes: Sequence[Shape], call: Call | None
    ) -> Variant:
        from strop.jit.automatic_dynamic import symbolic
        from strop.mhlo_builder.core.builder import Builder
        from strop.mhlo_builder.stablehlo.writer import write

        structure = () if call is None else call.structure
        names = [self.source.parameters[owner].name for owner in owners]
        examples = [None] * len(names) if call is None else call.arrays
        with Builder().active() as builder:
            builder.facts.cautious = cautious = self._cautious  # another thread may add to it
            inputs = [*map(_parameter, count(), names, dtypes, shapes, examples)]
            demands = self._loosened(call) if call else {}
            inputs = [symbolic(demands[n], x) if n in demands else x for n, x in enumerate(inputs)]
            built = self.source.build(inputs, structure)
            module = write(builder.finish(built.results))
        for x in builder.specialized:
            demands[x.attributes["position"]] = ValueGuard(np.array(builder.examples[x]))
        variant = Variant(
            structure=structure,
            dtypes=dtypes,
            shapes=shapes,
            demands=demands,
            guesses=builder.facts.guesses - cautious,
            seeds=None if builder.seed is None else self._seeds,
            guards=builder.guards,
            code=Code(module, self.machine, self.programs),
            machine=self.machine,
            pack=built.pack,
            changes=built.changes,
        )
        with suppress(DeviceError):  # a program for another machine fails only when it is called
            _ = variant.runner
        self.compiled.append(variant)
        return variant


def _parameter(number: int, name: str, dtype: DType, shape: Shape, example: Any) -> Tensor:
    """Add an input to the active builder, with a symbol for each free axis."""
    from strop.mhlo_builder.core import sizes
    from strop.mhlo_builder.core.builder import current

    def symbol(axis: int) -> sizes.Size:
        size = None if example is None else example.shape[axis]
        return sizes.symbol(f"n{number}_{axis}", example=size)

    stated = [symbol(axis) if size is None else size for axis, size in enumerate(shape)]
    return current().parameter(name, stated, dtype, example)
