"""What a variant needs of a small input whose values decide a shape, an axis or a mode.

It is specialized on them at first. An integer that then changes becomes a symbolic size, which
reaches the program as the length of an empty tensor.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from strop.mhlo_builder import Tensor, constant, sizes
from strop.mhlo_builder.builder import current


@dataclass(frozen=True, eq=False)
class Demand:
    example: np.ndarray
    free: tuple[int, ...] = ()  # the flat positions of the elements that are sizes

    @cached_property
    def _bytes(self) -> bytes:
        return self.example.tobytes()

    def accepts(self, given: Any) -> bool:
        if given.shape != self.example.shape:
            return False
        if not self.free:
            return given.tobytes() == self._bytes
        are_sizes = len(self._sizes(given, self.free)) == len(self.free)
        return are_sizes and set(self._changes(np.asarray(given))) <= set(self.free)

    def carriers(self, given: Any) -> list[np.ndarray]:
        """Return the program's inputs for the free elements."""
        return [np.empty((np.asarray(given).flat[n], 0), np.uint8) for n in self.free]

    def symbolic(self, x: Tensor) -> Tensor:
        """Add those inputs, and return what stands for the parameter `x`."""
        values, name = self.example.astype(object), x.attributes["name"]
        for n in self.free:
            values.flat[n] = size = sizes.symbol(
                f"v{len(current().parameters)}", example=values.flat[n]
            )
            current().parameter(f"{name}[{n}]", [size, 0], np.dtype(np.uint8))
        return constant(values, x.dtype)

    def _changes(self, given: np.ndarray) -> list[int]:
        return np.flatnonzero(given != self.example).tolist()

    @staticmethod
    def _sizes(given: Any, positions: Sequence[int]) -> list[int]:
        """Return the positions at which the values could be sizes."""
        return [n for n in positions if 0 <= np.asarray(given).flat[n] <= sizes.LARGEST_AXIS]


def loosened(earlier: Sequence[Demand], given: np.ndarray) -> Demand:
    """Return the demand that leaves free whatever has changed."""
    alike = [d for d in earlier if (d.example.shape, d.example.dtype) == (given.shape, given.dtype)]
    changed = {n for d in alike for n in (*d.free, *d._changes(given)) if given.dtype.kind in "iu"}
    return Demand(given.copy(), tuple(Demand._sizes(given, sorted(changed))))
