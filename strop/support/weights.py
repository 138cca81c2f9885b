"""Arrays that a program is compiled for without a look at their elements."""

from typing import ClassVar, TypeAlias

import numpy as np

from strop.errors import ModelError

Bounds: TypeAlias = tuple[int, int]  # the least and the greatest
# What products have faster forms for: codes of 2, 4, 7 and 8 bits, and their zero points.
_RANGES = [(0, 3), (-2, 1), (0, 15), (-8, 7), (0, 64), (-64, 64), (0, 127), (-128, 127), (0, 255)]
_RANGES += [(-256, 256)]
UNREAD = np.empty(0)  # the array of a weight that is yet to get one


def bounds(array: np.ndarray) -> Bounds | None:
    """Return all that lowering may know of the elements: a range, if they are small integers.

    It is rounded outward, so that weights of the same kind have the same one.
    """
    if "int" not in array.dtype.name or not array.size:
        return None
    low, high = int(array.min()), int(array.max())
    if low == high and abs(low) <= 256:
        return low, high
    fitting = (each for each in _RANGES if each[0] <= low and high <= each[1])
    return next(fitting, None)


def is_uniform(array: np.ndarray) -> bool:
    """Return whether all the elements have the same bits."""
    return array.tobytes() == array.ravel()[:1].tobytes() * array.size


class Weight:
    """Its array never changes. If it `is_replaceable`, one of that shape and type may follow."""

    epoch: ClassVar[object] = object()  # another one after any weight has changed

    def __init__(self, name: str, array: np.ndarray, is_replaceable: bool = True) -> None:
        self.name, self.array, self.is_replaceable = name, array, is_replaceable

    def replace(self, array: np.ndarray) -> None:
        if array is not self.array:
            if self.array is not UNREAD and (array.shape, array.dtype) != (
                self.array.shape,
                self.array.dtype,
            ):
                raise ModelError(
                    f"the weight {self.name!r} has changed its shape or type in a call"
                )
            self.array = array
            Weight.epoch = object()
