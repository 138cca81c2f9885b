"""What opencl.ll is made from: OpenCL's functions, numbers and statuses, as in CL/cl.h."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from importlib.resources import files
from string import Template

from ..program import ALIGNMENT, BLOCK_THREADS, DeviceCode, SpirvArch
from .vendors import NOT_READY, OUT_OF_MEMORY, Vendor

MOST_DEVICES = 64
_USM, _SHUFFLES = "cl_intel_unified_shared_memory", "cl_khr_subgroup_shuffle"
NEEDS = (  # what a device may lack, in the order of `@cl.lack`
    f"work-groups of {BLOCK_THREADS}",
    "a choice of subgroups of 16, 32 or 64 (cl_intel_required_subgroup_size)",
    _USM,
    f"SPIR-V with {_SHUFFLES}",
)

# Each function's result and parameters. Where ours is an i64 for OpenCL's cl_uint, it is small.
_QUERY, _EVENTS = "i32, i64, ptr, ptr", "i32, ptr, ptr"
CORE_FUNCTIONS = {
    "clGetPlatformIDs": ("i32", "i64, ptr, ptr"),
    "clGetDeviceIDs": ("i32", "ptr, i64, i64, ptr, ptr"),
    "clGetDeviceInfo": ("i32", f"ptr, {_QUERY}"),
    "clGetExtensionFunctionAddressForPlatform": ("ptr", "ptr, ptr"),
    "clCreateContext": ("ptr", "ptr, i32, ptr, ptr, ptr, ptr"),
    "clRetainContext": ("i32", "ptr"),
    "clReleaseContext": ("i32", "ptr"),
    "clCreateCommandQueueWithProperties": ("ptr", "ptr, ptr, ptr, ptr"),
    "clGetCommandQueueInfo": ("i32", f"ptr, {_QUERY}"),
    "clReleaseCommandQueue": ("i32", "ptr"),
    "clFlush": ("i32", "ptr"),
    "clFinish": ("i32", "ptr"),
    "clEnqueueBarrierWithWaitList": ("i32", f"ptr, {_EVENTS}"),
    "clWaitForEvents": ("i32", "i32, ptr"),
    "clGetEventInfo": ("i32", f"ptr, {_QUERY}"),
    "clGetEventProfilingInfo": ("i32", f"ptr, {_QUERY}"),
    "clReleaseEvent": ("i32", "ptr"),
    "clCreateProgramWithIL": ("ptr", "ptr, ptr, i64, ptr"),
    "clBuildProgram": ("i32", "ptr, i32, ptr, ptr, ptr, ptr"),
    "clGetProgramBuildInfo": ("i32", f"ptr, ptr, {_QUERY}"),
    "clReleaseProgram": ("i32", "ptr"),
    "clCreateKernel": ("ptr", "ptr, ptr, ptr"),
    "clGetKernelInfo": ("i32", f"ptr, {_QUERY}"),
    "clSetKernelExecInfo": ("i32", "ptr, i32, i64, ptr"),
    "clSetKernelArg": ("i32", "ptr, i64, i64, ptr"),
    "clEnqueueNDRangeKernel": ("i32", f"ptr, ptr, i32, ptr, ptr, ptr, {_EVENTS}"),
    "clReleaseKernel": ("i32", "ptr"),
}
USM_FUNCTIONS = {
    "clDeviceMemAllocINTEL": ("ptr", "ptr, ptr, ptr, i64, i32, ptr"),
    "clHostMemAllocINTEL": ("ptr", "ptr, ptr, i64, i32, ptr"),
    "clMemFreeINTEL": ("i32", "ptr, ptr"),
    "clEnqueueMemcpyINTEL": ("i32", f"ptr, i32, ptr, ptr, i64, {_EVENTS}"),
    "clEnqueueMemFillINTEL": ("i32", f"ptr, ptr, ptr, i64, i64, {_EVENTS}"),
}
NUMBERS = {
    "CL_DEVICE_TYPE_CPU": 1 << 1,
    "CL_DEVICE_TYPE_GPU": 1 << 2,
    "CL_DEVICE_TYPE": 0x1000,
    "CL_DEVICE_MAX_WORK_GROUP_SIZE": 0x1004,
    "CL_DEVICE_SINGLE_FP_CONFIG": 0x101B,
    "CL_DEVICE_LOCAL_MEM_SIZE": 0x1023,
    "CL_DEVICE_NAME": 0x102B,
    "CL_DEVICE_EXTENSIONS": 0x1030,
    "CL_DEVICE_PLATFORM": 0x1031,
    "CL_DEVICE_IL_VERSION": 0x105B,
    "CL_DEVICE_SUB_GROUP_SIZES_INTEL": 0x4108,
    "CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT": 1 << 7,
    "CL_CONTEXT_PLATFORM": 0x1084,
    "CL_QUEUE_CONTEXT": 0x1090,
    "CL_QUEUE_DEVICE": 0x1091,
    "CL_QUEUE_PROPERTIES": 0x1093,
    "CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE": 1 << 0,
    "CL_QUEUE_PROFILING_ENABLE": 1 << 1,
    "CL_PROGRAM_BUILD_LOG": 0x1183,
    "CL_KERNEL_NUM_ARGS": 0x1191,
    "CL_KERNEL_EXEC_INFO_INDIRECT_HOST_ACCESS_INTEL": 0x4200,
    "CL_KERNEL_EXEC_INFO_INDIRECT_DEVICE_ACCESS_INTEL": 0x4201,
    "CL_KERNEL_EXEC_INFO_INDIRECT_SHARED_ACCESS_INTEL": 0x4202,
    "CL_EVENT_COMMAND_EXECUTION_STATUS": 0x11D3,
    "CL_PROFILING_COMMAND_END": 0x1283,
}
STATUSES = {  # those that a driver may give for a right call, or for a caller's queue or memory
    "CL_DEVICE_NOT_AVAILABLE": -2,
    "CL_COMPILER_NOT_AVAILABLE": -3,
    "CL_MEM_OBJECT_ALLOCATION_FAILURE": -4,
    "CL_OUT_OF_RESOURCES": -5,
    "CL_OUT_OF_HOST_MEMORY": -6,
    "CL_BUILD_PROGRAM_FAILURE": -11,
    "CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST": -14,
    "CL_INVALID_VALUE": -30,
    "CL_INVALID_CONTEXT": -34,
    "CL_INVALID_COMMAND_QUEUE": -36,
    "CL_INVALID_WORK_GROUP_SIZE": -54,
    "CL_INVALID_OPERATION": -59,
    "CL_INVALID_BUFFER_SIZE": -61,
    "CL_INVALID_GLOBAL_WORK_SIZE": -63,
}


class Attribute(IntEnum):
    """Ours. Any other is a number of `clGetDeviceInfo`."""

    SUBGROUPS, FP16, FP64, MOST_GROUPS, HAS_POOLS = range(5)


class Refusal(IntEnum):
    """Our own statuses. OpenCL's are negative."""

    NO_LOADER, FORKED, NO_DEVICE, UNUSABLE, UNSUITED, FOREIGN_QUEUE = range(1000, 1006)


_REASONS = {  # each follows "failed with"
    Refusal.NO_LOADER: "no libOpenCL.so.1 of OpenCL 2.1 or later (the package ocl-icd has one)",
    Refusal.FORKED: "a process that was forked after OpenCL had started",
    Refusal.NO_DEVICE: "no such device that strop can use (`strop devices` lists them)",
    Refusal.UNUSABLE: "a device that strop cannot use (`strop devices` says why)",
    Refusal.UNSUITED: "a device that lacks the subgroup, local memory or floats of the arch",
    Refusal.FOREIGN_QUEUE: "no queue of the device and the context that the model was loaded for",
    OUT_OF_MEMORY: "no memory, or more bytes than the device gives in one allocation",
}

# What fails in each role, for messages.
_ROLES = {
    "initialize": "starting OpenCL",
    "error_name": "naming an error",
    "device": "clGetDeviceIDs",
    "name": "clGetDeviceInfo",
    "attribute": "clGetDeviceInfo",
    "retain": "clCreateContext",
    "release": "clReleaseContext",
    "enter": "using OpenCL",
    "leave": "using OpenCL",
    "load": "clBuildProgram",
    "unload": "clReleaseProgram",
    "kernel": "clCreateKernel",
    "launch": "clEnqueueNDRangeKernel",
    "allocate": "clDeviceMemAllocINTEL",
    "free": "clMemFreeINTEL",
    "pin": "clHostMemAllocINTEL",
    "unpin": "clMemFreeINTEL",
    "copy": "clEnqueueMemcpyINTEL",
    "fill": "clEnqueueMemFillINTEL",
    "new_stream": "clCreateCommandQueueWithProperties",
    "end_stream": "clReleaseCommandQueue",
    "wait": "clFinish",
    "follow": "clEnqueueBarrierWithWaitList",
    "new_event": "making an event",
    "end_event": "clReleaseEvent",
    "record": "clEnqueueBarrierWithWaitList",
    "wait_for_event": "clWaitForEvents",
    "query": "clGetEventInfo",
    "elapsed": "clGetEventProfilingInfo",
}
_IDLE = ("context", "configure", "is_captured", "capture_mode")  # the roles with nothing to do
SYMBOLS = {role: f"strop_cl_{role}" for role in (*_ROLES, "survey", "adopt", "owns")}
SYMBOLS |= {"unpin": SYMBOLS["free"], **dict.fromkeys(_IDLE, "strop_cl_nothing")}

OPENCL = Vendor(
    "opencl",
    "an OpenCL driver that takes SPIR-V (for an Intel GPU, install intel-opencl-icd or "
    "intel-compute-runtime; for a CPU, conda-forge's pocl-cpu)",
    ("libOpenCL.so.1",),
    _ROLES | dict.fromkeys(_IDLE, "nothing"),
    most_threads=2**32 - 1,
    most_blocks=Attribute.MOST_GROUPS,
    shared_bytes=NUMBERS["CL_DEVICE_LOCAL_MEM_SIZE"],
    has_pools=Attribute.HAS_POOLS,
)


def image_of(code: DeviceCode) -> bytes:
    """Return a `%cl.image`."""
    arch = SpirvArch.named(code.arch)
    assert arch is not None
    needs = arch.subgroup, arch.local_bytes, arch.fp16, arch.fp64
    return struct.pack("5q", *needs, len(code.image)) + code.image


def llvm_ir() -> str:
    """Return the source, which needs launcher.ll's."""
    source = files(__package__).joinpath("opencl.ll").read_text(encoding="utf-8")
    reasons = {status: name for name, status in STATUSES.items()} | _REASONS
    filled = Template(source).substitute(
        NUMBERS | STATUSES | {x.name: x.value for x in (*Attribute, *Refusal)},
        core_count=len(CORE_FUNCTIONS),
        usm_count=len(USM_FUNCTIONS),
        context_words=3 + len(USM_FUNCTIONS),
        status_count=len(reasons),
        threads=BLOCK_THREADS,
        most_devices=MOST_DEVICES,
        buffer_alignment=ALIGNMENT,
        out_of_memory=OUT_OF_MEMORY,
        not_ready=NOT_READY,
    )
    texts = {
        "loader": OPENCL.libraries[0],
        "usm": _USM,
        "spirv": "SPIR-V_1.",
        "shuffles": _SHUFFLES,
        "fp16": "cl_khr_fp16",
        "fp64": "cl_khr_fp64",
        "rounding": "-cl-fp32-correctly-rounded-divide-sqrt",
        "log_format": "CL_BUILD_PROGRAM_FAILURE: %s",
    }
    profiling = NUMBERS["CL_QUEUE_PROPERTIES"], NUMBERS["CL_QUEUE_PROFILING_ENABLE"], 0
    usm_table = "%context = call ptr @cl.current()\n%table = getelementptr i64, ptr %context, i64 3"
    parts = [
        *(_text(name, text) for name, text in texts.items()),
        _array("queue_properties", "i64", profiling),
        _array("statuses", "i32", [*map(int, reasons)]),
        *_texts("status_names", [*reasons.values()]),
        *_texts("core_names", [*CORE_FUNCTIONS]),
        *_texts("usm_names", [*USM_FUNCTIONS]),
        *_jumps(CORE_FUNCTIONS, "%table = getelementptr i64, ptr @cl.functions, i64 0"),
        *_jumps(USM_FUNCTIONS, usm_table),
    ]
    return "\n".join([filled, *parts])


def _text(name: str, text: str) -> str:
    return f'@cl.{name} = private constant [{len(text) + 1} x i8] c"{text}\\00"'


def _array(name: str, kind: str, items: Sequence[object]) -> str:
    listed = ", ".join(f"{kind} {item}" for item in items)
    return f"@cl.{name} = private constant [{len(items)} x {kind}] [{listed}]"


def _texts(name: str, texts: Sequence[str]) -> Iterator[str]:
    yield from (_text(f"{name}.{n}", text) for n, text in enumerate(texts))
    yield _array(name, "ptr", [f"@cl.{name}.{n}" for n in range(len(texts))])


def _jumps(functions: Mapping[str, tuple[str, str]], finding_table: str) -> Iterator[str]:
    for position, (name, (result, types)) in enumerate(functions.items()):
        parameters = ", ".join(f"{kind} %a{n}" for n, kind in enumerate(types.split(", ")))
        yield f"""define internal {result} @{name}({parameters}) alwaysinline {{
            {finding_table}
            %function = call ptr @follow(ptr %table, i64 {position})
            %result = call {result} %function({parameters})
            ret {result} %result
        }}"""
