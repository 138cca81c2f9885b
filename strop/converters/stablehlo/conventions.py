"""The keys of StableHLO's converters, and the defaults of its attributes."""

import re
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from strop.mhlo_builder import Dim

Ints: TypeAlias = Sequence[int]
Dims: TypeAlias = Sequence[Dim]
Stated: TypeAlias = Sequence[Any]  # a result's shape, with None for `?`


def custom_call(target: str) -> str:
    """Return the key for a custom call's target. In a key, a dot would start an overload."""
    return "custom_call::" + re.sub(r"\W", "_", target)


def or_ones(steps: Sequence[Any] | None, rank: int) -> list[Any]:
    return [1] * rank if steps is None else list(steps)


def pairs(padding: Any, rank: int) -> list[tuple[Dim, Dim]]:
    """Return the amounts before and after each axis."""
    ends = [0, 0] * rank if padding is None else np.ravel(padding).tolist()
    return list(zip(ends[::2], ends[1::2], strict=True))


def others(rank: int, *excluded: Ints) -> list[int]:
    return [axis for axis in range(rank) if not any(axis in axes for axes in excluded)]
