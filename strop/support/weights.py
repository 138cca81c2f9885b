"""Arrays that programs are compiled with, and that may be replaced without compiling again."""

from typing import ClassVar

import numpy as np

from strop.errors import ModelError

UNREAD = np.empty(0)  # the array of a weight that is yet to get one


class Weight:
    """Its array never changes. Another of the same shape and type may take its place."""

    epoch: ClassVar[object] = object()  # another one after any weight has changed

    def __init__(self, name: str, array: np.ndarray) -> None:
        self.name, self.array = name, array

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
