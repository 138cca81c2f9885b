"""The backward pass of one forward program, compiled for each set of outputs with gradients."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from strop import mhlo_builder as hlo
from strop.errors import UnsupportedError
from strop.jit.options import Machine
from strop.jit.programs import Programs
from strop.lowering.ir.graph import CONTROL, rewrite
from strop.mhlo_builder.core import sizes
from strop.mhlo_builder.core.builder import Function, current
from strop.mhlo_builder.core.opcodes import HOOKS, Op
from strop.mhlo_builder.core.tensor import Tensor, ordered
from strop.mhlo_builder.derivatives import gradients
from strop.mhlo_builder.derivatives.activity import active
from strop.mhlo_builder.stablehlo.writer import write
from strop.runtime.gpu.driver import Devices
from strop.runtime.native.host import Runnable
from strop.runtime.program import Program
from strop.runtime.runner import load_program
from strop.support.locks import fork_waits, new_lock

from .residuals import choose_residuals


@dataclass(frozen=True)
class Pass:
    """It takes an empty tensor with the free sizes, what was kept, and the outputs' gradients."""

    executable: Runnable
    inputs: Sequence[int]  # the positions of those that it gives gradients for

    def run(self, arrays: Sequence[Any]) -> dict[int, Any]:
        if (plan := self.executable.plan(tuple([x.shape for x in arrays]))) is None:
            raise UnsupportedError("the backward pass does not cover these sizes")
        return dict(zip(self.inputs, self.executable.run_in_block(plan, arrays, 0), strict=True))


class Backward:
    """Made in the builder of the forward program, which it goes on building in."""

    def __init__(
        self, results: Sequence[Tensor], wanted: Sequence[Tensor], changed: Collection[Tensor]
    ) -> None:
        self._builder = builder = current()
        self._results, self._wanted = results, wanted
        self._effects = [x for x in builder.effects if x.op != Op.CHECK]
        self._programs: dict[tuple[int, ...], tuple[Program, list[int]]] = {}
        self._passes: dict[tuple[tuple[int, ...], Devices | None], Pass] = {}
        self._lock = new_lock()
        moving = active(results, wanted)
        self.outputs = [n for n, y in enumerate(results) if y in moving and hlo.is_float(y.dtype)]
        self.reached = [x.attributes["position"] for x in wanted if x in moving]
        forward = dict.fromkeys(ordered([*self._effects, *results]))
        with self._differentiating(self.outputs) as (function, _):
            kept = choose_residuals(forward, [*function.results, *function.effects], changed)
            assumed = [a for a in function.assumptions if not builder.facts.needs_data(a.size)]
        for a in assumed:  # so that a call which the forward program covers has a backward one
            builder.facts.assume_equal(a.size, 0) if a.exact else builder.facts.assume(a.size)
        inputs = [x for x in kept if x.op == Op.PARAMETER and x not in changed]
        self.inputs: list[int] = [x.attributes["position"] for x in inputs]
        self.residuals = [x for x in kept if x.op != Op.PARAMETER or x in changed]
        self._kept = [*inputs, *self.residuals]

    @staticmethod
    def carriers(free_sizes: Sequence[int]) -> list[np.ndarray]:
        return [np.empty((size, 0), np.uint8) for size in free_sizes]

    def compiled(self, outputs: tuple[int, ...], machine: Machine) -> Pass:
        """Return the pass for the gradients of these outputs."""
        key = outputs, machine.devices  # an emulated model shares the programs, but not the driver
        if key not in self._passes:
            with fork_waits(), self._lock:
                if outputs not in self._programs:
                    self._programs[outputs] = self._compile(outputs, machine)
                program, inputs = self._programs[outputs]
                executable = load_program(program, machine.threads, machine.devices)
                self._passes.setdefault(key, Pass(executable, inputs))
        return self._passes[key]

    def _compile(self, outputs: Sequence[int], machine: Machine) -> tuple[Program, list[int]]:
        with self._builder.active(), self._differentiating(outputs) as (function, inputs):
            module = write(self._standing_alone(function))
        return Programs().get(module, machine.target, machine), inputs

    @contextmanager
    def _differentiating(self, outputs: Sequence[int]) -> Iterator[tuple[Function, list[int]]]:
        """Give the gradients as a function of those of the outputs, and then forget them."""
        builder, undo = self._builder, self._builder.checkpoint()
        try:
            results = [self._results[n] for n in outputs]
            given = [_parameter("gradient", y.shape, y.dtype) for y in results]
            pairs = list(zip(results, given, strict=True))
            found = gradients(pairs, dict.fromkeys(self._wanted))
            # Other effects happen if their results are used. Those that set sizes must come first.
            sets_sizes = any(x.op == Op.SIZE or x.attributes.get("varying") for x in self._effects)
            effects = [x for x in builder.effects if x.op in CONTROL and sets_sizes]
            assumptions = [
                a
                for a in builder.facts.assumptions
                if sets_sizes or not builder.facts.needs_data(a.size)
            ]
            function = Function(
                tuple(given), tuple(found.values()), tuple(effects), tuple(assumptions)
            )
            yield function, [x.attributes["position"] for x in found]
        finally:
            undo()

    def _standing_alone(self, function: Function) -> Function:
        """Take what was kept as inputs."""
        builder, before = self._builder, len(self._builder.facts.assumptions)
        free = (s for x in builder.parameters for s in x.stated_shape if isinstance(s, sizes.Size))
        carriers = [_parameter(str(size), [size, 0], hlo.uint8) for size in free]
        kept = {
            x: _input(f"given{n}", x) for n, x in enumerate([*self._kept, *function.parameters])
        }

        def rule(old: Tensor, new: Tensor) -> Tensor:
            return kept[old] if old in kept else new.operands[0] if new.op in HOOKS else new

        return replace(
            rewrite(function, rule),
            parameters=(*carriers, *kept.values()),
            assumptions=(*function.assumptions, *builder.facts.assumptions[before:]),
        )


def _parameter(name: str, shape: Sequence[hlo.Dim], dtype: hlo.DType) -> Tensor:
    return current().opaque(Op.PARAMETER, (), shape, dtype, name=name)


def _input(name: str, like: Tensor) -> Tensor:
    """An input's free sizes must be symbols of its own, so assume that they are the value's."""
    shape = [
        size
        if isinstance(size, int)
        else sizes.symbol(f"{name}_{axis}", example=sizes.example(size))
        for axis, size in enumerate(like.shape)
    ]
    for own, size in zip(shape, like.shape, strict=True):
        hlo.require_equal(own, size, f"the sizes of {name}")
    return _parameter(name, shape, like.dtype)
