"""A loaded program, with the inputs that it takes beside a call's own."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from .gpu.driver import Devices
from .gpu.executable import GpuExecutable
from .native.executable import Executable
from .native.host import CallPlan, Runnable
from .program import MISFIT, CheckFailed, Program
from .seeds import Seeds
from .value_guards import ValueGuard


def load_program(program: Program, threads: int, devices: Devices | None) -> Runnable:
    if devices is None:
        return Executable(program, threads)
    return GpuExecutable(program, threads, devices)


class Runner:
    def __init__(
        self,
        program: Program,
        demands: Mapping[int, ValueGuard],
        seeds: Seeds | None,
        threads: int,
        devices: Devices | None,
    ) -> None:
        """`seeds` is for a program that draws random numbers."""
        self.program, self.devices = program, devices
        self.executable = load_program(program, threads, devices)
        self._demands, self._seeds = demands, seeds
        # How many of the program's inputs follow the call's own.
        self.added = sum(len(demand.free) for demand in demands.values()) + (seeds is not None)
        self._dtypes = [x.dtype for x in program.inputs[: -self.added or None]]

    def plan(self, arrays: Sequence[Any]) -> CallPlan | None:
        """Return how to run a call's tensors and numbers, or None if they break an assumption."""
        if [x.dtype for x in arrays] != self._dtypes:
            return None
        if self._demands:
            if not all(demand.accepts(arrays[n]) for n, demand in self._demands.items()):
                return None
            arrays = self._with_carriers(arrays)
        shapes = tuple([x.shape for x in arrays])
        return self.executable.plan((*shapes, (2,)) if self._seeds else shapes)

    def inputs(self, arrays: Sequence[Any]) -> Sequence[Any]:
        """Return all that the program takes for a call that it covers."""
        arrays = self._with_carriers(arrays) if self._demands else arrays
        return [*arrays, self._seeds.next()] if self._seeds else arrays

    def _with_carriers(self, arrays: Sequence[Any]) -> list[Any]:
        return [*arrays, *(x for n, d in self._demands.items() for x in d.carriers(arrays[n]))]


def is_wrong_guess(error: CheckFailed, guesses: Collection[str]) -> bool:
    """`guesses` are the places that take sizes from data not to broadcast."""
    return error.check.message == MISFIT and error.check.place in guesses
