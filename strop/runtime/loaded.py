"""An archive's programs in this process: those for this machine, and the calls that they cover."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from strop.errors import DeviceError, ModelError

from .archive import Archive, Entry
from .gpu.driver import Devices, present_arch, real_device, require_runs_on
from .native.cpu_features import check_machine
from .program import Program
from .runner import Runner
from .seeds import Seeds


def require_kind(saved: Archive, kind: str) -> None:
    if saved.kind != kind:
        raise ModelError(f"the saved programs are of the kind {saved.kind!r}")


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
            for entry in alike:
                check_machine(entry.program)
            _check_gpu(alike[0].program)
        except DeviceError as error:
            reasons.append(str(error))
        else:
            return alike
    raise DeviceError("; ".join(dict.fromkeys(reasons)))


def _check_gpu(program: Program) -> None:
    """With no GPU at all only a call fails, so that the program can be emulated."""
    if (code := program.device) and (present := present_arch(code.kind)):
        require_runs_on(code.arch, present)


class LoadedProgram(Runner):
    def __init__(
        self, entry: Entry, threads: int, seeds: Seeds, devices: Devices | None = None
    ) -> None:
        self.entry, code = entry, entry.program.device
        devices = None if code is None else devices or partial(real_device, code.kind)
        own_seeds = seeds if entry.is_random else None
        super().__init__(entry.program, entry.demands, own_seeds, threads, devices)

    def spelled_input(self, position: int) -> str:
        x, demand = self.program.inputs[position], self.entry.demands.get(position)
        shape = ", ".join("?" if isinstance(size, str) else str(size) for size in x.shape)
        values = f" = {demand.example.tolist()}" if demand and not demand.free else ""
        return f"{x.dtype}[{shape}]{values}"
