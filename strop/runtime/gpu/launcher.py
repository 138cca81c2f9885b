"""The words that launcher.ll works on, and its code for this process."""

import ctypes
from collections.abc import Sequence
from enum import IntEnum
from functools import cache
from importlib.resources import files
from string import Template
from typing import Any

from strop.support.locks import new_lock
from strop.support.processor import native_llvm

from ..native.loader import Library
from ..program import (
    BLAS,
    BLAS_TYPES,
    DEVICE_ALIGNMENT,
    FAILURE_WORDS,
    TOO_MANY_BYTES,
    Argument,
    BlasArgument,
    Frame,
    Program,
    Table,
)
from . import blas, opencl, vendors

MOST_GRAPHS = 16  # of a session
LEAST_NODES = 3  # fewer kernels are launched as quickly one by one
LIST_WORDS = 1 << 14  # about a thousand launches


class Gpu(IntEnum):
    """What the launcher knows of a device."""

    IS_HIP = 0
    CONTEXT = 1  # or HIP's number for the device
    POOL = 2  # of memory, or 0
    MOST_BLOCKS = 3
    MOST_THREADS = 4  # in a launch, over all its blocks
    SHARED_BYTES = 5  # that a block may have
    FUNCTIONS = 6  # the driver's and then the BLAS's, or 0 for one that is absent


ROLES = {role: Gpu.FUNCTIONS + n for n, role in enumerate([*vendors.FUNCTIONS, *blas.ROLES])}
GPU_WORDS = Gpu.FUNCTIONS + len(ROLES)


class KernelRow(IntEnum):
    """What it knows of each of `Program.kernels`."""

    FUNCTION, WORDS, THREADS, IS_CHECK = range(4)


class _Graph(IntEnum):
    LIST = 0  # the launches that its nodes have
    BYTES = 1  # of those
    NODES = 2
    IS_PROGRAMMATIC = 3
    HANDLE = 4  # this and the next are 0 until its kernels come a second time
    EXECUTABLE = 5
    USED = 6  # when it last was, by the session's clock


class Session(IntEnum):
    """What one call at a time has to itself. It starts as zeros."""

    # The owner sets these.
    GPU = 0
    KERNELS = 1  # the address of the program's rows
    HAS_CHECKS = 2
    IS_PROGRAMMATIC = 3  # whether a kernel in a graph may start before the one before it has ended
    IS_TIMED = 4  # then each launch is plain, and adds its number and two events to TIMINGS
    # It reads these after a call.
    STATUS = 5  # 0, the driver's, or a `Refusal`
    CAUSE = 6  # the word of the GPU's function that failed, or the number of the launch
    WANTED_BLOCKS = 7
    WANTED_BYTES = 8  # of shared memory, or of an allocation
    TIMINGS = 9
    TIMING_COUNT = 10
    IS_CAPTURED = 11  # whether the caller is making a graph of the stream
    LAST_STREAM = 12
    EVENT = 13  # marks the end of the last call
    # The rest are the launcher's own.
    STREAM = 14
    FRAME = 15
    ARENA = 16
    ARENA_BYTES = 17
    LIST = 18
    LIST_WORDS = 19
    CHECKED_WORDS = 20  # up to the end of the list's last check
    RECORD = 21  # the kernels' failure record
    IS_CLEAN = 22  # whether that is known to be zeros
    PINNED = 23
    SIDE_STREAM = 24
    CLOCK = 25
    BLAS = 26  # the library's handle
    WORKSPACE = 27  # for the library. It is freed with the arena
    FAILURE = 28  # the host's copy of the record, for the owner
    GRAPHS = FAILURE + FAILURE_WORDS


SESSION_WORDS = Session.GRAPHS + MOST_GRAPHS * len(_Graph)


class Refusal(IntEnum):
    TOO_LARGE = -1  # a launch is beyond the GPU's limits
    CAPTURED = -2
    NO_HOST_MEMORY = -3


CAPTURED = (
    "the stream is being captured, and a graph cannot hold this call: it has to wait for the GPU, "
    "as a model does that checks, counts or branches on its data, or to allocate memory"
)
TABLE = {
    Table.LAUNCH: "strop_gpu_table_launch",
    Table.ALLOCATE: "strop_gpu_table_allocate",
    Table.READ: "strop_gpu_table_read",
}
_PARAMETERS = {"call": 5, "free": 2, "free_arena": 1, "close": 1}  # of those that Python calls
_lock = new_lock()
recalled: bytes | None = None  # its object code, if a cache has given that


def function_names(program: Program) -> list[str]:
    """Return the name of each launch's function on the device, or "" if it calls the BLAS."""
    return ["" if kernel.kind == BLAS else kernel.name for kernel in program.kernels]


def kernel_rows(program: Program, functions: Sequence[int]) -> list[int]:
    """Return the words of `Session.KERNELS`, given the driver's function for each launch or 0."""
    assert program.device is not None
    return [
        word
        for kernel, function in zip(program.kernels, functions, strict=True)
        for word in (function, kernel.words, program.device.threads, kernel.kind == "check")
    ]


def has_checks(program: Program) -> bool:
    return any(kernel.kind == "check" for kernel in program.kernels)


def is_programmatic(program: Program) -> bool:
    """Return whether each kernel starts by waiting for the one before it. All do, or none."""
    assert program.device is not None
    return b"griddepcontrol.wait" in program.device.image


def llvm_ir(with_opencl: bool) -> str:
    """Return the launcher's source."""
    prefixed: list[tuple[str, Any]] = [("", Gpu), ("", Session), ("", Refusal), ("GRAPH_", _Graph)]
    prefixed += [("KERNEL_", KernelRow), ("FRAME_", Frame), ("ARGUMENT_", Argument)]
    prefixed += [("PRODUCT_", BlasArgument)]
    parts = (files(__package__).joinpath(name) for name in ("launcher.ll", "blas.ll"))
    source = "\n".join(part.read_text(encoding="utf-8") for part in parts)
    pairs = {name: f"i64 {cuda}, i64 {hip}" for name, (cuda, hip) in blas.NUMBERS.items()}
    own = Template(source).substitute(
        {prefix + x.name: x.value for prefix, enum in prefixed for x in enum} | ROLES | pairs,
        most_graphs=MOST_GRAPHS,
        least_nodes=LEAST_NODES,
        list_words=LIST_WORDS,
        graph_words=len(_Graph),
        kernel_words=len(KernelRow),
        failure_bytes=8 * FAILURE_WORDS,
        too_many_bytes=TOO_MANY_BYTES,
        out_of_memory=vendors.OUT_OF_MEMORY,
        per_thread_stream=vendors.PER_THREAD_STREAM,
        non_blocking=vendors.NON_BLOCKING,
        untimed=vendors.UNTIMED,
        any_direction=vendors.ANY_DIRECTION,
        alignment=DEVICE_ALIGNMENT,
        float32=BLAS_TYPES["float32"],
        workspace_bytes=blas.WORKSPACE_BYTES,
        max_workspace_bytes=blas.MAX_WORKSPACE_BYTES,
        first_alignment=blas.MIN_ALIGNMENTS[0],
        last_alignment=blas.MIN_ALIGNMENTS[-1],
        reduction_schemes=blas.REDUCTION_SCHEMES,
        in_compute_type=blas.IN_COMPUTE_TYPE,
    )
    return own + opencl.llvm_ir() if with_opencl else own


def object_code() -> bytes:
    """Return the launcher as compiled for this machine."""
    llvm = native_llvm()
    target = llvm.Target.from_default_triple()
    machine = target.create_target_machine(reloc="pic", codemodel="default")
    module = llvm.parse_assembly(llvm_ir(with_opencl=True))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1))
    builder.getModulePassManager().run(module, builder)
    return machine.emit_object(module)


class Launcher:
    """The loaded code. Its functions take words, and release the GIL."""

    def __init__(self, code: bytes) -> None:
        names = [f"strop_gpu_{name}" for name in _PARAMETERS]
        library = Library(code, [*names, *TABLE.values(), *{*opencl.SYMBOLS.values()}])
        library.keep_forever()  # sessions are closed as they are collected
        self.table = {entry: library[name] for entry, name in TABLE.items()}
        self.opencl = {role: library[name] for role, name in opencl.SYMBOLS.items()}
        self.call, self.free, self.free_arena, self.close = (
            ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * count)(library[name])
            for name, count in zip(names, _PARAMETERS.values(), strict=True)
        )


def launcher() -> Launcher:
    with _lock:
        return _load()


@cache
def _load() -> Launcher:
    return Launcher(recalled or object_code())
