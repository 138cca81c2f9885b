"""A program's two host functions, loaded. Calls for a CPU and for a GPU both go through them."""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from strop.errors import DeviceError, InputError

from .loader import Library
from .program import PLAN_FUNCTION, RUN_FUNCTION, Frame, Input, Output, Plan, Program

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
        _check_machine(program)
        self._library = Library(program.code, [PLAN_FUNCTION, RUN_FUNCTION])
        self.run = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self._library[RUN_FUNCTION])
        native = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(
            self._library[PLAN_FUNCTION]
        )
        self.plan = lru_cache(256)(partial(_plan, native, program.inputs, program.outputs, threads))
        free_axes = sum(isinstance(size, str) for given in program.inputs for size in given.shape)
        self._words = Frame.SIZES + free_axes + len(program.inputs) + len(program.outputs)
        self._threads = threads

    def new_frame(self, constants: Any, failure: int) -> Any:
        """Return a frame with all but the table, the arena, the sizes and the tensors filled in."""
        frame = (Word * self._words)()
        frame[Frame.CONSTANTS] = ctypes.addressof(constants)
        frame[Frame.THREADS], frame[Frame.FAILURE] = self._threads, failure
        return frame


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


def _check_machine(program: Program) -> None:
    wanted, here = program.triple.split("-")[0], llvm.get_process_triple().split("-")[0]
    if wanted != here:
        raise DeviceError(f"the program is compiled for {wanted}, but this machine is {here}")
    present = llvm.get_host_cpu_features()
    if missing := sorted(name for name in program.features if not present.get(name)):
        raise DeviceError(
            f"the program needs CPU features that this machine lacks: {', '.join(missing)}"
        )
