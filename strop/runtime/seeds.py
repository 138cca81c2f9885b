"""The input that a program draws its random numbers from."""

import itertools
import secrets
from collections.abc import Callable
from functools import partial

import numpy as np


class Seeds:
    def __init__(self, entropy: Callable[[], int] | None = None) -> None:
        self._entropy = entropy or partial(secrets.randbits, 64)
        self._calls = itertools.count()

    def next(self) -> np.ndarray:
        """Return fresh bits, and the call's number for generators with a seed of their own."""
        return np.array([self._entropy(), next(self._calls)], np.uint64)
