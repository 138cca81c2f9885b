"""A loaded program, with the inputs that it takes beside a call's own."""

import itertools
import secrets
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from .gpu.driver import Devices
from .gpu.executable import GpuExecutable
from .native.executable import Executable
from .native.host import CallPlan, Runnable
from .program import Program
from .value_guards import ValueGuard


class Seeds:
    """The input that a program draws its random numbers from."""

    def __init__(self, entropy: Callable[[], int] | None = None) -> None:
        self._entropy = entropy or partial(secrets.randbits, 64)
        self._calls = itertools.count()

    def follow(self, other: "Seeds") -> None:
        """Go on counting calls where the other one is."""
        self._calls = other._calls

    def next(self) -> np.ndarray:
        """Return fresh bits, and the call's number for generators with a seed of their own."""
        return np.array([self._entropy(), next(self._calls)], np.uint64)


def load_program(program: Program, threads: int, devices: Devices | None) -> Runnable:
    if devices is None:
        return Executable(program, threads)
    return GpuExecutable(program, threads, devices)


class Runner:
    def __init__(
        self,
        program: Program,
        guards: Mapping[int, ValueGuard],
        seeds: Seeds | None,
        threads: int,
        devices: Devices | None,
    ) -> None:
        """`seeds` is for a program that draws random numbers."""
        self.program, self.devices = program, devices
        self.executable = load_program(program, threads, devices)
        self._guards, self._seeds = guards, seeds
        # How many of the program's inputs follow the call's own.
        self.added = sum(len(guard.free) for guard in guards.values()) + (seeds is not None)
        self.updates = {
            n: x.updates for n, x in enumerate(program.outputs) if x.updates is not None
        }
        self._dtypes = [x.dtype for x in program.inputs[: -self.added or None]]

    def plan(self, arrays: Sequence[Any]) -> CallPlan | None:
        """Return how to run a call's tensors and numbers, or None if they break an assumption."""
        if [x.dtype for x in arrays] != self._dtypes:
            return None
        if self._guards:
            if not all(guard.accepts(arrays[n]) for n, guard in self._guards.items()):
                return None
            arrays = self._with_carriers(arrays)
        shapes = tuple([x.shape for x in arrays])
        return self.executable.plan((*shapes, (2,)) if self._seeds else shapes)

    def inputs(self, arrays: Sequence[Any]) -> Sequence[Any]:
        """Return all that the program takes for a call that it covers."""
        arrays = self._with_carriers(arrays) if self._guards else arrays
        return [*arrays, self._seeds.next()] if self._seeds else arrays

    def _with_carriers(self, arrays: Sequence[Any]) -> list[Any]:
        return [*arrays, *(x for n, d in self._guards.items() for x in d.carriers(arrays[n]))]
