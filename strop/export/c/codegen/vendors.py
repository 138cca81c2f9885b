"""What NVIDIA's driver API and AMD's HIP each do in their own way."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar

from strop.lowering.codegen.code import Value, constant, when
from strop.lowering.codegen.pointer import Pointer
from strop.runtime.gpu.linker import link

from .calls import CallOutcome, c_call, is_set, scratch, word
from .gpu import GpuEmitter
from .structs import Build

_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97
_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8
_HIP_MEMCPY_DEFAULT = 4
# CUDA's name and HIP's for each function, by ours. It is None where a vendor needs no such call.
_FUNCTIONS = {
    "initialize": ("cuInit", "hipInit"),
    "error_name": ("cuGetErrorName", "hipGetErrorName"),
    "context": ("cuCtxGetCurrent", None),
    "context_device": ("cuCtxGetDevice", None),
    "device": ("cuDeviceGet", "hipGetDevice"),
    "select": (None, "hipSetDevice"),
    "attribute": ("cuDeviceGetAttribute", None),
    "retain": ("cuDevicePrimaryCtxRetain", None),
    "release": ("cuDevicePrimaryCtxRelease_v2", None),
    "push": ("cuCtxPushCurrent_v2", None),
    "pop": ("cuCtxPopCurrent_v2", None),
    "load": ("cuModuleLoadData", "hipModuleLoadData"),
    "unload": ("cuModuleUnload", "hipModuleUnload"),
    "kernel": ("cuModuleGetFunction", "hipModuleGetFunction"),
    "configure": ("cuFuncSetAttribute", None),
    "launch": ("cuLaunchKernel", "hipModuleLaunchKernel"),
    "allocate": ("cuMemAlloc_v2", "hipMalloc"),
    "free": ("cuMemFree_v2", "hipFree"),
    "copy": ("cuMemcpyAsync", "hipMemcpyAsync"),
    "new_stream": ("cuStreamCreate", "hipStreamCreateWithFlags"),
    "end_stream": ("cuStreamDestroy_v2", "hipStreamDestroy"),
    "wait": ("cuStreamSynchronize", "hipStreamSynchronize"),
}


class CudaEmitter(GpuEmitter):
    libraries = ("libcuda.so.1",)
    functions: ClassVar = {role: name for role, (name, _) in _FUNCTIONS.items() if name}
    copy_options = ()
    most_threads = 2**41

    def acquire(self, model: Pointer, outcome: CallOutcome) -> None:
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
    def current(self, model: Pointer, outcome: CallOutcome) -> Iterator[None]:
        self.call(model, outcome, "push", self.context(model).load())
        with outcome.going():
            yield
            self.attempt(model, "pop", scratch())

    def image(self, compiled: bytes) -> bytes:
        return compiled + b"\0"

    def prepare(self, model: Pointer, build: Build, kernel: Value, outcome: CallOutcome) -> None:
        limit = _CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES  # more than 48 kB is asked for
        self.call(model, outcome, "configure", kernel, limit, self.shared_bytes(model).load())

    def error_name(self, model: Pointer, status: Value) -> Value:
        name = scratch()
        with when(is_set(self.attempt(model, "error_name", status, name))):
            name.store(word("an unknown error"))
        return name.load()


class HipEmitter(GpuEmitter):
    libraries = ("libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so")
    functions: ClassVar = {role: name for role, (_, name) in _FUNCTIONS.items() if name}
    copy_options = (_HIP_MEMCPY_DEFAULT,)
    most_threads = 2**32 - 1

    def acquire(self, model: Pointer, outcome: CallOutcome) -> None:
        self.device(model).store(self.get(model, outcome, "device"))

    def release(self, model: Pointer) -> None:
        """HIP counts no users."""

    @contextmanager
    def current(self, model: Pointer, outcome: CallOutcome) -> Iterator[None]:
        before = self.get(model, outcome, "device")
        self.call(model, outcome, "select", self.device(model).load())
        with outcome.going():
            yield
            self.attempt(model, "select", before)

    def image(self, compiled: bytes) -> bytes:
        return link(compiled)

    def prepare(self, model: Pointer, build: Build, kernel: Value, outcome: CallOutcome) -> None:
        """The code runs only on its own kind of GPU, so the limit is known."""
        assert build.target.gpu is not None
        self.shared_bytes(model).store(constant(build.target.gpu.shared_bytes))

    def error_name(self, model: Pointer, status: Value) -> Value:
        return c_call(self.entry(model, "error_name"), status)


VENDORS: dict[str, type[GpuEmitter]] = {"cuda": CudaEmitter, "rocm": HipEmitter}
