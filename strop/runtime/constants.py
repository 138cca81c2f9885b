"""What a program's kernels read beside its inputs: weights, packed once for all that share them."""

import math
from collections.abc import Sequence
from weakref import WeakValueDictionary

import numpy as np

from .memory import aligned, in_block
from .program import Program

# By their recipes, so that programs with the same weights hold one packed copy.
_prepared: WeakValueDictionary[bytes, np.ndarray] = WeakValueDictionary()


def load_constants(program: Program, threads: int) -> list[np.ndarray]:
    """Run the work on weights, and return the bytes of all that the kernels read."""
    constants = [np.ascontiguousarray(array) for array in program.constants]
    if (preparation := program.preparation) is None:
        return constants
    known = [_prepared.get(recipe) for recipe in preparation.recipes]
    results = [x for x in known if x is not None]
    if preparation.checks or len(results) < len(known):
        results = _prepare(preparation, known, threads)
        _prepared.update(zip(preparation.recipes, results, strict=True))
    return results + constants


def _prepare(
    program: Program, known: Sequence[np.ndarray | None], threads: int
) -> list[np.ndarray]:
    """Return the outputs, with those that exist already in the place of their new copies."""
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
    executable.run_into(plan, [], results)
    return [new if old is None else old for new, old in zip(results, known, strict=True)]
