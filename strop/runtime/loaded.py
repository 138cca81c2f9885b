"""An archive's programs in this process: those for this machine, and the calls that they cover."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from strop.errors import DeviceError

from .archive import Entry
from .executable import Executable
from .gpu.driver import Devices, real_device, runs_on
from .gpu.executable import GpuExecutable
from .host import CallPlan, check_machine
from .program import Program
from .seeds import Seeds


def best_arch(entries: Sequence[Entry]) -> list[Entry]:
    """Return the entries of the first arch that this machine can run."""
    archs: dict[Any, list[Entry]] = {}
    for entry in entries:
        program = entry.program
        key = program.triple, program.features, program.device and program.device.arch
        archs.setdefault(key, []).append(entry)
    reasons = []
    for alike in archs.values():
        try:
            check_machine(alike[0].program)
            _check_gpu(alike[0].program)
        except DeviceError as error:
            reasons.append(str(error))
        else:
            return alike
    raise DeviceError("; ".join(dict.fromkeys(reasons)))


def _check_gpu(program: Program) -> None:
    """With no GPU at all only a call fails, so that the program can be emulated."""
    if (code := program.device) is not None:
        present = code.arch
        with suppress(DeviceError):
            present = real_device(code.kind, None).arch
        if not runs_on(code.arch, present):
            raise DeviceError(f"the program is compiled for {code.arch}, but the GPU is {present}")


class LoadedProgram:
    def __init__(
        self, entry: Entry, threads: int, seeds: Seeds, devices: Devices | None = None
    ) -> None:
        self.entry, self.program, self._seeds = entry, entry.program, seeds
        self.executable: Any
        if (code := self.program.device) is None:
            self.devices, self.executable = None, Executable(self.program, threads)
        else:
            self.devices = devices or partial(real_device, code.kind)
            self.executable = GpuExecutable(self.program, threads, self.devices)

    def plan(self, arrays: Sequence[Any]) -> CallPlan | None:
        """Return how to run a call's tensors and numbers, or None if they break an assumption."""
        if any(
            x.dtype != given.dtype for x, given in zip(arrays, self.program.inputs, strict=False)
        ):
            return None
        if not all(demand.accepts(arrays[n]) for n, demand in self.entry.demands.items()):
            return None
        shapes = [x.shape for x in self._with_carriers(arrays)]
        return self.executable.plan((*shapes, *[(2,)] * self.entry.is_random))

    def inputs(self, arrays: Sequence[Any]) -> list[Any]:
        """Return all that the program takes for a call that it covers."""
        inputs = self._with_carriers(arrays)
        return [*inputs, self._seeds.next()] if self.entry.is_random else inputs

    def _with_carriers(self, arrays: Sequence[Any]) -> list[Any]:
        demands = self.entry.demands.items()
        return [*arrays, *(x for n, demand in demands for x in demand.carriers(arrays[n]))]

    def spelled_input(self, position: int) -> str:
        x, demand = self.program.inputs[position], self.entry.demands.get(position)
        shape = ", ".join("?" if isinstance(size, str) else str(size) for size in x.shape)
        values = f" = {demand.example.tolist()}" if demand and not demand.free else ""
        return f"{x.dtype}[{shape}]{values}"
