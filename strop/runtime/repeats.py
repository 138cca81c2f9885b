"""Send arrays like those of an earlier call straight to its program."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

_MOST = 256


def key_of(arguments: Sequence[Any]) -> tuple[Hashable, ...]:
    return tuple([type(x) is np.ndarray and (x.dtype, x.shape, x.flags.num) for x in arguments])


class Repeats(dict[Hashable, Callable[[Sequence[Any]], Any]]):
    """By `key_of` a call's arguments, the function that makes the call."""

    def note(
        self, arguments: Sequence[Any], inputs: Sequence[Any], run: Callable[[Sequence[Any]], Any]
    ) -> None:
        """Remember `run` if the program took the arguments as they are."""
        if all(key := key_of(arguments)) and [*map(id, inputs)] == [*map(id, arguments)]:
            if len(self) >= _MOST:
                self.clear()
            self[key] = run
