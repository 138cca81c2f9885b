"""AMD's HIP runtime, through hip-python."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from hip import hip

from strop.errors import DeviceError

from ..program import DeviceCode
from .driver import Stream, require_runs_on
from .linker import link


def _call(name: str, *arguments: Any) -> Any:
    """Each function returns a status, and then its result if it has one."""
    status, *results = getattr(hip, name)(*arguments)
    if status != hip.hipError_t.hipSuccess:
        raise DeviceError(f"{name} failed with {status.name}")
    return results[0] if results else None


def current_number() -> int:
    return _call("hipGetDevice")


class Gpu:
    kind = "rocm"
    most_threads = 2**32 - 1

    def __init__(self, number: int) -> None:
        properties = _call("hipGetDeviceProperties", number)
        self.number = number
        self.arch = properties.gcnArchName.split(":")[0]  # features follow
        self.most_blocks, self.shared_bytes = (
            properties.maxGridSize[0],
            properties.sharedMemPerBlock,
        )

    @contextmanager
    def current(self) -> Iterator[None]:
        before = current_number()
        _call("hipSetDevice", self.number)
        try:
            yield
        finally:
            _call("hipSetDevice", before)

    def load(self, code: DeviceCode, names: Sequence[str]) -> tuple[Any, list[Any]]:
        require_runs_on(code.arch, self.arch)
        image = link(code.image)  # kept with the module, which may read it later
        module = _call("hipModuleLoadData", image)
        return (module, image), [
            _call("hipModuleGetFunction", module, name.encode()) for name in names
        ]

    def unload(self, module: Any) -> None:
        _call("hipDeviceSynchronize")
        _call("hipModuleUnload", module[0])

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
            "hipModuleLaunchKernel",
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
            None,
        )

    def allocate(self, nbytes: int, stream: Stream) -> int:
        return int(_call("hipMallocAsync", nbytes, stream))

    def free(self, address: int, stream: Stream) -> None:
        _call("hipFreeAsync", address, stream)

    def copy(self, destination: int, source: int, nbytes: int, stream: Stream) -> None:
        _call(
            "hipMemcpyAsync",
            destination,
            source,
            nbytes,
            hip.hipMemcpyKind.hipMemcpyDefault,
            stream,
        )

    def synchronize(self, stream: Stream) -> None:
        _call("hipStreamSynchronize", stream)
