"""The input that a program draws its random numbers from."""

import itertools
import secrets

import numpy as np


class Seeds:
    def __init__(self) -> None:
        self._calls = itertools.count()

    def next(self) -> np.ndarray:
        """Return fresh bits, and the call's number for generators with a seed of their own."""
        return np.array([secrets.randbits(64), next(self._calls)], np.uint64)
