"""Automatic dynamic shapes for an input whose values decide a shape, an axis or a mode.

A variant is specialized on them at first. An integer that then changes becomes a symbolic size,
which reaches the program as the length of an empty tensor.
"""

from collections.abc import Sequence

import numpy as np

from strop.mhlo_builder import Tensor, constant
from strop.mhlo_builder.core import sizes
from strop.mhlo_builder.core.builder import current
from strop.runtime.value_guards import ValueGuard, possible_sizes


def symbolic(guard: ValueGuard, x: Tensor) -> Tensor:
    """Add the inputs for the free elements, and return what stands for the parameter `x`."""
    values, name = guard.example.astype(object), x.attributes["name"]
    for n in guard.free:
        values.flat[n] = size = sizes.symbol(
            f"v{len(current().parameters)}", example=values.flat[n]
        )
        current().parameter(f"{name}[{n}]", [size, 0], np.dtype(np.uint8))
    return constant(values, x.dtype)


def loosened(earlier: Sequence[ValueGuard], given: np.ndarray) -> ValueGuard:
    """Return the guard that leaves free whatever has changed."""
    alike = [d for d in earlier if (d.example.shape, d.example.dtype) == (given.shape, given.dtype)]
    changed = {n for d in alike for n in (*d.free, *d.changes(given)) if given.dtype.kind in "iu"}
    return ValueGuard(given.copy(), tuple(possible_sizes(given, sorted(changed))))
