"""The arrays that graphs are called with, and the domains that operators are defined on."""

from collections.abc import Sequence
from enum import StrEnum

import ml_dtypes
import numpy as np

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)


class Filling(StrEnum):
    NORMAL = "normal"
    COARSE = "coarse"  # with many zeros and ties
    SPECIAL = "special"  # with a few of the type's extremes


def kind(dtype: np.dtype) -> str:
    """Return one of numpy's "f", "i", "u" and "b"."""
    return "f" if dtype == BFLOAT16 else dtype.kind


def filled(
    rng: np.random.Generator, shape: Sequence[int], dtype: np.dtype, filling: Filling
) -> np.ndarray:
    if dtype.kind == "b":
        return np.array(rng.random(shape) < 0.5)
    if kind(dtype) == "f":
        normal = rng.standard_normal(shape)
        x = np.array(np.round(normal * 2) / 2 if filling == Filling.COARSE else normal, dtype)
        info = ml_dtypes.finfo(dtype)
        extremes = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1, 100, -100, info.max, info.tiny]
    else:
        x = np.array(rng.integers(-9 if dtype.kind == "i" else 0, 10, shape), dtype)
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        extremes = [least, least + 1, most, most - 1, most // 2 + 1]
    if filling == Filling.SPECIAL and x.size:
        count = rng.integers(1, 5)
        x.flat[rng.integers(x.size, size=count)] = rng.choice(np.array(extremes, dtype), count)
    return x


def no_nan(x: np.ndarray) -> bool:
    return not (x != x).any()


def bounded(x: np.ndarray) -> bool:
    """No sum or product of a few of them overflows, so the order of the work does not matter."""
    return not (abs(x.astype(np.float64)) > (60 if x.dtype == np.float16 else 1e4)).any()


def tame(x: np.ndarray) -> bool:
    return no_nan(x) and bounded(x)


def fits_any_integer(x: np.ndarray) -> bool:
    return kind(x.dtype) != "f" or bool((abs(x) < 127).all())
