"""The emulator in a driver's place. All work is done at once, whatever its stream."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from strop.lowering import target
from strop.lowering.llvm import toolchain
from strop.runtime.gpu.driver import LaunchDimensions, Stream
from strop.runtime.native.loader import Library
from strop.runtime.program import DeviceCode

from .machine import EmulatedKernel, machine
from .translation import translate


class EmulatedGpu:
    number = 0
    most_blocks = 2**31 - 1

    def __init__(self, gpu: target.GpuTarget) -> None:
        self.kind, self.arch, self.shared_bytes = gpu.kind, gpu.cpu, gpu.shared_bytes
        self.most_threads = 2**32 - 1 if gpu.kind == "rocm" else 1024 * self.most_blocks
        self._machine = machine()

    def current(self) -> AbstractContextManager[Any]:
        return self._machine.lock

    def load(self, code: DeviceCode, names: Sequence[str]) -> tuple[Any, list[Any]]:
        if not names:
            return None, []
        text, pauses = translate(code.llvm_ir)
        entries = [f"{name}.entry" for name in names]
        library = Library(
            toolchain.object_code(text, target.host(), inlines=True), entries, self._machine.imports
        )
        return library, [EmulatedKernel(x, library[f"{x}.entry"], pauses[x]) for x in names]

    def unload(self, module: Any) -> None:
        """The library goes with its last reference."""

    def launch(self, function: Any, size: LaunchDimensions, stream: Stream, pointers: int) -> None:
        self._machine.launch(function, size, pointers)

    def allocate(self, nbytes: int, stream: Stream) -> int:
        return self._machine.allocate(nbytes)

    def free(self, address: int, stream: Stream) -> None:
        self._machine.free(address)

    def copy(self, destination: int, source: int, nbytes: int, stream: Stream) -> None:
        self._machine.copy(destination, source, nbytes)

    def synchronize(self, stream: Stream) -> None:
        """Nothing is ever pending."""


@cache
def emulated(gpu: target.GpuTarget) -> EmulatedGpu:
    return EmulatedGpu(gpu)
