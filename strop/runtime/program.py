"""The description of a compiled program, and the convention by which it is called."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

# void strop_plan(const int64 *sizes, int64 *plan) fills in a Plan, followed by the outputs' sizes.
PLAN_FUNCTION = "strop_plan"
# void strop_run(int64 *frame) takes a Frame, followed by the sizes and then the addresses of the
# inputs and the outputs.
RUN_FUNCTION = "strop_run"

TABLE_VERSION = 1


class Table(IntEnum):
    """The words of the table through which a program reaches the outside."""

    VERSION = 0
    # void (kernel, int64 *arguments, int64 tasks, int64 threads) calls
    # kernel(arguments, task, worker) for each task. The first argument is the launch's number.
    PARALLEL_FOR = 1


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
    FAILED_CHECK = 4  # 0, or the number of the check from 1 on
    QUOTED_VALUES = 5  # four words for the failed check's message
    SIZES = 9


@dataclass(frozen=True)
class Input:
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...]  # a free axis has its symbol's name


@dataclass(frozen=True)
class Output:
    dtype: np.dtype[Any]
    rank: int


@dataclass(frozen=True)
class Check:
    message: str
    place: str


@dataclass(frozen=True)
class Kernel:
    """One launch. Launches that do the same to other buffers share a name, and their code."""

    name: str
    kind: str  # "loop", "rows", "window", "contraction" or "check"
    result: str
    places: tuple[str, ...]  # the source nodes that it computes


@dataclass(frozen=True)
class Program:
    code: bytes  # an object file
    triple: str
    features: frozenset[str]
    inputs: tuple[Input, ...]
    outputs: tuple[Output, ...]
    constants: tuple[np.ndarray, ...]
    preparation: Program | None  # runs once; its outputs come before `constants`
    checks: tuple[Check, ...]
    kernels: tuple[Kernel, ...]
