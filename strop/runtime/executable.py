"""A loaded program, ready to be called from any number of threads."""

import ctypes
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from strop.errors import DeviceError, InputError

from . import pool
from .loader import Library
from .program import PLAN_FUNCTION, RUN_FUNCTION, TABLE_VERSION, Frame, Input, Plan, Program

Shapes = tuple[tuple[int, ...], ...]
_Words = ctypes.c_int64
_PARALLEL_FOR = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.POINTER(_Words), _Words, _Words)
_ALIGNMENT = 64


@dataclass(frozen=True)
class CallPlan:
    """What follows from the shapes of a call's inputs."""

    sizes: tuple[int, ...]
    arena_bytes: int
    outputs: tuple[tuple[tuple[int, ...], np.dtype[Any]], ...]


class _Lease:
    """The memory that one call in progress has to itself."""

    def __init__(self, words: int) -> None:
        self.frame = (_Words * words)()
        self.arena = np.empty(0, np.uint8)


class Executable:
    def __init__(self, program: Program, threads: int) -> None:
        _check_machine(program)
        self._checks, self._launches = program.checks, len(program.kernels)
        self._library = Library(program.code, [PLAN_FUNCTION, RUN_FUNCTION])
        self._run = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self._library[RUN_FUNCTION])
        native = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(
            self._library[PLAN_FUNCTION]
        )
        # Returns the plan for inputs of these shapes, or None if the program does not cover them.
        self.plan = lru_cache(256)(partial(_plan, native, program.inputs, program.outputs, threads))
        prepared = [] if program.preparation is None else _prepare(program.preparation, threads)
        self._constants = [*prepared, *map(np.ascontiguousarray, program.constants)]
        self._addresses = (_Words * len(self._constants))(*(x.ctypes.data for x in self._constants))
        self._table = (_Words * 2)(TABLE_VERSION, pool.parallel_for())
        free_axes = sum(isinstance(size, str) for given in program.inputs for size in given.shape)
        self._words = Frame.SIZES + free_axes + len(program.inputs) + len(program.outputs)
        self._threads = threads
        self._idle: list[_Lease] = []

    def run(self, plan: CallPlan, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return the outputs. The inputs are C-contiguous, with the types and the plan's shapes."""
        outputs = [np.empty(shape, dtype) for shape, dtype in plan.outputs]
        self._call(plan, [*inputs, *outputs], self._table)
        return outputs

    def time_launches(self, plan: CallPlan, inputs: Sequence[np.ndarray]) -> list[float]:
        """Make a call, and return the seconds that each of the program's kernels took."""
        seconds, launch = [0.0] * self._launches, _PARALLEL_FOR(self._table[1])

        @_PARALLEL_FOR
        def timed(kernel: int, arguments: Any, tasks: int, threads: int) -> None:
            start = time.perf_counter()
            launch(kernel, arguments, tasks, threads)
            seconds[arguments[0]] += time.perf_counter() - start

        table = (_Words * 2)(TABLE_VERSION, ctypes.cast(timed, ctypes.c_void_p).value or 0)
        self._call(
            plan, [*inputs, *(np.empty(shape, dtype) for shape, dtype in plan.outputs)], table
        )
        return seconds

    def _call(self, plan: CallPlan, arrays: Sequence[np.ndarray], table: Any) -> None:
        try:
            lease = self._idle.pop()
        except IndexError:
            lease = _Lease(self._words)
            lease.frame[Frame.CONSTANTS] = ctypes.addressof(self._addresses)
            lease.frame[Frame.THREADS] = self._threads
        frame = lease.frame
        if lease.arena.size < plan.arena_bytes:
            lease.arena = _aligned(plan.arena_bytes)
            frame[Frame.ARENA] = lease.arena.ctypes.data
        frame[Frame.TABLE] = ctypes.addressof(table)
        frame[Frame.SIZES :] = [*plan.sizes, *[array.ctypes.data for array in arrays]]
        self._run(frame)
        failed, *values = frame[Frame.FAILED_CHECK : Frame.SIZES]
        self._idle.append(lease)
        if failed:
            check = self._checks[failed - 1]
            message = check.message
            for value in values:
                message = message.replace("{}", str(value), 1)
            raise InputError(f"{message}, at {check.place}")


def _plan(
    native: Any, inputs: Sequence[Input], outputs: Sequence[Any], threads: int, shapes: Shapes
) -> CallPlan | None:
    sizes = []
    for given, shape in zip(inputs, shapes, strict=True):
        if len(shape) != len(given.shape):
            return None
        for stated, size in zip(given.shape, shape, strict=True):
            if isinstance(stated, str):
                sizes.append(size)
            elif stated != size:
                return None
    if max(sizes, default=0) >= 2**31:
        raise InputError(f"a free axis has {max(sizes)} elements, and the limit is 2**31 - 1")
    words = (_Words * (Plan.OUTPUT_SIZES + sum(output.rank for output in outputs)))()
    native((_Words * len(sizes))(*sizes), words)
    if not words[Plan.VALID]:
        return None
    lengths = iter(words[Plan.OUTPUT_SIZES :])
    results = tuple(
        (tuple(next(lengths) for _ in range(output.rank)), output.dtype) for output in outputs
    )
    return CallPlan(
        tuple(sizes), words[Plan.ARENA_BYTES] + threads * words[Plan.THREAD_BYTES], results
    )


def _aligned(nbytes: int) -> np.ndarray:
    memory = np.empty(nbytes + _ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % _ALIGNMENT :][:nbytes]


def _prepare(program: Program, threads: int) -> list[np.ndarray]:
    """Run the work on weights. The results share one block, large enough to get huge pages."""
    executable = Executable(program, threads)
    plan = executable.plan(())
    assert plan is not None
    lengths = [int(np.prod(shape)) * dtype.itemsize for shape, dtype in plan.outputs]
    ends = np.cumsum([0, *(-(-length // _ALIGNMENT) * _ALIGNMENT for length in lengths)])
    block = _aligned(ends[-1])
    results = [block[start:] for start in ends[:-1]]
    executable._call(plan, results, executable._table)
    return results


def _check_machine(program: Program) -> None:
    wanted, here = program.triple.split("-")[0], llvm.get_process_triple().split("-")[0]
    if wanted != here:
        raise DeviceError(f"the program is compiled for {wanted}, but this machine is {here}")
    present = llvm.get_host_cpu_features()
    if missing := sorted(name for name in program.features if not present.get(name)):
        raise DeviceError(
            f"the program needs CPU features that this machine lacks: {', '.join(missing)}"
        )
