"""A program loaded for the CPU, ready to be called from any number of threads."""

import ctypes
import math
import time
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from . import pool
from .host import CallPlan, HostProgram, Word, words
from .program import FAILURE_WORDS, TABLE_VERSION, Argument, Frame, Program, Table

_PARALLEL_FOR = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.POINTER(Word), Word, Word)
_ALIGNMENT = 64


class _Lease:
    """The memory that one call in progress has to itself."""

    def __init__(self, host: HostProgram, constants: Any) -> None:
        self.failure = (Word * FAILURE_WORDS)()
        self.frame = host.new_frame(constants, ctypes.addressof(self.failure))
        self.arena = np.empty(0, np.uint8)


class Executable:
    def __init__(self, program: Program, threads: int) -> None:
        self._host = HostProgram(program, threads)
        self.plan = self._host.plan
        self._checks, self._launches = program.checks, len(program.kernels)
        self._constants = load_constants(program, threads)
        self._addresses = words([x.ctypes.data for x in self._constants])
        self._table = words([TABLE_VERSION, pool.parallel_for(), 0])
        self._idle: list[_Lease] = []

    def run(self, plan: CallPlan, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return the outputs. The inputs are C-contiguous, with the types and the plan's shapes."""
        outputs = [np.empty(shape, dtype) for shape, dtype in plan.outputs]
        self._call(plan, [*inputs, *outputs], self._table)
        return outputs

    def time_launches(self, plan: CallPlan, inputs: Sequence[np.ndarray]) -> list[float]:
        """Make a call, and return the seconds that each of the program's kernels took."""
        seconds, launch = [0.0] * self._launches, _PARALLEL_FOR(self._table[Table.PARALLEL_FOR])

        @_PARALLEL_FOR
        def timed(kernel: int, arguments: Any, tasks: int, threads: int) -> None:
            start = time.perf_counter()
            launch(kernel, arguments, tasks, threads)
            seconds[arguments[Argument.LAUNCH]] += time.perf_counter() - start

        table = words([TABLE_VERSION, ctypes.cast(timed, ctypes.c_void_p).value or 0, 0])
        self._call(
            plan, [*inputs, *(np.empty(shape, dtype) for shape, dtype in plan.outputs)], table
        )
        return seconds

    def _call(self, plan: CallPlan, arrays: Sequence[np.ndarray], table: Any) -> None:
        try:
            lease = self._idle.pop()
        except IndexError:
            lease = _Lease(self._host, self._addresses)
        frame = lease.frame
        if lease.arena.size < plan.arena_bytes:
            lease.arena = _aligned(plan.arena_bytes)
            frame[Frame.ARENA] = lease.arena.ctypes.data
        frame[Frame.TABLE] = ctypes.addressof(table)
        frame[Frame.SIZES :] = [*plan.sizes, *[array.ctypes.data for array in arrays]]
        self._host.run(frame)
        if failed := lease.failure[0]:  # the lease goes with its record
            raise self._checks[failed - 1].error(lease.failure[1:])
        self._idle.append(lease)


def _aligned(nbytes: int) -> np.ndarray:
    memory = np.empty(nbytes + _ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % _ALIGNMENT :][:nbytes]


def load_constants(program: Program, threads: int) -> list[np.ndarray]:
    """Run the work on weights, and return the bytes of all that the kernels read."""
    constants = [np.ascontiguousarray(array) for array in program.constants]
    if program.preparation is None:
        return constants
    executable = Executable(program.preparation, threads)
    plan = executable.plan(())
    assert plan is not None
    # The results share one block, large enough to get huge pages.
    lengths = [math.prod(shape) * dtype.itemsize for shape, dtype in plan.outputs]
    *starts, total = accumulate((-(-n // _ALIGNMENT) * _ALIGNMENT for n in lengths), initial=0)
    block = _aligned(total)
    results = [block[start : start + length] for start, length in zip(starts, lengths, strict=True)]
    executable._call(plan, results, executable._table)
    return results + constants
