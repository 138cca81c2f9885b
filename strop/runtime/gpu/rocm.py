"""AMD's HIP runtime, through hip-python."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

from hip import hip

from ..program import DeviceCode
from .driver import require_runs_on
from .linker import link
from .vendor import VendorDevice


class HipDevice(VendorDevice):
    kind, bindings = "rocm", hip
    functions: ClassVar = {
        "launch": "hipModuleLaunchKernel",
        "allocate": "hipMallocAsync",
        "free": "hipFreeAsync",
        "copy": "hipMemcpyAsync",
        "synchronize": "hipStreamSynchronize",
    }
    copy_options, no_extra = (hip.hipMemcpyKind.hipMemcpyDefault,), None
    most_threads = 2**32 - 1

    @classmethod
    def current_number(cls) -> int:
        return cls.call("hipGetDevice")

    def __init__(self, number: int) -> None:
        properties = self.call("hipGetDeviceProperties", number)
        self.number = number
        self.arch = properties.gcnArchName.split(":")[0]  # features follow
        self.most_blocks = properties.maxGridSize[0]
        self.shared_bytes = properties.sharedMemPerBlock

    @contextmanager
    def current(self) -> Iterator[None]:
        before = self.current_number()
        self.call("hipSetDevice", self.number)
        try:
            yield
        finally:
            self.call("hipSetDevice", before)

    def load(self, code: DeviceCode, names: Sequence[str]) -> tuple[Any, list[Any]]:
        require_runs_on(code.arch, self.arch)
        image = link(code.image)  # kept with the module, which may read it later
        module = self.call("hipModuleLoadData", image)
        functions = [self.call("hipModuleGetFunction", module, name.encode()) for name in names]
        return (module, image), functions

    def unload(self, module: Any) -> None:
        self.call("hipDeviceSynchronize")
        self.call("hipModuleUnload", module[0])
