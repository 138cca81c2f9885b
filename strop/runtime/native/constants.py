"""What a program's kernels read beside its inputs: weights, packed once for all that share them."""

import hashlib
import math
import weakref
from collections.abc import Callable, Sequence
from itertools import count

import numpy as np

from ..program import Program
from .memory import aligned, in_block

# By how they are made, so that programs with the same weights hold one packed copy.
_prepared: weakref.WeakValueDictionary[bytes, np.ndarray] = weakref.WeakValueDictionary()
_serials: dict[int, int] = {}  # of the living arrays, by their `id`
_next_serial = count()


def load_constants(program: Program, threads: int) -> list[np.ndarray]:
    """Run the work on weights, and return the bytes of all that the kernels read."""
    constants = [np.ascontiguousarray(array) for array in program.constants]
    if (preparation := program.preparation) is None:
        return constants
    keys = _keys(preparation)
    known = [_prepared.get(key) for key in keys]
    results = [x for x in known if x is not None]
    if preparation.checks or len(results) < len(known):
        results = _prepare(preparation, known, threads)
        _prepared.update(zip(keys, results, strict=True))
    return results + constants


def _keys(preparation: Program) -> list[bytes]:
    """Return a digest of how each output is made. A weight counts by its array's identity."""
    assert preparation.recipe is not None
    weights = dict(zip(preparation.names, preparation.constants, strict=True))
    digests: list[bytes] = []
    for step in preparation.recipe.steps:
        is_read = step.weight and step.weight in weights
        serial = b"%d" % _serial(weights[step.weight]) if is_read else b""
        parts = [step.digest, serial, *(digests[n] for n in step.operands)]
        digests.append(hashlib.sha256(b"".join(parts)).digest())
    return [digests[n] for n in preparation.recipe.outputs]


def _serial(array: np.ndarray) -> int:
    """Like `id`, but never reused: what is made of an array may outlive it."""
    if id(array) not in _serials:
        weakref.finalize(array, _serials.pop, id(array), None)
    return _serials.setdefault(id(array), next(_next_serial))


def _prepare(
    program: Program, known: Sequence[np.ndarray | None], threads: int
) -> list[np.ndarray]:
    """Return the outputs, having computed only those that do not exist already."""
    from .executable import Executable  # which loads its constants here

    executable = Executable(program, threads)
    plan = executable.plan(())
    assert plan is not None
    pairs = [
        (math.prod(shape) * dtype.itemsize, x)
        for (shape, dtype), x in zip(plan.outputs, known, strict=True)
    ]
    fresh = iter(in_block([((nbytes,), np.dtype(np.uint8)) for nbytes, x in pairs if x is None]))
    results = [next(fresh) if x is None else aligned(nbytes) for nbytes, x in pairs]
    wanted = sum(1 << n for n, x in enumerate([*known, None]) if x is None)  # the last for checks

    def if_wanted(number: int, launch: Callable[[], None]) -> None:
        if program.serves[number] & wanted:
            launch()

    executable.run_through(if_wanted, plan, [], results)
    return [new if old is None else old for new, old in zip(results, known, strict=True)]
