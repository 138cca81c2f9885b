"""What a program needs of a small input whose values decide a shape, an axis or a mode."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from strop.support.locks import cached_property


@dataclass(frozen=True, eq=False)
class ValueGuard:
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
        are_sizes = len(possible_sizes(given, self.free)) == len(self.free)
        return are_sizes and set(self.changes(np.asarray(given))) <= set(self.free)

    def carriers(self, given: Any) -> list[np.ndarray]:
        """Return the program's inputs for the free elements."""
        return [np.empty((np.asarray(given).flat[n], 0), np.uint8) for n in self.free]

    def changes(self, given: np.ndarray) -> list[int]:
        return np.flatnonzero(given != self.example).tolist()


def possible_sizes(given: Any, positions: Sequence[int]) -> list[int]:
    """Return the positions at which the values could be sizes."""
    return [n for n in positions if 0 <= np.asarray(given).flat[n] < 2**31]
