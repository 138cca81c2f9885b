"""One GPU, through its vendor's driver or a stand-in for that, and how to get one."""

import ctypes
import os
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

from strop.errors import DeviceError, OutOfMemory
from strop.support.locks import cached_property

from ..program import DeviceCode, SpirvArch, runs_on
from . import blas, opencl, vendors
from .library import VENDORS, Driver, LibraryDriver

Stream = int  # the driver's handle; 0 is the default stream


class LaunchDimensions(NamedTuple):
    blocks: int
    threads: int  # in a block
    shared_bytes: int  # for each block


class Module(NamedTuple):
    handle: int
    functions: list[int]
    image: Any  # which the driver may read later


def error_of(driver: Driver, role: str, status: int, nbytes: int = 0) -> DeviceError:
    """`nbytes` is what the function was asked for, if it allocates."""
    if role in blas.ROLES:
        return DeviceError(f"{blas.functions(driver.vendor)[role]} failed with the status {status}")
    name = ctypes.c_int64()
    if driver.vendor.is_hip:
        driver.call("clear_error")  # or PyTorch would take it for its own
        name.value = driver.call("error_name", status)
    else:
        driver.call("error_name", status, ctypes.addressof(name))
    reason = _text(name.value) if name else f"the status {ctypes.c_int(status).value}"
    message = f"{driver.vendor.functions[role]} failed with {reason}"
    if status != vendors.OUT_OF_MEMORY:
        return DeviceError(message)
    wanted = f"cannot allocate {nbytes:,} bytes on the GPU: " * role.startswith("allocate")
    return OutOfMemory(wanted + message)


def _text(address: int) -> str:
    return ctypes.string_at(address).decode(errors="replace")


def name_of(driver: Driver, handle: int) -> str:
    """Return what the driver calls a device."""
    name = ctypes.create_string_buffer(1024)
    _call(driver, "name", start := ctypes.addressof(name), len(name), handle)
    return _text(start).strip()


def _call(driver: Driver, role: str, *arguments: int) -> None:
    if status := driver.call(role, *arguments):
        raise error_of(driver, role, status)


def _get(driver: Driver, role: str, *arguments: int) -> int:
    """Return what a function gives through its first argument."""
    result = ctypes.c_int64()
    if status := driver.call(role, ctypes.addressof(result), *arguments):
        raise error_of(driver, role, status, *arguments[:1])
    return result.value


class Device:
    """The methods after `current` are called only inside it. All raise `DeviceError`."""

    keeps_memory = True  # whether a session has its arena and slots from one call to the next

    def __init__(self, driver: Driver, number: int) -> None:
        """This makes no context, so it takes none of the GPU's memory."""
        vendor = driver.vendor
        self.driver, self.kind, self.number = driver, vendor.kind, number
        self._handle = number if vendor.is_hip else self.get("device", number)
        self.most_blocks = self._attribute(vendor.most_blocks)
        self.most_threads = vendor.most_threads  # in a launch, over all its blocks
        self.shared_bytes = self._attribute(vendor.shared_bytes)  # that a block may have
        self.archs = self._archs()  # the best first
        self.arch = self.archs[0]

    def _archs(self) -> list[str]:
        match self.kind:
            case "cuda":
                return [f"sm_{self._attribute(vendors.MAJOR)}{self._attribute(vendors.MINOR)}"]
            case "rocm":
                properties = (ctypes.c_int64 * (vendors.PROPERTIES_BYTES // 8))()
                self.call("properties", start := ctypes.addressof(properties), self.number)
                return [_text(start + vendors.ARCH_OFFSET).split(":")[0]]  # features follow
        own = opencl.Attribute
        sizes, fp16, fp64 = map(self._attribute, (own.SUBGROUPS, own.FP16, own.FP64))
        local_bytes = min(self.shared_bytes, SpirvArch.MOST_LOCAL_BYTES)
        offered = (n for n in SpirvArch.SUBGROUPS if n & sizes)
        return [str(SpirvArch(n, local_bytes, bool(fp16), bool(fp64))) for n in offered]

    @property
    def name(self) -> str:
        return name_of(self.driver, self._handle)

    @property
    def is_gpu(self) -> bool:
        """OpenCL has drivers for CPUs too."""
        which, gpu = (opencl.NUMBERS[name] for name in ("CL_DEVICE_TYPE", "CL_DEVICE_TYPE_GPU"))
        return self.kind != "opencl" or bool(self._attribute(which) & gpu)

    def runs(self, arch: str) -> bool:
        return any(runs_on(arch, own) for own in self.archs)

    def require_runs(self, arch: str) -> None:
        if not self.runs(arch):
            own = " or ".join(self.archs)
            raise DeviceError(f"the program is compiled for {arch}, but the GPU is {own}")

    def call(self, role: str, *arguments: int) -> None:
        _call(self.driver, role, *arguments)

    def get(self, role: str, *arguments: int) -> int:
        return _get(self.driver, role, *arguments)

    def _attribute(self, which: int) -> int:
        return self.get("attribute", which, self._handle)

    @cached_property
    def context(self) -> int:
        """CUDA's primary context, which frameworks use too, or else the device's number."""
        return self.number if self.driver.vendor.is_hip else self.get("retain", self._handle)

    def is_captured(self, stream: Stream) -> bool:
        """Return whether the stream's work is going into a graph."""
        state = ctypes.c_int64()
        if self.driver.call("is_captured", stream, ctypes.addressof(state)):
            with self.current():  # which only some streams need
                self.call("is_captured", stream, ctypes.addressof(state))
        return bool(state)

    @contextmanager
    def current(self) -> Iterator[None]:
        """Make this the calling thread's device for a while."""
        popped = ctypes.c_int64()
        back = self.get("current") if self.driver.vendor.is_hip else ctypes.addressof(popped)
        self.call("enter", self.context)
        try:
            yield
        finally:
            self.call("leave", back)

    @cached_property
    def pool(self) -> int:
        """Memory that comes and goes in a stream's order, or 0 on a device that has no pools.

        The default pool gives its memory back at every wait, and is not ours to change.
        """
        if not self._attribute(self.driver.vendor.has_pools):
            return 0
        properties = vendors.PoolProperties(vendors.PINNED, 0, vendors.ON_DEVICE, self.number)
        pool, never = self.get("new_pool", ctypes.addressof(properties)), ctypes.c_int64(-1)
        self.call("configure_pool", pool, vendors.RELEASE_THRESHOLD, ctypes.addressof(never))
        return pool

    def trim(self) -> None:
        """Let other allocators have what the pool holds unused."""
        if self.pool:
            self.synchronize(0)  # for what has been freed there
            self.call("trim_pool", self.pool, 0)

    def load(self, code: DeviceCode, names: Sequence[str]) -> Module:
        """Return a module, with its functions of these names."""
        self.require_runs(code.arch)
        image = ctypes.create_string_buffer(self.driver.image(code))
        module = Module(self.get("load", ctypes.addressof(image)), [], image)
        try:
            for name in names:
                text = ctypes.create_string_buffer(name.encode())
                function = self.get("kernel", module.handle, ctypes.addressof(text))
                if not self.driver.vendor.is_hip:
                    limit = vendors.DYNAMIC_SHARED_BYTES, self.shared_bytes
                    self.call("configure", function, *limit)
                module.functions.append(function)
        except DeviceError:
            self.call("unload", module.handle)
            raise
        return module

    def allocate(self, nbytes: int, stream: Stream) -> int:
        if self.pool:
            return self.get("allocate_pooled", nbytes, self.pool, stream)
        return self.get("allocate", nbytes)

    def free(self, address: int, stream: Stream) -> None:
        """Free the memory once the stream's work so far is done."""
        if self.pool:
            self.call("free_pooled", address, stream)
        else:
            self.synchronize(stream)
            self.call("free", address)

    def copy(self, destination: int, source: int, nbytes: int, stream: Stream) -> None:
        """Queue a copy between any two memories. Host memory must live until it is done."""
        direction = [vendors.ANY_DIRECTION] * self.driver.vendor.is_hip
        self.call("copy", destination, source, nbytes, *direction, stream)

    def synchronize(self, stream: Stream) -> None:
        self.call("wait", stream)

    def has_happened(self, event: int) -> bool:
        if (status := self.driver.call("query", event)) not in (0, vendors.NOT_READY):
            raise error_of(self.driver, "query", status)
        if status and self.driver.vendor.is_hip:
            self.driver.call("clear_error")
        return not status

    def seconds_between(self, start: int, end: int) -> float:
        """Both events must have happened."""
        milliseconds = ctypes.c_float()
        self.call("elapsed", ctypes.addressof(milliseconds), start, end)
        return milliseconds.value / 1e3


Devices = Callable[[int | None], Device]  # by number; None is the calling thread's current one


def real_device(kind: str, number: int | None) -> Device:
    try:
        return _opened(kind, _current_number(driver_of(kind)) if number is None else number)
    except DeviceError as error:
        if number and present(kind, 0):
            problem = f"the target '{kind}:{number}' is no device that `strop devices` lists"
            raise DeviceError(f"{problem}: {error}") from error
        raise DeviceError(
            f"the target {kind!r} needs {VENDORS[kind].needs}: {error}. "
            "Without a GPU, strop.testing.emulate(model) runs the kernels slowly."
        ) from error


def present(kind: str, number: int | None = None) -> Device | None:
    """Like `real_device`, but return None if there is none."""
    try:
        return real_device(kind, number)
    except DeviceError:
        return None


def is_present(kind: str, arch: str, number: int | None = None) -> bool:
    """Return whether there is such a GPU, and it runs the code for this arch."""
    return (device := present(kind, number)) is not None and device.runs(arch)


@cache
def driver_of(kind: str) -> Driver:
    driver = LibraryDriver(VENDORS[kind])
    _call(driver, "initialize", 0)
    if driver.vendor.is_hip and (version := _get(driver, "version")) < vendors.LEAST_HIP:
        raise DeviceError(f"this is HIP {version // 10**7}.{version // 10**5 % 100}")
    return driver


def _current_number(driver: Driver) -> int:
    return _get(driver, "current") if driver.vendor.is_hip or _get(driver, "context") else 0


@cache
def _opened(kind: str, number: int) -> Device:
    return Device(driver_of(kind), number)


def release_with(
    owner: object, device: Device, release: Callable[..., None], *arguments: Any
) -> None:
    """Give something back to the device when its owner goes.

    Python may collect that while the thread is capturing a graph, which this must not spoil. A
    forked child cannot use the driver, and has nothing to give back.
    """
    process = os.getpid()

    def finish() -> None:
        if os.getpid() != process:
            return
        mode = ctypes.c_int(vendors.RELAXED)
        with device.current():
            device.call("capture_mode", ctypes.addressof(mode))  # it swaps the two
            try:
                release(*arguments)
            finally:
                device.call("capture_mode", ctypes.addressof(mode))

    weakref.finalize(owner, finish).atexit = False  # the driver may have gone by then


class DeviceMemory:
    """Allocated memory, which is freed in its stream's order when this object goes."""

    def __init__(self, device: Device, address: int, stream: Stream) -> None:
        self.address = address
        release_with(self, device, device.free, address, stream)
