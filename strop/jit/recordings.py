"""A model's programs as the cache keeps them by its source, with their weights in that file."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from strop.errors import StropError
from strop.jit.cache.keys import digest
from strop.jit.cache.snapshots import Snapshot
from strop.jit.compiled_variant import CompiledVariant
from strop.runtime.archive import Entry
from strop.runtime.native.streaming import WeightStream
from strop.runtime.program import Program
from strop.support.weights import Bounds, bounds, is_uniform

# Returns which of a snapshot's tensors an array is, or None.
Locate = Callable[[np.ndarray], str | None]


class Unfit(Exception):
    """The cache cannot stand in for this model's source."""


class _Recorded(NamedTuple):
    entry: Entry  # whose program lacks the weights that are in the file
    names: Mapping[str, str]  # the file's for each of those


@dataclass(frozen=True)
class Recording:
    """It holds for any source of the same structure whose tensors meet its conditions."""

    variants: Sequence[_Recorded]
    sizes: Mapping[str, int]  # of the weights, in bytes
    digests: Mapping[str, str]  # of the tensors whose elements have shaped the programs
    ranges: Mapping[str, tuple[np.dtype[Any], Bounds]]  # that lowering has relied on

    def entries(self, snapshot: Snapshot, threads: int) -> list[Entry] | None:
        """Return the programs with the snapshot's weights, or None if they are not for those."""

        def read(name: str, buffer: np.ndarray) -> None:
            snapshot.read_into(name, buffer)
            if name in self.ranges:
                dtype, ends = self.ranges[name]
                misfits.append(bounds(buffer.view(dtype)) != ends)

        misfits: list[bool] = []
        stream = WeightStream(self.sizes, read)
        try:
            if any(snapshot.size(name) != size for name, size in self.sizes.items()):
                return None
            if any(snapshot.digest(name) != known for name, known in self.digests.items()):
                return None
            entries = [
                replace(entry, program=stream.loaded(entry.program, names, threads))
                for entry, names in self.variants
            ]
            snapshot.check()
        except (StropError, OSError):  # compiling will tell what is wrong
            return None
        return None if any(misfits) else entries

    def gives(self, snapshot: Snapshot, programs: Sequence[Program], threads: int) -> bool:
        """Return whether the snapshot has the very tensors that these were loaded with."""
        if snapshot.framework == "torch":  # its structure covers them
            return True
        is_all_read = snapshot.tensors.keys() <= {*self.sizes, *self.digests}
        if not is_all_read or (entries := self.entries(snapshot, threads)) is None:
            return False
        return all(
            digest(now) == digest(before)
            for entry, program in zip(entries, programs, strict=True)
            for now, before in zip(entry.program.constants, program.constants, strict=True)
        )


def record(
    variants: Sequence[tuple[CompiledVariant, Any]],
    locate: Locate,
    digests: Mapping[str, str],
    keeps_tables: bool,
) -> Recording:
    """Each variant comes with its encoded interface. `digests` has the conditions so far.

    Converters make tables of their own, such as a Fourier transform's. Those are kept if the model
    `keeps_tables`, which says that it has nothing learned that they could be made of.
    """
    recorded, sizes, digests, ranges = [], {}, dict(digests), {}
    for variant, interface in variants:
        module, names, tables = variant.module, {}, {}
        for own, array in module.weights.items():
            if (name := locate(array)) is not None:
                names[own], sizes[name] = name, array.nbytes
                if own not in module.replaceable and (ends := bounds(array)):
                    ranges[name] = array.dtype, ends
            # Only a stored tensor has a name. One number many times over is a zero point.
            elif (keeps_tables and not own.partition(":")[2]) or is_uniform(array):
                tables[own] = array
            else:
                raise Unfit
        digests |= {name: digest(x) for x in variant.relied_on if (name := locate(x)) is not None}
        program = variant.code.template.with_weights(tables)
        entry = Entry(program, variant.value_guards, variant.seeds is not None, interface)
        recorded.append(_Recorded(entry, names))
    return Recording(recorded, sizes, digests, ranges)
