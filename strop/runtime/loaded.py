"""An archive's programs in this process: those for this machine, and the calls that they cover."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from strop.errors import DeviceError, ModelError
from strop.support.pytree import Leaf

from .archive import Archive, Entry
from .dispatch import Variant
from .gpu.driver import Devices, present, real_device
from .native.cpu_features import check_machine
from .program import Program
from .runner import Runner, Seeds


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
    if (code := program.device) and (device := present(code.kind)):
        device.require_runs(code.arch)


class LoadedVariant(Variant):
    def __init__(
        self, entry: Entry, threads: int, seeds: Seeds, devices: Devices | None = None
    ) -> None:
        self.program, code = entry.program, entry.program.device
        devices = None if code is None else devices or partial(real_device, code.kind)
        self.value_guards, self.seeds = entry.value_guards, seeds if entry.is_random else None
        self._runner = Runner(self.program, self.value_guards, self.seeds, threads, devices)

    @property
    def runner(self) -> Runner:
        return self._runner

    def spelled(self, leaf: Leaf) -> str:
        """Describe one of the program's inputs."""
        x, guard = self.program.inputs[leaf.position], self.value_guards.get(leaf.position)
        shape = ", ".join("?" if isinstance(size, str) else str(size) for size in x.shape)
        values = f" = {guard.example.tolist()}" if guard and not guard.free else ""
        return f"{x.dtype}[{shape}]{values}"
