"""The programs compiled from one source, and the choice of one for a call.

The compiler is imported where it is first needed, as a cache may have done its work.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from strop.errors import DeviceError, InputError, ModelError, compiling
from strop.frontends.axes import Axes, check_declared, declared_shape
from strop.jit.compiled_variant import CompiledVariant, Shape
from strop.jit.options import Machine
from strop.jit.programs import Code, Programs
from strop.jit.recompile_limit import TooManyVariants, what_changes
from strop.runtime.dispatch import Choice, Dispatcher, Refuted
from strop.runtime.runner import Seeds
from strop.runtime.value_guards import ValueGuard
from strop.support import limits, progress
from strop.support.calls import Call
from strop.support.locks import fork_waits, new_lock
from strop.support.pytree import Leaf

if TYPE_CHECKING:
    from strop.frontends.source import Source
    from strop.mhlo_builder import DType, Tensor

NOTHING_COMPILED = "nothing is compiled yet: give example inputs, or call the model"


class Arity(NamedTuple):
    """How many arguments a call may have by position, and the names of the others."""

    least: int
    most: int
    names: Sequence[str] = ()


class Variants(Dispatcher[CompiledVariant]):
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
        self.compiled: list[CompiledVariant] = []
        self.seeds = Seeds(getattr(source, "entropy", None))
        self._cautious: frozenset[str] = frozenset()
        self._lock = new_lock()

    def on(self, machine: Machine) -> Variants:
        """Return the same programs, to run through another driver."""
        moved = copy(self)
        moved.machine, moved._lock = machine, new_lock()
        moved.compiled = [replace(variant, machine=machine) for variant in self.compiled]
        return moved

    def latest(self) -> list[CompiledVariant]:
        return self.compiled[-1:]

    def bind(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Call:
        return self.source.bind(arguments, keywords, self.machine.borrow)

    def candidates(self) -> list[CompiledVariant]:
        """Return the oldest first, and none with a guess that has proved wrong."""
        cautious = self._cautious
        return (
            [v for v in self.compiled if cautious.isdisjoint(v.guesses)]
            if cautious
            else self.compiled
        )

    def distrust(self, places: Iterable[str]) -> None:
        """Guess no more at these places that sizes from data are equal."""
        with self._lock:
            self._cautious = self._cautious.union(places)

    def miss(self, call: Call, refuted: Refuted) -> Choice:
        with self._lock, fork_waits():
            self.distrust(error.check.place for error in refuted.values())
            if found := self.find(call):  # another thread has just compiled it
                return found
            variant = self.compile_for(call)
        plan = variant.runner.plan(call.arrays)
        assert plan is not None, "a variant covers the call that it was compiled for"
        return variant, plan, call

    def prepare(self, call: Call) -> None:
        """Compile unless a variant covers the call, also where this machine cannot run it."""
        with self._lock, fork_waits():
            with suppress(DeviceError):
                if self.find(call):
                    return
            self.compile_for(call)

    def compile_for(self, call: Call) -> CompiledVariant:
        for array, owner in zip(call.arrays, call.owners, strict=True):
            check_declared(self.source.parameters[owner], self.axes[owner], array.shape)
        if len(usable := self.candidates()) >= limits.VARIANTS:  # an outdated one can be replaced
            raise TooManyVariants(what_changes(usable, [p.name for p in self.source.parameters]))
        shapes = [self.shape_for(call, number) for number in range(len(call.arrays))]
        return self._compile(call.owners, [x.dtype for x in call.arrays], shapes, call)

    def current(self) -> list[CompiledVariant]:
        """Return those that are for the source as it is now."""
        return [variant for variant in self.compiled if variant.is_current]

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
        """Return the guards on inputs whose values have decided a size, and then changed."""
        from strop.jit.automatic_dynamic import loosened

        earlier = [v.value_guards for v in self.compiled if v.structure == call.structure]
        value_guards = {
            n: loosened([each[n] for each in earlier if n in each], np.asarray(call.arrays[n]))
            for n in sorted({n for each in earlier for n in each})
        }
        return {n: guard for n, guard in value_guards.items() if guard.free}

    @fork_waits()
    @compiling()
    @progress.shown()
    def _compile(
        self, owners: Sequence[int], dtypes: list[DType], shapes: Sequence[Shape], call: Call | None
    ) -> CompiledVariant:
        from strop.jit.automatic_dynamic import symbolic
        from strop.mhlo_builder.core.builder import Builder
        from strop.mhlo_builder.stablehlo.writer import write

        structure = call.structure if call else tuple(map(Leaf, owners))
        names = [self.source.parameters[owner].name for owner in owners]
        examples = [None] * len(names) if call is None else call.arrays
        with Builder().active() as builder:
            builder.facts.cautious = cautious = self._cautious  # another thread may add to it
            inputs = [*map(_parameter, count(), names, dtypes, shapes, examples)]
            value_guards = self._loosened(call) if call else {}
            inputs = [
                symbolic(value_guards[n], x) if n in value_guards else x
                for n, x in enumerate(inputs)
            ]
            built = self.source.build(inputs, structure)
            module = write(builder.finish(built.results))
        for x in builder.specialized:
            value_guards[x.attributes["position"]] = ValueGuard(np.array(builder.examples[x]))
        variant = CompiledVariant(
            structure=structure,
            dtypes=dtypes,
            shapes=shapes,
            value_guards=value_guards,
            guesses=builder.facts.guesses - cautious,
            seeds=None if builder.seed is None else self.seeds,
            source_guards=builder.guards,
            relied_on=builder.relied_on,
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
