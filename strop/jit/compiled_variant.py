"""One program that was compiled from a source, and the calls that it covers."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from strop.jit.options import Machine
from strop.jit.programs import Code, Programs
from strop.runtime.archive import Entry
from strop.runtime.dispatch import Variant
from strop.runtime.native.host import Runnable
from strop.runtime.program import Program
from strop.runtime.runner import Runner, Seeds
from strop.runtime.value_guards import ValueGuard
from strop.support.calls import Call, Changes, Structure
from strop.support.pytree import Filler

if TYPE_CHECKING:
    from strop.mhlo_builder import DType
    from strop.mhlo_builder.stablehlo.writer import Module

Shape = Sequence[int | None]  # None for a free axis


@dataclass(eq=False)
class CompiledVariant(Variant):
    structure: Structure
    dtypes: list[DType]
    shapes: Sequence[Shape]
    value_guards: Mapping[int, ValueGuard]  # of the inputs that it is specialized on
    guesses: Collection[str]  # the places that take sizes from data not to broadcast
    seeds: Seeds | None  # if it draws random numbers
    source_guards: Sequence[Callable[[], bool]] = field()
    relied_on: Sequence[np.ndarray]  # the stored tensors whose elements have shaped its graph
    code: Code
    machine: Machine
    pack: Filler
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
            runner = Runner(
                program, self.value_guards, self.seeds, machine.threads, machine.devices
            )
            self._runner = runner
        return runner

    def unload(self) -> None:
        """Free the packed weights until the next call."""
        self._runner = None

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
        return [
            Entry(program, self.value_guards, is_random, interface) for program in self.programs()
        ]

    def bind(self, call: Call) -> Call | str:
        is_covered = call.structure == self.structure and self.is_current
        return call if is_covered else "it is for other arguments, or for an earlier source"
