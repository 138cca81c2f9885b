"""The programs compiled from one source, and the choice of one for a call."""

import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from strop.axes import Axes, check_declared, declared_shape
from strop.errors import DeviceError, InputError, ModelError, StropError
from strop.frontends.source import Call, Source
from strop.lowering.pipeline import lower
from strop.lowering.target import Target
from strop.mhlo_builder import DType, sizes
from strop.mhlo_builder.builder import Builder
from strop.mhlo_builder.facts import NeedsExample
from strop.mhlo_builder.writer import Module, write
from strop.runtime.executable import CallPlan, Executable
from strop.runtime.program import Program

Shape = Sequence[int | None]  # None for a free axis


@dataclass(frozen=True)
class Variant:
    structure: Hashable
    dtypes: list[DType]
    shapes: Sequence[Shape]
    values: Mapping[int, bytes]  # of the inputs that it is specialized on
    module: Module
    program: Program
    threads: int
    pack: Callable[[Sequence[np.ndarray]], Any]

    @cached_property
    def executable(self) -> Executable:
        return Executable(self.program, self.threads)

    def plan(self, call: Call) -> CallPlan | None:
        """Return how to run the call, or None if it breaks an assumption."""
        arrays = call.arrays
        if call.structure != self.structure or [x.dtype for x in arrays] != self.dtypes:
            return None
        if self.values and any(arrays[n].tobytes() != value for n, value in self.values.items()):
            return None
        return self.executable.plan(tuple([x.shape for x in arrays]))


class Variants:
    def __init__(self, source: Source, axes: Sequence[Axes], target: Target, threads: int) -> None:
        self.source, self.target, self._axes, self._threads = source, target, axes, threads
        self.compiled: list[Variant] = []
        self._lock = threading.Lock()

    @property
    def latest(self) -> Variant:
        if not self.compiled:
            raise StropError("nothing is compiled yet: give example inputs, or call the model")
        return self.compiled[-1]

    def select(self, call: Call) -> tuple[Variant, CallPlan]:
        """Return the oldest variant that covers the call, compiling one if none does."""
        if found := self._find(call):
            return found
        with self._lock:
            if found := self._find(call):  # another thread has just compiled it
                return found
            variant = self.compile_for(call)
        plan = variant.plan(call)
        assert plan is not None, "a variant covers the call that it was compiled for"
        return variant, plan

    def compile_for(self, call: Call) -> Variant:
        for array, owner in zip(call.arrays, call.owners, strict=True):
            check_declared(self.source.parameters[owner], self._axes[owner], array.shape)
        shapes = [self._shape(call, number) for number in range(len(call.arrays))]
        return self._compile(call.owners, [x.dtype for x in call.arrays], shapes, call)

    def compile_as_declared(self) -> None:
        """Compile with no example, if the model says enough about its inputs."""
        parameters = self.source.parameters
        dtypes = [p.dtype for p in parameters if p.dtype is not None and p.shape is not None]
        if len(dtypes) < len(parameters):
            return
        shapes = [declared_shape(p, axes) for p, axes in zip(parameters, self._axes, strict=True)]
        try:
            self._compile(range(len(parameters)), dtypes, shapes, None)
        except NeedsExample:
            return
        except InputError as error:
            if not any(None in shape for shape in shapes):  # else other sizes may do
                raise ModelError(str(error)) from None

    def _find(self, call: Call) -> tuple[Variant, CallPlan] | None:
        for variant in self.compiled:
            if (plan := variant.plan(call)) is not None:
                return variant, plan
        return None

    def _shape(self, call: Call, number: int) -> Shape:
        """Return an input's shape, with the axes free that are meant to be or that have changed."""
        given, owner = call.arrays[number].shape, call.owners[number]
        expected: list[Shape] = [
            declared_shape(self.source.parameters[owner], self._axes[owner], given)
        ]
        expected += [v.shapes[number] for v in self.compiled if v.structure == call.structure]
        alike = [shape for shape in expected if len(shape) == len(given)]
        return [
            size if all(shape[axis] == size for shape in alike) else None
            for axis, size in enumerate(given)
        ]

    def _compile(
        self, owners: Sequence[int], dtypes: list[DType], shapes: Sequence[Shape], call: Call | None
    ) -> Variant:
        structure = () if call is None else call.structure
        with Builder().active() as builder:
            inputs = []
            for number, (owner, dtype, shape) in enumerate(
                zip(owners, dtypes, shapes, strict=True)
            ):
                example = None if call is None else call.arrays[number]
                symbolic = [
                    sizes.symbol(
                        f"n{number}_{axis}",
                        example=None if example is None else example.shape[axis],
                    )
                    if size is None
                    else size
                    for axis, size in enumerate(shape)
                ]
                inputs.append(
                    builder.parameter(self.source.parameters[owner].name, symbolic, dtype, example)
                )
            built = self.source.build(inputs, structure)
            module = write(builder.finish(built.results))
        values = {
            x.attributes["position"]: builder.examples[x].tobytes() for x in builder.specialized
        }
        program = lower(module, self.target)
        variant = Variant(
            structure, dtypes, shapes, values, module, program, self._threads, built.pack
        )
        with suppress(DeviceError):  # a program for another machine fails only when it is called
            _ = variant.executable
        self.compiled.append(variant)
        return variant
