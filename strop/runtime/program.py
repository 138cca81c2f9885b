"""The description of a compiled program, and the convention by which it is called."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np

from strop.errors import InputError

# void strop_plan(const int64 *sizes, int64 *plan) fills in a Plan, followed by the outputs' sizes.
PLAN_FUNCTION = "strop_plan"
# void strop_run(int64 *frame) takes a Frame, followed by the sizes and then the addresses of the
# inputs and the outputs. It writes the sizes of the outputs that are sized by data after those.
RUN_FUNCTION = "strop_run"

TABLE_VERSION = 1
TOO_MANY_BYTES = 2**50  # what a program asks for where a tensor would be over the limit
ALIGNMENT = 64  # of the arena, of its parts and of constants
DEVICE_ALIGNMENT = 16  # bytes that a GPU buffer's address must be a multiple of
BLOCK_THREADS = 256  # on a GPU


class Table(IntEnum):
    """The words of the table through which a program reaches the outside."""

    VERSION = 0  # TABLE_VERSION
    # void (kernel, int64 *arguments, int64 tasks, int64 threads) calls
    # kernel(arguments, task, worker) for each task.
    PARALLEL_FOR = 1
    # void (int64 *arguments, int64 blocks, int64 shared bytes) starts a GPU kernel, which takes
    # the arguments one by one.
    LAUNCH = 2
    # void *(int64 *frame, void *old, int64 bytes) frees `old`, unless it is null, and returns new
    # memory for kernels, or null.
    ALLOCATE = 3
    # int64 (void *address, int64 bytes) waits for the GPU and returns an unsigned integer from it.
    READ = 4
    # void () lets the caller stop the call. A loop calls it about once a second, unless it is null.
    POLL = 5


class Argument(IntEnum):
    """The first of a kernel's words. The sizes that it needs follow, and then its buffers."""

    LAUNCH = 0  # its position in `Program.kernels`
    CHECK = 1  # the number to report a failure by
    FAILURE = 2
    TASK_MEMORY = 3  # on a CPU, where the threads' own memory starts
    SIZES = 4


BLAS = "blas"  # the kind of a launch that calls a GPU vendor's library, and has no code of its own
BLAS_TYPES = {"float32": 0, "float16": 2, "bfloat16": 14}  # as in cudaDataType and hipDataType


class BlasArgument(IntEnum):
    """The words of such a launch, after those of `Argument`. All three matrices are row-major."""

    ROWS = Argument.SIZES
    COLUMNS = ROWS + 1
    DEPTH = ROWS + 2
    PANEL_DEPTH = ROWS + 3  # with the padding
    OPERAND_TYPE = ROWS + 4  # this and the next are among BLAS_TYPES
    RESULT_TYPE = ROWS + 5
    IS_TF32 = ROWS + 6
    FIRST = ROWS + 7  # the address of (rows, depth)
    PANELS = ROWS + 8  # of (columns, panel depth)
    RESULT = ROWS + 9  # of (rows, columns)


FAILURE_WORDS = 5  # 0 or the failed check's number from 1 on, and the values for its message


class Plan(IntEnum):
    VALID = 0  # whether the sizes meet the program's assumptions
    ARENA_BYTES = 1
    THREAD_BYTES = 2  # the arena needs so much more for each thread
    OUTPUT_SIZES = 3


class Frame(IntEnum):
    TABLE = 0
    CONSTANTS = 1  # the address of their addresses
    ARENA = 2
    THREADS = 3
    FAILURE = 4  # the address of FAILURE_WORDS, which start as 0, in the kernels' memory
    # The address of an address and a capacity in bytes per slot, which start as 0. The first slots
    # hold the outputs that are sized by data.
    SLOTS = 5
    # It starts as 0, and anything else ends the call: the number of a check that the host program
    # made itself, or -1.
    STOPPED = 6
    VALUE = 7  # for that check's message
    SIZES = 8


@dataclass(frozen=True)
class Input:
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...]  # a free axis has its symbol's name


@dataclass(frozen=True)
class Output:
    dtype: np.dtype[Any]
    rank: int
    sized_by_data: bool  # then the plan has zeros for its sizes
    # The input that it is an update of. With the same address, the rest of that is not copied.
    updates: int | None = None


MISFIT = "a size that depends on data does not fit the operator"


class CheckFailed(InputError):
    check: Check


@dataclass(frozen=True)
class Check:
    message: str
    place: str

    def error(self, values: Sequence[int]) -> InputError:
        message = self.message
        for value in values:
            message = message.replace("{}", str(value), 1)
        error = CheckFailed(f"{message}, at {self.place}")
        error.check = self
        return error


@dataclass(frozen=True)
class Kernel:
    """One launch. Launches that do the same to other buffers share a name, and their code."""

    name: str
    # "loop", "rows", "window", "contraction", "blas", "scan", "scatter", "sort" or "check"
    kind: str
    result: str
    places: tuple[str, ...]  # the source nodes that it computes
    words: int  # of arguments


Span = tuple[int, float, float]  # a kernel's position, and when a launch of it began and ended


@dataclass(frozen=True)
class DeviceCode:
    """The kernels of a program for a GPU."""

    kind: str  # "cuda", "rocm" or "opencl"
    arch: str
    llvm_ir: str  # what the back end compiled, and what the emulator runs
    image: bytes  # PTX, an object file for AMD's linker, or SPIR-V
    threads: int  # in a block


@dataclass(frozen=True)
class SpirvArch:
    """What code needs of an OpenCL device. The arch's name says it: spirv-sg16-64k-fp16-fp64."""

    subgroup: int
    local_bytes: int
    fp16: bool
    fp64: bool

    SUBGROUPS = 16, 32, 64  # the best first
    LEAST_LOCAL_BYTES = 32 << 10  # which OpenCL promises
    MOST_LOCAL_BYTES = 256 << 10  # that a default asks for. A driver for a CPU may offer more

    @classmethod
    def named(cls, name: str) -> SpirvArch | None:
        found = re.fullmatch("spirv-sg([1-9][0-9])-([1-9][0-9]{1,3})k(-fp16)?(-fp64)?", name)
        arch = found and cls(int(found[1]), int(found[2]) << 10, bool(found[3]), bool(found[4]))
        fits = arch and arch.subgroup in cls.SUBGROUPS and arch.local_bytes >= cls.LEAST_LOCAL_BYTES
        return arch if fits else None

    def __str__(self) -> str:
        floats = "-fp16" * self.fp16 + "-fp64" * self.fp64
        return f"spirv-sg{self.subgroup}-{self.local_bytes >> 10}k{floats}"


def runs_on(arch: str, present: str) -> bool:
    """PTX also runs on later GPUs, unless its arch ends in "a". AMD's code runs only on its own."""
    if (needed := SpirvArch.named(arch)) and (offered := SpirvArch.named(present)):
        has_floats = needed.fp16 <= offered.fp16 and needed.fp64 <= offered.fp64
        has_room = needed.local_bytes <= offered.local_bytes
        return needed.subgroup == offered.subgroup and has_room and has_floats
    if arch.startswith("sm_") and present.startswith("sm_"):
        wanted, found = (int(name[3:].rstrip("a")) for name in (arch, present))
        return wanted == found if arch.endswith("a") else wanted <= found
    return arch == present


@dataclass(frozen=True)
class Step:
    """An operation of a preparation. Equal steps on the same weights give equal results."""

    digest: bytes  # of what it does
    operands: tuple[int, ...]  # the positions of earlier steps
    weight: str = ""  # the name of the one that it stands for


@dataclass(frozen=True)
class Recipe:
    """How a preparation makes its outputs."""

    steps: tuple[Step, ...]
    outputs: tuple[int, ...]  # the step that gives each
    checks: tuple[int, ...]  # the steps that check the weights


@dataclass(frozen=True)
class Program:
    code: bytes  # an object file or an archive of them, or LLVM IR if it was lowered to be linked
    triple: str
    features: frozenset[str]
    inputs: tuple[Input, ...]
    outputs: tuple[Output, ...]
    constants: tuple[np.ndarray, ...]
    checks: tuple[Check, ...]
    kernels: tuple[Kernel, ...]
    slots: int
    preparation: Program | None = None  # runs once, on the CPU; its outputs precede `constants`
    device: DeviceCode | None = None
    names: tuple[str, ...] = ()  # of the constants that are the module's weights, and else empty
    recipe: Recipe | None = None  # a preparation's
    # For each launch of a preparation, a bit for each output that needs it, and one for checks.
    serves: tuple[int, ...] = ()

    @property
    def calls_blas(self) -> bool:
        return any(kernel.kind == BLAS for kernel in self.kernels)

    def with_weights(self, weights: Mapping[str, np.ndarray]) -> Program:
        """Return the same code for other arrays."""
        pairs = zip(self.names, self.constants, strict=True)
        return replace(
            self,
            constants=tuple(weights.get(name, x) for name, x in pairs),
            preparation=self.preparation and self.preparation.with_weights(weights),
        )


_ARCHIVE = b"!<arch>\n"  # how `Program.code` starts if it has several object files
_HEADER_BYTES, _LENGTH = 60, slice(48, 58)  # of a member


def joined(objects: Sequence[bytes]) -> bytes:
    """Return the only object file, or else an archive of them as `ar` makes it."""
    if len(objects) == 1:
        return objects[0]
    members = [_ARCHIVE]
    for number, code in enumerate(objects):
        header = f"{f'{number}.o/':16}{0:<12}{0:<6}{0:<6}{644:<8}{len(code):<10}`\n"
        members += header.encode(), code, b"\n" * (len(code) % 2)
    return b"".join(members)


def is_joined(code: bytes) -> bool:
    return code.startswith(_ARCHIVE)


def objects_of(code: bytes) -> Iterator[bytes]:
    if not is_joined(code):
        yield code
        return
    end = len(_ARCHIVE)
    while (start := end + end % 2 + _HEADER_BYTES) <= len(code):
        end = start + int(code[start - _HEADER_BYTES : start][_LENGTH])
        yield code[start:end]
