"""Prepacked weights, which are kept once for all the programs that share them."""

import hashlib
import weakref
from collections.abc import Callable, Sequence
from itertools import count

import numpy as np

from ..program import Program

Known = Sequence[np.ndarray | None]  # a preparation's outputs, with None for those not yet made

# By how they are made, so that programs with the same weights hold one packed copy.
_prepared: weakref.WeakValueDictionary[bytes, np.ndarray] = weakref.WeakValueDictionary()
_serials: dict[int, int] = {}  # of the living arrays, by their `id`
_next_serial = count()


def prepacked(
    preparation: Program, compute: Callable[[Known], list[np.ndarray]]
) -> list[np.ndarray]:
    """Return a preparation's outputs. If any is missing, `compute` makes them from the others."""
    keys = _keys(preparation)
    known = [_prepared.get(key) for key in keys]
    results = [x for x in known if x is not None]
    if preparation.checks or len(results) < len(known):
        results = compute(known)
        _prepared.update(zip(keys, results, strict=True))
    return results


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
