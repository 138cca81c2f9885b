"""A program loaded for the CPU, ready to be called from any number of threads."""

import ctypes
import math
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import Any
from weakref import WeakValueDictionary, finalize

import numpy as np

from . import pool
from .host import CallPlan, HostProgram, Word, words
from .program import FAILURE_WORDS, TABLE_VERSION, Argument, Frame, Program, Span, Table
from .slots import Slots

_PARALLEL_FOR = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.POINTER(Word), Word, Word)
ALIGNMENT = 64
# In numpy's ABI an array's address follows the object's header. `.ctypes.data` takes a microsecond.
_DATA, _word_at = object.__basicsize__, Word.from_address
# By their recipes, so that programs with the same weights hold one packed copy. Whoever holds one
# also holds the program, and with it the arrays whose identities the recipe names.
_prepared: WeakValueDictionary[bytes, np.ndarray] = WeakValueDictionary()


class _Lease:
    """The memory that one call in progress has to itself."""

    def __init__(self, host: HostProgram, constants: Any, slots: int) -> None:
        self.failure = (Word * FAILURE_WORDS)()
        self.slots = Slots(slots, _allocate)
        self.table = words([TABLE_VERSION, pool.parallel_for(), 0, self.slots.allocator, 0])
        self.frame = host.new_frame(constants, ctypes.addressof(self.failure), self.slots)
        self.frame[Frame.TABLE] = ctypes.addressof(self.table)
        self.arena = np.empty(0, np.uint8)


class Executable:
    def __init__(self, program: Program, threads: int) -> None:
        self._host = HostProgram(program, threads)
        self.plan = self._host.plan
        self._slots, self._launches = program.slots, len(program.kernels)
        self._has_late_outputs = any(x.is_sized_by_data for x in program.outputs)
        self._constants = load_constants(program, threads)
        self._addresses = words([x.ctypes.data for x in self._constants])
        self._idle: list[_Lease] = []
        self._spare = deque[np.ndarray](maxlen=1)

    def run(
        self,
        plan: CallPlan,
        inputs: Sequence[np.ndarray],
        in_place: Mapping[int, int] | None = None,
    ) -> list[np.ndarray]:
        """Return the outputs. The inputs are C-contiguous, with the types and the plan's shapes.

        `in_place` names outputs to compute in the input that they update.
        """
        try:
            lease = self._idle.pop()
        except IndexError:
            lease = self._new_lease()
        outputs = [np.empty(shape, dtype) for shape, dtype in plan.outputs]
        for output, position in in_place.items() if in_place else ():
            outputs[output] = inputs[position]
        self._call(lease, plan, inputs, outputs)
        self._idle.append(lease)  # after a failure it goes, with its record
        return outputs

    def run_in_block(
        self, plan: CallPlan, inputs: Sequence[np.ndarray], first: int
    ) -> list[np.ndarray]:
        """Like `run`, with the outputs from `first` on in one block: they will go together."""
        lease = self._idle.pop() if self._idle else self._new_lease()
        outputs = [np.empty(shape, dtype) for shape, dtype in plan.outputs[:first]]
        outputs += _in_block(plan.outputs[first:], self._lend)
        self._call(lease, plan, inputs, outputs)
        self._idle.append(lease)
        return outputs

    def _lend(self, nbytes: int) -> np.ndarray:
        """Return memory that comes back when its last view goes. Fresh pages are slow to touch."""
        try:
            memory = self._spare.pop()
        except IndexError:
            memory = aligned(nbytes)
        memory = memory if memory.size >= nbytes else aligned(nbytes)
        lent = np.frombuffer(memory.data, np.uint8)  # views keep this alive, not just `memory`
        finalize(lent, self._spare.append, memory)
        return lent

    def time_launches(
        self, plan: CallPlan, inputs: Sequence[np.ndarray], spans: list[Span] | None = None
    ) -> list[float]:
        """Make a call, and return the seconds that each kernel took. `spans` gets every launch."""
        lease = self._idle.pop() if self._idle else self._new_lease()
        seconds, launch = [0.0] * self._launches, _PARALLEL_FOR(pool.parallel_for())

        @_PARALLEL_FOR
        def timed(kernel: int, arguments: Any, tasks: int, threads: int) -> None:
            start = time.perf_counter()
            launch(kernel, arguments, tasks, threads)
            end, number = time.perf_counter(), arguments[Argument.LAUNCH]
            seconds[number] += end - start
            if spans is not None:
                spans.append((number, start, end))

        lease.table[Table.PARALLEL_FOR] = ctypes.cast(timed, ctypes.c_void_p).value
        self._call(lease, plan, inputs, [np.empty(shape, dtype) for shape, dtype in plan.outputs])
        lease.table[Table.PARALLEL_FOR] = pool.parallel_for()
        self._idle.append(lease)
        return seconds

    def _new_lease(self) -> _Lease:
        return _Lease(self._host, self._addresses, self._slots)

    def _call(
        self, lease: _Lease, plan: CallPlan, inputs: Sequence[np.ndarray], outputs: list[np.ndarray]
    ) -> None:
        """Fill the outputs, and replace those that are sized by data."""
        frame = lease.frame
        if lease.arena.size < plan.arena_bytes:
            frame[Frame.ARENA], lease.arena = _allocate(plan.arena_bytes)
        addresses = [_word_at(id(array) + _DATA).value for array in (*inputs, *outputs)]
        self._host.run(frame, plan, addresses)
        if frame[Frame.STOPPED]:
            self._host.raise_failure(frame, lease.failure[:])
            raise lease.slots.errors.pop()
        if self._has_late_outputs:
            for slot, (position, shape, dtype) in enumerate(self._host.late_outputs(frame)):
                outputs[position] = np.ndarray(shape, dtype, lease.slots.take(slot))


def _allocate(nbytes: int) -> tuple[int, np.ndarray]:
    memory = aligned(nbytes)
    return memory.ctypes.data, memory


def aligned(nbytes: int) -> np.ndarray:
    memory = np.empty(nbytes + ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % ALIGNMENT :][:nbytes]


def _in_block(
    types: Sequence[tuple[tuple[int, ...], np.dtype[Any]]],
    allocate: Callable[[int], np.ndarray] = aligned,
) -> list[np.ndarray]:
    """Return arrays side by side. A large block gets huge pages, which are much faster to touch."""
    room = (
        -(-math.prod(shape) * dtype.itemsize // ALIGNMENT) * ALIGNMENT for shape, dtype in types
    )
    *starts, total = accumulate(room, initial=0)
    block = allocate(total)
    return [np.ndarray(*kind, block, start) for kind, start in zip(types, starts, strict=True)]


def load_constants(program: Program, threads: int) -> list[np.ndarray]:
    """Run the work on weights, and return the bytes of all that the kernels read."""
    constants = [np.ascontiguousarray(array) for array in program.constants]
    if program.preparation is None:
        return constants
    preparation = program.preparation
    results: list[Any] = [_prepared.get(recipe) for recipe in preparation.recipes]
    if preparation.checks or any(result is None for result in results):
        results = _prepare(preparation, results, threads)
        _prepared.update(zip(preparation.recipes, results, strict=True))
    return results + constants


def _prepare(program: Program, known: Sequence[np.ndarray | None], threads: int) -> list[Any]:
    """Return the outputs, with those that exist already in the place of their new copies."""
    executable = Executable(program, threads)
    plan = executable.plan(())
    assert plan is not None
    pairs = [
        ((math.prod(shape) * dtype.itemsize,), x)
        for (shape, dtype), x in zip(plan.outputs, known, strict=True)
    ]
    fresh = iter(_in_block([(shape, np.dtype(np.uint8)) for shape, x in pairs if x is None]))
    results = [next(fresh) if x is None else aligned(*shape) for shape, x in pairs]
    executable._call(executable._new_lease(), plan, [], results)
    return [new if old is None else old for new, old in zip(results, known, strict=True)]
