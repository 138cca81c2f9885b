"""A program's two host functions, loaded. Calls for a CPU and for a GPU both go through them."""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from strop.errors import DeviceError, InputError

from .loader import Library
from .program import PLAN_FUNCTION, RUN_FUNCTION, Frame, Input, Output, Plan, Program
from .slots import Slots

Word = ctypes.c_int64
Shapes = tuple[tuple[int, ...], ...]


def words(values: Sequence[int]) -> Any:
    return (Word * len(values))(*values)


@dataclass(frozen=True)
class CallPlan:
    """What follows from the shapes of a call's inputs."""

    sizes: tuple[int, ...]
    arena_bytes: int
    outputs: tuple[tuple[tuple[int, ...], np.dtype[Any]], ...]


class HostProgram:
    plan: Callable[[Shapes], CallPlan | None]  # None if the program does not cover the shapes

    def __init__(self, program: Program, threads: int) -> None:
        check_machine(program)
        self._library = Library(program.code, [PLAN_FUNCTION, RUN_FUNCTION])
        self._run = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self._library[RUN_FUNCTION])
        native = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(
            self._library[PLAN_FUNCTION]
        )
        self.plan = lru_cache(256)(partial(_plan, native, program.inputs, program.outputs, threads))
        free_axes = sum(isinstance(size, str) for given in program.inputs for size in given.shape)
        self._first_size = Frame.SIZES + free_axes + len(program.inputs) + len(program.outputs)
        self._late = [(n, x) for n, x in enumerate(program.outputs) if x.is_sized_by_data]
        self._threads, self._checks = threads, program.checks

    def new_frame(self, constants: Any, failure: int, slots: Slots[Any]) -> Any:
        """Return a frame with all but the table, the arena, the sizes and the tensors filled in."""
        frame = (Word * (self._first_size + sum(x.rank for _, x in self._late)))()
        frame[Frame.CONSTANTS] = ctypes.addressof(constants)
        frame[Frame.THREADS], frame[Frame.FAILURE] = self._threads, failure
        frame[Frame.SLOTS] = ctypes.addressof(slots.words)
        return frame

    def run(self, frame: Any, plan: CallPlan, addresses: Sequence[int]) -> None:
        frame[Frame.SIZES : self._first_size] = [*plan.sizes, *addresses]
        self._run(frame)

    def raise_failure(self, frame: Any, record: Sequence[int]) -> None:
        """Raise the error that a kernel has recorded, or else the host program's, if any."""
        number, *values = record if record[0] else frame[Frame.STOPPED : Frame.VALUE + 1]
        if number > 0:
            raise self._checks[number - 1].error(values)

    def late_outputs(self, frame: Any) -> Iterator[tuple[int, tuple[int, ...], np.dtype[Any]]]:
        """Yield the position, shape and type of each output that is in a slot."""
        lengths = iter(frame[self._first_size :])
        for position, x in self._late:
            yield position, tuple(islice(lengths, x.rank)), x.dtype


def _plan(
    native: Any, inputs: Sequence[Input], outputs: Sequence[Output], threads: int, shapes: Shapes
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
    plan = (Word * (Plan.OUTPUT_SIZES + sum(output.rank for output in outputs)))()
    native(words(sizes), plan)
    if not plan[Plan.VALID]:
        return None
    lengths = iter(plan[Plan.OUTPUT_SIZES :])
    results = tuple(
        (tuple(next(lengths) for _ in range(output.rank)), output.dtype) for output in outputs
    )
    return CallPlan(
        tuple(sizes), plan[Plan.ARENA_BYTES] + threads * plan[Plan.THREAD_BYTES], results
    )


def check_machine(program: Program) -> None:
    wanted, here = program.triple.split("-")[0], llvm.get_process_triple().split("-")[0]
    if wanted != here:
        raise DeviceError(f"the program is compiled for {wanted}, but this machine is {here}")
    present = llvm.get_host_cpu_features()
    if missing := sorted(name for name in program.features if not present.get(name)):
        raise DeviceError(
            f"the program needs CPU features that this machine lacks: {', '.join(missing)}"
        )
