"""What the runtime needs of a GPU, and how to get one."""

import weakref
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple, Protocol

from strop.errors import DeviceError

from ..program import DeviceCode

Stream = int  # the driver's handle; 0 is the default stream
_CLASSES = {"cuda": "CudaDevice", "rocm": "HipDevice"}  # each in the module of that name
_NEEDS = {
    "cuda": "an NVIDIA GPU, its driver, and the package cuda-bindings (strop's extra 'cuda')",
    "rocm": "an AMD GPU, ROCm, and the package hip-python (strop's extra 'rocm')",
}


class LaunchDimensions(NamedTuple):
    blocks: int
    threads: int  # in a block
    shared_bytes: int  # for each block


class Device(Protocol):
    """One GPU. Its other methods are called only inside `current()`, and raise `DeviceError`."""

    kind: str
    number: int
    arch: str
    most_threads: int  # in a launch, over all its blocks
    most_blocks: int
    shared_bytes: int  # that a block may have

    def current(self) -> AbstractContextManager[None]:
        """Make this the calling thread's device for a while."""

    def load(self, code: DeviceCode, names: Sequence[str]) -> tuple[Any, list[Any]]:
        """Return a module and its functions of these names."""

    def unload(self, module: Any) -> None: ...

    def launch(self, function: Any, size: LaunchDimensions, stream: Stream, pointers: int) -> None:
        """Queue a kernel. `pointers` is the address of its parameters' addresses."""

    def allocate(self, nbytes: int, stream: Stream) -> int: ...

    def free(self, address: int, stream: Stream) -> None:
        """Free the memory once the stream's work so far is done."""

    def copy(self, destination: int, source: int, nbytes: int, stream: Stream) -> None:
        """Queue a copy between any two memories. Host memory must live until it is done."""

    def synchronize(self, stream: Stream) -> None: ...


Devices = Callable[[int | None], Device]  # by number; None is the calling thread's current one


def real_device(kind: str, number: int | None) -> Device:
    try:
        vendor = getattr(import_module(f".{kind}", __package__), _CLASSES[kind])
        return _opened(vendor, vendor.current_number() if number is None else number)
    except (ImportError, OSError, RuntimeError, DeviceError) as error:
        raise DeviceError(
            f"the target {kind!r} needs {_NEEDS[kind]}: {error}. "
            "Without a GPU, strop.testing.emulate(model) runs the kernels slowly."
        ) from error


def present_arch(kind: str) -> str | None:
    """Return the arch of the calling thread's GPU of this kind, if it has one."""
    try:
        return real_device(kind, None).arch
    except DeviceError:
        return None


def is_present(kind: str, arch: str) -> bool:
    """Return whether there is a GPU that runs the code for this arch."""
    return (present := present_arch(kind)) is not None and runs_on(arch, present)


@cache
def _opened(vendor: Callable[[int], Device], number: int) -> Device:
    return vendor(number)


def release_with(
    owner: object, device: Device, release: Callable[..., None], *arguments: Any
) -> None:
    """Give something back to the device when its owner goes."""

    def finish() -> None:
        with device.current():
            release(*arguments)

    weakref.finalize(owner, finish).atexit = False  # the driver may have gone by then


class DeviceMemory:
    """Device memory, which is freed in its stream's order."""

    def __init__(self, device: Device, nbytes: int, stream: Stream) -> None:
        self.address = device.allocate(max(nbytes, 1), stream)
        release_with(self, device, device.free, self.address, stream)


def runs_on(arch: str, present: str) -> bool:
    """PTX also runs on later GPUs, and an AMD code object only on its own."""
    return int(arch[3:]) <= int(present[3:]) if arch.startswith("sm_") else arch == present


def require_runs_on(arch: str, present: str) -> None:
    if not runs_on(arch, present):
        raise DeviceError(f"the program is compiled for {arch}, but the GPU is {present}")
