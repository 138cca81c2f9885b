"""NVIDIA's driver API and AMD's HIP: what each calls the functions that strop needs.

Python and C libraries both find the functions by these names. The two APIs take the same arguments
and use the same numbers, except where this file says otherwise. opencl.ll gives OpenCL the same
roles, with CUDA's arguments.
"""

import ctypes
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

# CUDA's name and HIP's for each role. It is None where a vendor has or needs no such function.
FUNCTIONS = {
    "initialize": ("cuInit", "hipInit"),
    "error_name": ("cuGetErrorName", "hipGetErrorName"),  # HIP's returns the name
    "clear_error": (None, "hipGetLastError"),
    "version": (None, "hipRuntimeGetVersion"),
    "device": ("cuDeviceGet", None),
    "name": ("cuDeviceGetName", "hipDeviceGetName"),
    "attribute": ("cuDeviceGetAttribute", "hipDeviceGetAttribute"),
    "properties": (None, "hipGetDevicePropertiesR0600"),
    # CUDA has a stack of contexts for each thread, where HIP has a device's number.
    "context": ("cuCtxGetCurrent", None),
    "retain": ("cuDevicePrimaryCtxRetain", None),
    "release": ("cuDevicePrimaryCtxRelease_v2", None),
    "current": ("cuCtxGetDevice", "hipGetDevice"),
    "enter": ("cuCtxPushCurrent_v2", "hipSetDevice"),
    "leave": ("cuCtxPopCurrent_v2", "hipSetDevice"),
    # Code.
    "load": ("cuModuleLoadData", "hipModuleLoadData"),
    "unload": ("cuModuleUnload", "hipModuleUnload"),
    "kernel": ("cuModuleGetFunction", "hipModuleGetFunction"),
    "configure": ("cuFuncSetAttribute", None),
    "launch": ("cuLaunchKernel", "hipModuleLaunchKernel"),
    # Memory.
    "allocate": ("cuMemAlloc_v2", "hipMalloc"),
    "free": ("cuMemFree_v2", "hipFree"),
    "new_pool": ("cuMemPoolCreate", "hipMemPoolCreate"),
    "configure_pool": ("cuMemPoolSetAttribute", "hipMemPoolSetAttribute"),
    "trim_pool": ("cuMemPoolTrimTo", "hipMemPoolTrimTo"),
    "allocate_pooled": ("cuMemAllocFromPoolAsync", "hipMallocFromPoolAsync"),
    "free_pooled": ("cuMemFreeAsync", "hipFreeAsync"),
    "pin": ("cuMemHostAlloc", "hipHostMalloc"),
    "unpin": ("cuMemFreeHost", "hipHostFree"),
    "copy": ("cuMemcpyAsync", "hipMemcpyAsync"),  # HIP's takes ANY_DIRECTION before the stream
    "fill": ("cuMemsetD8Async", "hipMemsetD8Async"),
    # Streams and events.
    "new_stream": ("cuStreamCreate", "hipStreamCreateWithFlags"),
    "end_stream": ("cuStreamDestroy_v2", "hipStreamDestroy"),
    "wait": ("cuStreamSynchronize", "hipStreamSynchronize"),
    "follow": ("cuStreamWaitEvent", "hipStreamWaitEvent"),
    "is_captured": ("cuStreamIsCapturing", "hipStreamIsCapturing"),
    "capture_mode": ("cuThreadExchangeStreamCaptureMode", "hipThreadExchangeStreamCaptureMode"),
    "new_event": ("cuEventCreate", "hipEventCreateWithFlags"),
    "end_event": ("cuEventDestroy_v2", "hipEventDestroy"),
    "record": ("cuEventRecord", "hipEventRecord"),
    "wait_for_event": ("cuEventSynchronize", "hipEventSynchronize"),
    "query": ("cuEventQuery", "hipEventQuery"),
    "elapsed": ("cuEventElapsedTime", "hipEventElapsedTime"),  # `_v2` came only with CUDA 12.8
    # Graphs. launcher.ll has each vendor's description of a node.
    "new_graph": ("cuGraphCreate", "hipGraphCreate"),
    "end_graph": ("cuGraphDestroy", "hipGraphDestroy"),
    "add_node": ("cuGraphAddKernelNode_v2", "hipGraphAddKernelNode"),
    "add_edges": ("cuGraphAddDependencies_v2", None),
    "instantiate": ("cuGraphInstantiateWithFlags", "hipGraphInstantiateWithFlags"),
    "end_executable": ("cuGraphExecDestroy", "hipGraphExecDestroy"),
    "set_node": ("cuGraphExecKernelNodeSetParams_v2", "hipGraphExecKernelNodeSetParams"),
    "launch_graph": ("cuGraphLaunch", "hipGraphLaunch"),
}
OPTIONAL = frozenset({"add_edges"})  # it came with CUDA 12.3

OUT_OF_MEMORY, NOT_READY = 2, 600  # statuses
PER_THREAD_STREAM = 2  # a different stream in each thread
NON_BLOCKING = 1  # a stream's flag
RELAXED = 2  # the capture mode in which a thread may do what no graph records
UNTIMED = 2  # an event's flag
RELEASE_THRESHOLD = 4  # a pool's attribute
PINNED, ON_DEVICE = 1, 1  # a pool's type of allocation, and of location

# CUDA's alone.
MAJOR, MINOR = 75, 76  # a device's attributes
DYNAMIC_SHARED_BYTES = 8  # a kernel's attribute: more than 48 kB must be asked for

# HIP's alone.
ANY_DIRECTION = 4
PROPERTIES_BYTES, ARCH_OFFSET = 1472, 1160  # hipDeviceProp_tR0600, and its gcnArchName
LEAST_HIP = 60_300_000  # ROCm 6.3 is the first to load code objects of version 6


class PoolProperties(ctypes.Structure):
    """CUmemPoolProps, and hipMemPoolProps."""

    _fields_ = (
        ("allocation_type", ctypes.c_int32),
        ("handle_types", ctypes.c_int32),
        ("location_type", ctypes.c_int32),
        ("location", ctypes.c_int32),
        ("zeros", ctypes.c_int64 * 9),
    )


@dataclass(frozen=True, eq=False)
class Vendor:
    kind: str
    needs: str
    libraries: Sequence[str]  # the first that loads is the driver
    functions: Mapping[str, str]  # by role
    most_threads: int  # in a launch, over all its blocks
    # A device's attributes.
    most_blocks: int
    shared_bytes: int
    has_pools: int

    @property
    def is_hip(self) -> bool:
        return self.kind == "rocm"


CUDA = Vendor(
    "cuda",
    "an NVIDIA GPU, and a driver for CUDA 12 or later",
    ("libcuda.so.1",),
    {role: name for role, (name, _) in FUNCTIONS.items() if name},
    most_threads=2**41,
    most_blocks=5,
    shared_bytes=97,
    has_pools=115,
)
ROCM = Vendor(
    "rocm",
    "an AMD GPU, and ROCm 6.3 or later",
    ("libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so"),
    {role: name for role, (_, name) in FUNCTIONS.items() if name},
    most_threads=2**32 - 1,
    most_blocks=29,
    shared_bytes=74,
    has_pools=88,
)
