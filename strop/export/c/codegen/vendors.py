"""What NVIDIA's driver API and AMD's HIP each do in their own way."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar

from strop.lowering.codegen.code import Value, constant, when
from strop.lowering.codegen.pointer import Pointer
from strop.runtime.gpu.linker import link

from .calls import Outcome, c_call, is_set, scratch, word
from .gpu import Gpu
from .records import Build

_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97
_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8
_HIP_MEMCPY_DEFAULT = 4


class Cuda(Gpu):
    libraries = ("libcuda.so.1",)
    functions: ClassVar = {
        "initialize": "cuInit",
        "error_name": "cuGetErrorName",
        "context": "cuCtxGetCurrent",
        "context_device": "cuCtxGetDevice",
        "device": "cuDeviceGet",
        "attribute": "cuDeviceGetAttribute",
        "retain": "cuDevicePrimaryCtxRetain",
        "release": "cuDevicePrimaryCtxRelease_v2",
        "push": "cuCtxPushCurrent_v2",
        "pop": "cuCtxPopCurrent_v2",
        "load": "cuModuleLoadData",
        "unload": "cuModuleUnload",
        "kernel": "cuModuleGetFunction",
        "configure": "cuFuncSetAttribute",
        "launch": "cuLaunchKernel",
        "allocate": "cuMemAlloc_v2",
        "free": "cuMemFree_v2",
        "copy": "cuMemcpyAsync",
        "new_stream": "cuStreamCreate",
        "end_stream": "cuStreamDestroy_v2",
        "wait": "cuStreamSynchronize",
    }
    copy_options = ()
    most_threads = 2**41

    def acquire(self, model: Pointer, outcome: Outcome) -> None:
        device = self.device(model)
        device.store(self.get(model, outcome, "device", 0))
        with when(is_set(self.get(model, outcome, "context"))):
            device.store(self.get(model, outcome, "context_device"))
        limit = _CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
        self.shared_bytes(model).store(self.get(model, outcome, "attribute", limit, device.load()))
        self.context(model).store(self.get(model, outcome, "retain", device.load()))

    def release(self, model: Pointer) -> None:
        self.attempt(model, "release", self.device(model).load())

    @contextmanager
    def current(self, model: Pointer, outcome: Outcome) -> Iterator[None]:
        self.call(model, outcome, "push", self.context(model).load())
        with outcome.going():
            yield
            self.attempt(model, "pop", scratch())

    def image(self, compiled: bytes) -> bytes:
        return compiled + b"\0"

    def prepare(self, model: Pointer, build: Build, kernel: Value, outcome: Outcome) -> None:
        limit = _CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES  # more than 48 kB is asked for
        self.call(model, outcome, "configure", kernel, limit, self.shared_bytes(model).load())

    def error_name(self, model: Pointer, status: Value) -> Value:
        name = scratch()
        with when(is_set(self.attempt(model, "error_name", status, name))):
            name.store(word("an unknown error"))
        return name.load()


class Hip(Gpu):
    libraries = ("libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so")
    functions: ClassVar = {
        "initialize": "hipInit",
        "error_name": "hipGetErrorName",
        "device": "hipGetDevice",
        "select": "hipSetDevice",
        "load": "hipModuleLoadData",
        "unload": "hipModuleUnload",
        "kernel": "hipModuleGetFunction",
        "launch": "hipModuleLaunchKernel",
        "allocate": "hipMalloc",
        "free": "hipFree",
        "copy": "hipMemcpyAsync",
        "new_stream": "hipStreamCreateWithFlags",
        "end_stream": "hipStreamDestroy",
        "wait": "hipStreamSynchronize",
    }
    copy_options = (_HIP_MEMCPY_DEFAULT,)
    most_threads = 2**32 - 1

    def acquire(self, model: Pointer, outcome: Outcome) -> None:
        self.device(model).store(self.get(model, outcome, "device"))

    def release(self, model: Pointer) -> None:
        """HIP counts no users."""

    @contextmanager
    def current(self, model: Pointer, outcome: Outcome) -> Iterator[None]:
        before = self.get(model, outcome, "device")
        self.call(model, outcome, "select", self.device(model).load())
        with outcome.going():
            yield
            self.attempt(model, "select", before)

    def image(self, compiled: bytes) -> bytes:
        return link(compiled)

    def prepare(self, model: Pointer, build: Build, kernel: Value, outcome: Outcome) -> None:
        """The code runs only on its own kind of GPU, so the limit is known."""
        assert build.target.gpu is not None
        self.shared_bytes(model).store(constant(build.target.gpu.shared_bytes))

    def error_name(self, model: Pointer, status: Value) -> Value:
        return c_call(self.entry(model, "error_name"), status)


VENDORS: dict[str, type[Gpu]] = {"cuda": Cuda, "rocm": Hip}
