"""An ONNX model's programs from the cache, and the calls that they have served."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from strop.jit.variants import Variants
from strop.runtime.dispatch import Execute
from strop.runtime.interface import SavedVariant
from strop.runtime.native.host import CallPlan
from strop.runtime.saved import SavedModel
from strop.support import limits, pytree
from strop.support.calls import Call

from .base import Stored

_MOST_CALLS = 4 * limits.VARIANTS  # beyond these, only a variant's first is remembered


class Recalled(Stored[Variants]):
    """Once the model has its compiler, it compiles for the same calls.

    So what it saves depends on this process's calls alone, as it would without a cache.
    """

    def __init__(self, programs: SavedModel, compile: Callable[[], Variants]) -> None:
        super().__init__(programs, compile)
        self._guesses = {place for variant in programs._variants for place in variant.guesses}
        self._served: set[SavedVariant] = set()
        self._calls: dict[Hashable, tuple[SavedVariant, list[Any]]] = {}

    def remembering(self, run: Execute, variant: SavedVariant, plan: CallPlan, call: Call) -> Any:
        """Run the call. Of its inputs, keep the shapes and the values that decide shapes."""
        if len(self._calls) < _MOST_CALLS or variant not in self._served:
            kept: list[Any] = [
                x.copy() if n in variant.value_guards else (x.shape, x.dtype)
                for n, x in enumerate(call.arrays)
            ]
            key = variant, *(x if type(x) is tuple else (x.shape, x.tobytes()) for x in kept)
            self._calls.setdefault(key, (variant, kept))
            self._served.add(variant)
        return run(variant, plan, call)

    def take_calls(self) -> Iterator[tuple[Mapping[str, Any], set[str]]]:
        """Yield each call's inputs by name, and the guesses that its variant did without."""
        calls, self._calls, self._served = [*self._calls.values()], {}, set()
        for variant, kept in calls:
            arrays: Sequence[Any] = [np.zeros(*x) if type(x) is tuple else x for x in kept]
            specs = variant.interface.arguments
            named = {name: pytree.unflatten(spec, arrays) for name, spec in specs.items()}
            yield named, self._guesses.difference(variant.guesses)
