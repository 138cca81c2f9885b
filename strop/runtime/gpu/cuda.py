"""NVIDIA's driver API, through cuda-bindings."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from cuda.bindings import driver

from strop.errors import DeviceError

from ..program import DeviceCode
from .driver import Stream, require_runs_on


def _call(name: str, *arguments: Any) -> Any:
    """Each function returns a status, and then its result if it has one."""
    status, *results = getattr(driver, name)(*arguments)
    if status != driver.CUresult.CUDA_SUCCESS:
        raise DeviceError(f"{name} failed with {status.name}")
    return results[0] if results else None


def current_number() -> int:
    _call("cuInit", 0)
    return int(_call("cuCtxGetDevice")) if int(_call("cuCtxGetCurrent")) else 0


class Gpu:
    kind = "cuda"

    def __init__(self, number: int) -> None:
        _call("cuInit", 0)
        device = _call("cuDeviceGet", number)

        def attribute(name: str) -> int:
            which = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return _call("cuDeviceGetAttribute", which, device)

        self.number = number
        self.arch = (
            f"sm_{attribute('COMPUTE_CAPABILITY_MAJOR')}{attribute('COMPUTE_CAPABILITY_MINOR')}"
        )
        self.most_blocks = attribute("MAX_GRID_DIM_X")
        self.most_threads = self.most_blocks * attribute("MAX_THREADS_PER_BLOCK")
        self.shared_bytes = attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        self._context = _call("cuDevicePrimaryCtxRetain", device)  # the one that frameworks use

    @contextmanager
    def current(self) -> Iterator[None]:
        _call("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            _call("cuCtxPopCurrent")

    def load(self, code: DeviceCode, names: Sequence[str]) -> tuple[Any, list[Any]]:
        require_runs_on(code.arch, self.arch)
        module = _call("cuModuleLoadData", code.image + b"\0")
        functions = [_call("cuModuleGetFunction", module, name.encode()) for name in names]
        limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        for function in functions:  # more than 48 kB must be asked for
            _call("cuFuncSetAttribute", function, limit, self.shared_bytes)
        return module, functions

    def unload(self, module: Any) -> None:
        _call("cuCtxSynchronize")
        _call("cuModuleUnload", module)

    def launch(
        self,
        function: Any,
        blocks: int,
        threads: int,
        shared_bytes: int,
        stream: Stream,
        parameters: int,
    ) -> None:
        _call(
            "cuLaunchKernel",
            function,
            blocks,
            1,
            1,
            threads,
            1,
            1,
            shared_bytes,
            stream,
            parameters,
            0,
        )

    def allocate(self, nbytes: int, stream: Stream) -> int:
        return int(_call("cuMemAllocAsync", nbytes, stream))

    def free(self, address: int, stream: Stream) -> None:
        _call("cuMemFreeAsync", address, stream)

    def copy(self, destination: int, source: int, nbytes: int, stream: Stream) -> None:
        _call("cuMemcpyAsync", destination, source, nbytes, stream)

    def synchronize(self, stream: Stream) -> None:
        _call("cuStreamSynchronize", stream)
