"""The modules, launches and graphs of the stand-in driver."""

import ctypes
import re
from collections.abc import Sequence
from ctypes import c_uint32, c_uint64
from dataclasses import dataclass, field

from strop.errors import DeviceError
from strop.lowering import target
from strop.lowering.llvm import toolchain
from strop.runtime.gpu.driver import LaunchDimensions
from strop.runtime.native.host import Word, words
from strop.runtime.native.loader import Library
from strop.runtime.program import DeviceCode

from .machine import EmulatedKernel, machine
from .translation import translate

_KERNEL = re.compile(
    r"^define (?:\w+ )*(?:ptx|amdgpu|spir)_kernel void @(\w+)\((.*)$", re.MULTILINE
)
PROGRAMMATIC_EDGE = bytes([1, 0, 1, 0, 0, 0, 0, 0])  # CUgraphEdgeData


def require(condition: object, rule: str) -> None:
    if not condition:
        raise DeviceError(f"a GPU's driver would refuse this: {rule}")


class CudaNode(ctypes.Structure):
    """CUDA_KERNEL_NODE_PARAMS_v2."""

    _fields_ = (
        ("func", c_uint64),
        ("gridDim", c_uint32 * 3),
        ("blockDim", c_uint32 * 3),
        ("sharedMemBytes", c_uint32),
        ("kernelParams", c_uint64),
        ("extra", c_uint64),
        ("kern", c_uint64),
        ("ctx", c_uint64),
    )


class HipNode(ctypes.Structure):
    """hipKernelNodeParams."""

    _fields_ = (
        ("blockDim", c_uint32 * 3),
        ("extra", c_uint64),
        ("func", c_uint64),
        ("gridDim", c_uint32 * 3),
        ("kernelParams", c_uint64),
        ("sharedMemBytes", c_uint32),
    )


class Module:
    def __init__(self, code: DeviceCode) -> None:
        self.code, self.is_loaded = code, True
        shared = code.kind == "opencl"  # is a parameter there
        self.words = {x: rest.count("%") - shared for x, rest in _KERNEL.findall(code.llvm_ir)}
        self.kernels: dict[str, EmulatedKernel] = {}
        self.handles: dict[str, int] = {}  # of the kernels that have been asked for
        if self.words:
            text, pauses = translate(code.llvm_ir)
            compiled = toolchain.object_code(text, target.host(), inlines=True)
            self._library = Library(compiled, [f"{x}.entry" for x in self.words], machine().imports)
            for name in self.words:
                entry = self._library[f"{name}.entry"]
                self.kernels[name] = EmulatedKernel(name, entry, pauses[name])


@dataclass(eq=False)
class Function:
    module: Module
    name: str
    shared_bytes: int  # that a launch may ask for


@dataclass(frozen=True)
class Launch:
    function: Function
    size: LaunchDimensions
    values: Sequence[int]

    @staticmethod
    def of(
        function: Function, grid: Sequence[int], block: Sequence[int], shared: int, parameters: int
    ) -> "Launch":
        """Like a driver, copy the parameters now."""
        require(grid[0] > 0 and 0 < block[0] <= 1024, "a launch has blocks of 1 to 1024 threads")
        require([*grid[1:], *block[1:]] == [1] * 4, "the emulator's grids have one dimension")
        require(shared <= function.shared_bytes, "a kernel has only the shared memory it asked for")
        addresses = (Word * function.module.words[function.name]).from_address(parameters)
        values = [Word.from_address(address).value for address in addresses]
        return Launch(function, LaunchDimensions(grid[0], block[0], shared), values)

    def __call__(self) -> None:
        module, values = self.function.module, words(self.values)
        require(module.is_loaded, "a module outlives its launches")
        start = ctypes.addressof(values)
        pointers = words(range(start, start + ctypes.sizeof(values), 8))
        machine().launch(module.kernels[self.function.name], self.size, ctypes.addressof(pointers))


@dataclass(eq=False)
class Graph:
    nodes: dict[int, Launch] = field(default_factory=dict)
    edges: dict[tuple[int, int], bool] = field(default_factory=dict)  # whether it is programmatic
    is_alive: bool = True

    def join(self, before: int, after: int, is_programmatic: bool) -> None:
        require({before, after} <= self.nodes.keys(), "an edge joins two of the graph's nodes")
        require((before, after) not in self.edges, "an edge is added once")
        waits = b"griddepcontrol.wait" in self.nodes[after].function.module.code.image
        require(waits or not is_programmatic, "a kernel waits itself after a programmatic edge")
        self.edges[before, after] = is_programmatic


@dataclass(eq=False)
class Executable:
    graph: Graph
    nodes: dict[int, Launch]
