"""Give a program weights that are read as they are packed, so that few are held twice."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from ..program import Program
from .executable import prepare, wanted_outputs
from .memory import aligned
from .prepacked import Known, prepacked

_TAKES_TURNS = 1 << 16  # bytes from which a weight is read only when a launch needs it


class WeightStream:
    """Programs that get their weights from one stream share them, packed or not."""

    def __init__(self, sizes: Mapping[str, int], read: Callable[[str, np.ndarray], None]) -> None:
        """`read` fills an array of so many bytes with the weight of that name."""
        self._sizes, self._read = sizes, read
        self._whole: dict[str, np.ndarray] = {}
        self._stand_ins = {name: np.empty(0) for name in sizes}  # `prepacked` goes by identity

    def loaded(self, program: Program, names: Mapping[str, str], threads: int) -> Program:
        """Return it with nothing left to prepare. `names` has the stream's for the program's."""
        packed = []
        if preparation := program.preparation:
            stand_ins = {own: self._stand_ins[name] for own, name in names.items()}
            compute = partial(self._prepared, preparation, names, threads)
            packed = prepacked(preparation.with_weights(stand_ins), compute)
        direct = {own: self._held(names[own]) for own in program.names if own in names}
        constants = (*packed, *replace(program, preparation=None).with_weights(direct).constants)
        return replace(program, constants=constants, names=("",) * len(constants), preparation=None)

    def _held(self, name: str) -> np.ndarray:
        if name not in self._whole:
            self._whole[name] = aligned(self._sizes[name])
            self._read(name, self._whole[name])
        return self._whole[name]

    def _prepared(
        self, preparation: Program, names: Mapping[str, str], threads: int, known: Known
    ) -> list[np.ndarray]:
        """Weights that are not needed at once take turns in a buffer, which stays in cache."""
        lifetimes = _lifetimes(preparation, known)
        large = [n for n in lifetimes if n in names and self._sizes[names[n]] >= _TAKES_TURNS]
        room = max((self._sizes[names[own]] for own in large), default=0)
        arrays, buffers, due = {}, list[tuple[int, np.ndarray]](), defaultdict(list)
        for own in sorted(large, key=lifetimes.__getitem__):
            first, last = lifetimes[own]
            free = next((n for n, (end, _) in enumerate(buffers) if end < first), None)
            buffer = aligned(room) if free is None else buffers.pop(free)[1]
            buffers.insert(free or 0, (last, buffer))
            arrays[own] = buffer[: self._sizes[names[own]]]
            due[first].append(own)
        for own in lifetimes.keys() & names.keys() - arrays.keys():
            arrays[own] = aligned(self._sizes[names[own]])
            self._read(names[own], arrays[own])

        def before(launch: int) -> None:
            for own in due.pop(launch, ()):
                self._read(names[own], arrays[own])

        return prepare(preparation.with_weights(arrays), threads, known, before)


def _lifetimes(preparation: Program, known: Known) -> dict[str, tuple[int, int]]:
    """Return for each weight the first and the last of the launches that may read it."""
    assert preparation.recipe is not None
    steps, outputs = preparation.recipe.steps, preparation.recipe.outputs
    feeds = [0] * len(steps)  # a bit for each output, and a last one for checks
    for position in preparation.recipe.checks:
        feeds[position] = 1 << len(outputs)
    for n, position in enumerate(outputs):
        feeds[position] |= 1 << n
    for n in reversed(range(len(steps))):
        for operand in steps[n].operands:
            feeds[operand] |= feeds[n]
    wanted = wanted_outputs(known)
    launches = [(n, serves) for n, serves in enumerate(preparation.serves) if serves & wanted]
    found = {}
    for step, fed in zip(steps, feeds, strict=True):
        if step.weight and (readers := [n for n, serves in launches if serves & fed]):
            found[step.weight] = readers[0], readers[-1]
    return found
