"""NVIDIA's driver API, through cuda-bindings."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

from cuda.bindings import driver

from ..program import DeviceCode
from .driver import require_runs_on
from .vendor import VendorDevice


class CudaDevice(VendorDevice):
    kind, bindings = "cuda", driver
    functions: ClassVar = {
        "launch": "cuLaunchKernel",
        "allocate": "cuMemAllocAsync",
        "free": "cuMemFreeAsync",
        "copy": "cuMemcpyAsync",
        "synchronize": "cuStreamSynchronize",
    }
    copy_options, no_extra = (), 0

    @classmethod
    def current_number(cls) -> int:
        cls.call("cuInit", 0)
        return int(cls.call("cuCtxGetDevice")) if int(cls.call("cuCtxGetCurrent")) else 0

    def __init__(self, number: int) -> None:
        self.call("cuInit", 0)
        device = self.call("cuDeviceGet", number)

        def attribute(name: str) -> int:
            which = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return self.call("cuDeviceGetAttribute", which, device)

        major, minor = attribute("COMPUTE_CAPABILITY_MAJOR"), attribute("COMPUTE_CAPABILITY_MINOR")
        self.number, self.arch = number, f"sm_{major}{minor}"
        self.most_blocks = attribute("MAX_GRID_DIM_X")
        self.most_threads = self.most_blocks * attribute("MAX_THREADS_PER_BLOCK")
        self.shared_bytes = attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        self._context = self.call("cuDevicePrimaryCtxRetain", device)  # frameworks use it too

    @contextmanager
    def current(self) -> Iterator[None]:
        self.call("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            self.call("cuCtxPopCurrent")

    def load(self, code: DeviceCode, names: Sequence[str]) -> tuple[Any, list[Any]]:
        require_runs_on(code.arch, self.arch)
        module = self.call("cuModuleLoadData", code.image + b"\0")
        functions = [self.call("cuModuleGetFunction", module, name.encode()) for name in names]
        limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        for function in functions:  # more than 48 kB must be asked for
            self.call("cuFuncSetAttribute", function, limit, self.shared_bytes)
        return module, functions

    def unload(self, module: Any) -> None:
        self.call("cuCtxSynchronize")
        self.call("cuModuleUnload", module)
