"""A stand-in for a vendor's driver, over the emulator. It raises where the real one would refuse.

It has a method for each role in `vendors.FUNCTIONS`, with the vendor's own parameters as words.
"""

import ctypes
import inspect
import threading
from collections import Counter
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from strop.errors import DeviceError
from strop.lowering.target import GpuTarget
from strop.runtime.gpu import blas, opencl, vendors
from strop.runtime.gpu.library import VENDORS, Entries
from strop.runtime.native.callbacks import Callbacks
from strop.runtime.native.host import Word
from strop.runtime.program import DeviceCode, Frame, SpirvArch

from .blas import StandInBlas
from .graphs import (
    PROGRAMMATIC_EDGE,
    CudaNode,
    Executable,
    Function,
    Graph,
    HipNode,
    Launch,
    Module,
    require,
)
from .handles import Handles
from .machine import machine
from .streams import Event, Mark, Stream

UNKNOWN = 999  # the status of a function that has raised
_CONTEXT, _POOL = 1 << 40, 1 << 41  # no handle fits in 32 bits
_PLAIN_SHARED_BYTES = 48 << 10
_NEED_NO_CONTEXT = {"initialize", "error_name", "device", "attribute", "context", "is_captured"}
_NEED_NO_CONTEXT |= {"retain", "release", "enter"}
# What a thread must not call while a stream is being captured.
_UNSAFE = {"allocate", "free", "pin", "unpin", "load", "unload", "query", "wait_for_event"}
_UNSAFE |= {"new_blas", "end_blas"}
_NAMES = {vendors.OUT_OF_MEMORY: ctypes.create_string_buffer(b"no memory")}
_REFUSAL = ctypes.create_string_buffer(b"a refusal")


def _give(address: int, value: float, kind: Any = Word) -> None:
    kind.from_address(address).value = value


class _Thread(threading.local):
    contexts = 0  # that it has pushed
    capture_mode = 0


class StandInDriver:
    def __init__(self, gpu: GpuTarget, is_lazy: bool = False, has_pools: bool = True) -> None:
        self.gpu, self.vendor = gpu, VENDORS[gpu.kind]
        self.is_lazy, self.has_pools = is_lazy, has_pools and "new_pool" in self.vendor.functions
        self.calls = Counter[str]()
        self.refusals: dict[str, int] = {}  # the status to give for a role
        self.held = Handles()
        self.memory: dict[int, int] = {}  # the bytes of each allocation
        self.retained, self.thread = 0, _Thread()
        self.threshold: int | None = None  # the pool's
        self._default = Stream(is_lazy)
        self._functions: dict[int, Function] = {}
        self._images: dict[bytes, DeviceCode] = {}
        self._machine = machine()
        self._blas = StandInBlas(self.vendor, self.held, self.memory, self.stream)

    def call(self, role: str, *arguments: int) -> int:
        with self._machine.lock:
            self.calls[role] += 1
            owner = self._blas if role in blas.ROLES else self
            is_known = role in self.vendor.functions or owner is self._blas
            require(is_known, f"it has no function for {role}")
            if not self.vendor.is_hip and role not in _NEED_NO_CONTEXT:
                require(self.thread.contexts, f"{role} needs a current context")
            if role in _UNSAFE and self.thread.capture_mode != vendors.RELAXED:
                is_safe = all(stream.captured is None for stream in self.streams())
                require(is_safe, f"{role} is not allowed during a capture")
            return self.refusals.get(role) or getattr(owner, role)(*arguments) or 0

    def entries(self, with_blas: bool = False) -> Entries:
        callbacks = Callbacks([0] * len(Frame), UNKNOWN)
        natives = {
            role: callbacks.wrap(partial(self.call, role), *[Word] * _PARAMETERS[role])
            for role in (*self.vendor.functions, *(blas.ROLES if with_blas else ()))
        }
        addresses = {role: Word.from_buffer_copy(x).value for role, x in natives.items()}
        return Entries(addresses, callbacks.raise_error, natives)

    def image(self, code: DeviceCode) -> bytes:
        """The emulator runs LLVM IR, so this is only a name for the code."""
        self._images[name := b"%d" % next(self.held.numbers)] = code
        return name

    def code_at(self, image: int) -> DeviceCode:
        return self._images.pop(ctypes.string_at(image))

    def streams(self) -> list[Stream]:
        return [self._default, *(x for x in [*self.held.values()] if isinstance(x, Stream))]

    def stream(self, handle: int) -> Stream:
        is_default = handle in (0, 1, vendors.PER_THREAD_STREAM)
        return self._default if is_default else self.held.find(Stream, handle)

    # Devices.

    def initialize(self, flags: int) -> None:
        require(flags == 0, "there are no flags")

    def error_name(self, status: int, result: int = 0) -> int:
        name = ctypes.addressof(_NAMES.get(status, _REFUSAL))
        if self.vendor.is_hip:
            return name
        _give(result, name)
        return 0

    def clear_error(self) -> None:
        """It keeps none."""

    def version(self, result: int) -> None:
        _give(result, vendors.LEAST_HIP, ctypes.c_int)

    def name(self, text: int, nbytes: int, device: int) -> None:
        (ctypes.c_char * nbytes).from_address(text).value = b"an emulated GPU"

    def device(self, result: int, number: int) -> None:
        require(number == 0, "there is one device")
        _give(result, number, ctypes.c_int)

    def attribute(self, result: int, which: int, device: int) -> None:
        vendor, digits = self.vendor, self.gpu.cpu.removeprefix("sm_").rstrip("af")
        values = {vendor.most_blocks: 2**31 - 1, vendor.shared_bytes: self.gpu.shared_bytes}
        values[vendor.has_pools] = self.has_pools
        if arch := SpirvArch.named(self.gpu.cpu):
            own = opencl.Attribute
            values |= {own.SUBGROUPS: arch.subgroup, own.FP16: arch.fp16, own.FP64: arch.fp64}
        elif not vendor.is_hip:
            values[vendors.MAJOR], values[vendors.MINOR] = divmod(int(digits), 10)
        _give(result, values[which], ctypes.c_int)

    def properties(self, result: int, device: int) -> None:
        ctypes.memset(result, 0, vendors.PROPERTIES_BYTES)
        name = f"{self.gpu.cpu}:sramecc+:xnack-".encode()
        ctypes.memmove(result + vendors.ARCH_OFFSET, name, len(name))

    def context(self, result: int) -> None:
        _give(result, _CONTEXT if self.thread.contexts else 0)

    def retain(self, result: int, device: int) -> None:
        self.retained += 1
        _give(result, _CONTEXT)

    def release(self, device: int) -> None:
        require(self.retained, "a context is released once for each time that it was retained")
        self.retained -= 1

    def current(self, result: int) -> None:
        _give(result, 0, ctypes.c_int)

    def enter(self, context: int) -> None:
        if self.vendor.is_hip:
            require(context == 0, "there is one device")
        else:
            require(context == _CONTEXT and self.retained, "a context is retained while in use")
            self.thread.contexts += 1

    def leave(self, result: int) -> None:
        if self.vendor.is_hip:
            self.enter(result)
        else:
            self.thread.contexts -= 1
            _give(result, _CONTEXT)

    # Code.

    def load(self, result: int, image: int) -> None:
        self.held.hold(result, Module(self.code_at(image)))

    def unload(self, handle: int) -> None:
        (module := self.held.drop(Module, handle)).is_loaded = False
        for function in module.handles.values():
            del self._functions[function]

    def kernel(self, result: int, handle: int, name: int) -> None:
        module, text = self.held.find(Module, handle), ctypes.string_at(name).decode()
        require(text in module.kernels, f"the module has no {text}")
        shared = self.gpu.shared_bytes if self.vendor.is_hip else _PLAIN_SHARED_BYTES
        function = module.handles.setdefault(text, next(self.held.numbers))
        self._functions.setdefault(function, Function(module, text, shared))
        _give(result, function)

    def configure(self, function: int, which: int, nbytes: int) -> None:
        is_valid = which == vendors.DYNAMIC_SHARED_BYTES and nbytes <= self.gpu.shared_bytes
        require(is_valid, "a kernel may ask for as much shared memory as the GPU has")
        self._functions[function].shared_bytes = nbytes

    def launch(
        self,
        function: int,
        grid_x: int,
        grid_y: int,
        grid_z: int,
        block_x: int,
        block_y: int,
        block_z: int,
        shared: int,
        stream: int,
        parameters: int,
        extra: int,
    ) -> None:
        require(not extra, "parameters come in one way only")
        grid, block = (grid_x, grid_y, grid_z), (block_x, block_y, block_z)
        self.stream(stream).add(
            Launch.of(self._functions[function], grid, block, shared, parameters)
        )

    # Memory.

    def allocate(self, result: int, nbytes: int) -> int:
        require(nbytes > 0, "an allocation has bytes")
        try:
            self.memory[address := self._machine.allocate(nbytes)] = nbytes
        except DeviceError:
            return vendors.OUT_OF_MEMORY
        _give(result, address)
        return 0

    def free(self, address: int) -> None:
        require(self.memory.pop(address, None), "memory is freed once")
        self._machine.free(address)

    def new_pool(self, result: int, address: int) -> None:
        number = vendors.PoolProperties.from_address(address).location
        wanted = vendors.PoolProperties(vendors.PINNED, 0, vendors.ON_DEVICE, number)
        require(self.has_pools, "this device has no pools")
        require(ctypes.string_at(address, len(bytes(wanted))) == bytes(wanted), "a pool's kind")
        self.threshold = 0
        _give(result, _POOL)

    def configure_pool(self, pool: int, which: int, value: int) -> None:
        require((pool, which) == (_POOL, vendors.RELEASE_THRESHOLD), "a pool has a threshold")
        self.threshold = ctypes.c_uint64.from_address(value).value

    def trim_pool(self, pool: int, kept: int) -> None:
        require(pool == _POOL, "that is no pool")

    def allocate_pooled(self, result: int, nbytes: int, pool: int, stream: int) -> int:
        require(pool == _POOL and self.stream(stream), "that is no pool")
        return self.allocate(result, nbytes)

    def free_pooled(self, address: int, stream: int) -> None:
        require(self.has_pools, "this device has no pools")
        self.stream(stream).add(partial(self.free, address))

    def pin(self, result: int, nbytes: int, flags: int) -> None:
        require(flags == 0, "strop uses no flags")
        memory = np.empty(nbytes, np.uint8)
        self.held[address := memory.ctypes.data] = memory
        _give(result, address)

    def unpin(self, address: int) -> None:
        self.held.drop(np.ndarray, address)

    def copy(self, destination: int, source: int, nbytes: int, fourth: int, fifth: int = 0) -> None:
        is_hip = self.vendor.is_hip
        require(not is_hip or fourth == vendors.ANY_DIRECTION, "HIP is told a copy's direction")
        work = partial(self._machine.copy, destination, source, nbytes)
        self.stream(fifth if is_hip else fourth).add(work)

    def fill(self, destination: int, value: int, nbytes: int, stream: int) -> None:
        source = ctypes.create_string_buffer(bytes([value]) * nbytes)
        copy = self._machine.copy
        self.stream(stream).add(lambda: copy(destination, ctypes.addressof(source), nbytes))

    # Streams and events.

    def new_stream(self, result: int, flags: int) -> None:
        require(flags == vendors.NON_BLOCKING, "strop's streams do not wait for the default one")
        self.held.hold(result, Stream(self.is_lazy))

    def end_stream(self, stream: int) -> None:
        self.held.drop(Stream, stream).finish()

    def wait(self, stream: int) -> None:
        require(self.stream(stream).captured is None, "a captured stream cannot be waited for")
        self.stream(stream).finish()

    def follow(self, stream: int, event: int, flags: int) -> None:
        require(not flags and self.stream(stream).captured is None, "a capture follows no event")
        if mark := self.held.find(Event, event).mark:
            self.stream(stream).add(mark.reach)

    def is_captured(self, stream: int, result: int) -> None:
        _give(result, self.stream(stream).captured is not None, ctypes.c_int)

    def capture_mode(self, address: int) -> None:
        mode = ctypes.c_int.from_address(address)
        mode.value, self.thread.capture_mode = self.thread.capture_mode, mode.value

    def new_event(self, result: int, flags: int) -> None:
        require(flags in (0, vendors.UNTIMED), "strop uses no other flag")
        self.held.hold(result, Event(is_timed=not flags))

    def end_event(self, event: int) -> None:
        self.held.drop(Event, event)

    def record(self, event: int, stream: int) -> None:
        require(self.stream(stream).captured is None, "a captured event is of no use outside")
        self.held.find(Event, event).mark = Mark(self.stream(stream))

    def wait_for_event(self, event: int) -> None:
        if mark := self.held.find(Event, event).mark:
            mark.reach()

    def query(self, event: int) -> int:
        mark = self.held.find(Event, event).mark
        return vendors.NOT_READY if mark and mark.time is None else 0

    def elapsed(self, result: int, start: int, end: int) -> int:
        events = self.held.find(Event, start), self.held.find(Event, end)
        require(
            all(x.is_timed and x.mark for x in events), "only recorded, timed events have times"
        )
        first, last = (x.mark.time if x.mark else None for x in events)
        if first is None or last is None:
            return vendors.NOT_READY
        _give(result, (last - first) * 1e3, ctypes.c_float)
        return 0

    # Graphs.

    def new_graph(self, result: int, flags: int) -> None:
        require(flags == 0, "there are no flags")
        self.held.hold(result, Graph())

    def end_graph(self, graph: int) -> None:
        self.held.drop(Graph, graph).is_alive = False

    def _described(self, address: int) -> Launch:
        node: Any = (HipNode if self.vendor.is_hip else CudaNode).from_address(address)
        require(not node.extra, "parameters come in one way only")
        require(self.vendor.is_hip or not (node.kern or node.ctx), "a node has a function alone")
        sizes = node.gridDim[:], node.blockDim[:], node.sharedMemBytes
        return Launch.of(self._functions[node.func], *sizes, node.kernelParams)

    def add_node(self, result: int, handle: int, before: int, edges: int, described: int) -> None:
        graph, node = self.held.find(Graph, handle), next(self.held.numbers)
        graph.nodes[node] = self._described(described)
        for other in (Word * edges).from_address(before) if edges else ():
            graph.join(other, node, is_programmatic=False)
        _give(result, node)

    def add_edges(self, handle: int, before: int, after: int, kinds: int, edges: int) -> None:
        for n in range(edges):
            require(ctypes.string_at(kinds + 8 * n, 8) == PROGRAMMATIC_EDGE, "an edge's kind")
            first, second = (Word.from_address(x + 8 * n).value for x in (before, after))
            self.held.find(Graph, handle).join(first, second, is_programmatic=True)

    def instantiate(self, result: int, handle: int, flags: int) -> None:
        graph = self.held.find(Graph, handle)
        require(flags == 0, "strop uses no flags")
        require(graph.edges.keys() == {*pairwise(graph.nodes)}, "kernels with no edge would race")
        self.held.hold(result, Executable(graph, dict(graph.nodes)))

    def end_executable(self, executable: int) -> None:
        self.held.drop(Executable, executable)

    def set_node(self, handle: int, node: int, described: int) -> None:
        executable, launch = self.held.find(Executable, handle), self._described(described)
        require(executable.graph.is_alive and node in executable.nodes, "a node needs its graph")
        require(launch.function is executable.nodes[node].function, "a node keeps its kernel")
        executable.nodes[node] = launch

    def launch_graph(self, executable: int, stream: int) -> None:
        require(self.stream(stream).captured is None, "a graph cannot be launched into a capture")
        for launch in self.held.find(Executable, executable).nodes.values():
            self.stream(stream).add(launch)


_PARAMETERS = {
    role: len(inspect.signature(getattr(owner, role)).parameters) - 1
    for owner, roles in ((StandInDriver, [*vendors.FUNCTIONS]), (StandInBlas, [*blas.ROLES]))
    for role in roles
}
