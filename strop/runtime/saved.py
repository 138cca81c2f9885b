"""`strop.load`, and the model that it gives."""

import io
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from strop.edges import Edges
from strop.errors import InputError, ModelError
from strop.support import filetypes, pytree
from strop.support.files import replacing
from strop.support.locks import fork_waits, new_lock
from strop.support.platforms import require_supported

from . import archive, forms
from .archive_reader import read_archive
from .dispatch import Choice, Dispatcher, Execute, Refuted, execute
from .gpu.driver import Devices
from .interface import NamedCall, SavedVariant
from .loaded import best_arch, require_kind
from .manifest import ARRAYS
from .model import ArrayModel
from .native.pool import checked_threads, default_threads
from .report import Report
from .runner import Seeds

_WRONG_GUESS = (
    "it takes sizes that depend on data not to broadcast, and here they do not fit: {error}"
)


def load(path: str | os.PathLike[str], threads: int | None = None) -> "SavedModel":
    """Load what `save` wrote. The file holds machine code: trust it as you would a program.

    Args:
        path: The file. It is read whole, so the model does not depend on it afterwards.
        threads: By default the least of the physical cores that the process may use, its
            CPU quota and OMP_NUM_THREADS.
    """
    with opened(path) as saved:
        return SavedModel(saved, threads)


@contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[archive.Archive]:
    """Read a file that `save` wrote, and name it in the block's errors. None of its code runs."""
    require_supported()
    filetypes.require(name := os.fsdecode(path), [filetypes.FileType.SAVED], "load")
    try:
        with open(name, "rb") as file:
            saved = read_archive(file)
        require_kind(saved, ARRAYS)
        yield saved
    except (OSError, ValueError, ModelError) as error:
        reason = getattr(error, "strerror", None) or error
        raise ModelError(f"cannot load {name!r}: {reason}") from None


def save(saved: archive.Archive, path: str | os.PathLike[str], threads: int) -> None:
    with replacing(path) as file:
        archive.write(saved, file, threads)


def pickled(saved: archive.Archive, threads: int | None) -> tuple[bytes, int | None]:
    """Return the arguments of `unpickled`."""
    archive.write(saved, file := io.BytesIO(), threads or 1)
    return file.getvalue(), threads


def unpickled(
    data: bytes, threads: int | None, entropy: Callable[[], int] | None = None
) -> "SavedModel":
    """Pickles name this function. The machine that reads one may have fewer cores."""
    require_supported()
    threads = threads and min(threads, default_threads())
    return SavedModel(read_archive(io.BytesIO(data)), threads, entropy=entropy)


class Uncovered(InputError):
    """No saved program is for the call."""


@dataclass(frozen=True)
class _SavedVariants(Dispatcher[SavedVariant]):
    variants: Sequence[SavedVariant]

    def candidates(self) -> Sequence[SavedVariant]:
        return self.variants

    def miss(self, request: NamedCall, refuted: Refuted) -> Choice:
        """A variant that takes the arguments only after a conversion is the second choice."""
        if choice := self.find(loose := request._replace(loosely=True), refuted):
            return choice
        given = ", ".join(f"{name}: {forms.shown(x)}" for name, x in request.arguments.items())
        reasons = {
            each: _WRONG_GUESS.format(error=refuted[each]) if each in refuted else each.match(loose)
            for each in self.variants
        }
        raise Uncovered(
            f"no saved program covers ({given}), and a loaded model does not compile. Before "
            "saving, use `dynamic` or make such a call. It has programs for"
            + "".join(f"\n  {variant}\n    but {why}" for variant, why in reasons.items())
        )


class SavedModel(ArrayModel):
    """What `strop.load` gives. It takes and gives numpy arrays, and never compiles."""

    @fork_waits()
    def __init__(
        self,
        saved: archive.Archive,
        threads: int | None,
        devices: Devices | None = None,
        entropy: Callable[[], int] | None = None,
    ) -> None:
        require_kind(saved, ARRAYS)
        self._saved, self._threads, self._devices, self._entropy = saved, threads, devices, entropy
        count, self._seeds = checked_threads(threads), Seeds(entropy)
        with archive.parsing():
            model, (entries,) = saved.model, saved.segments
            if not entries:
                raise ValueError("it has no program")
            edges = Edges(**model["edges"]) if "edges" in model else None
            super().__init__(model["positional"], model["output_names"], edges)
            self._ignored, self._metadata = set(model["ignored"]), dict(model["metadata"])
            arrays, state = [x.copy() for x in saved.arrays], forms.decode_all(model["state"])
            self._state = {key: pytree.filler(spec)(arrays) for key, spec in state.items()}
            defaults = forms.decode_all(model["defaults"])
            self._variants = [
                SavedVariant(entry, count, self._seeds, devices, defaults, self._state)
                for entry in best_arch(entries)
            ]
        self._dispatcher = _SavedVariants(self._variants)
        self._lock = new_lock() if self._state else nullcontext()

    @property
    def metadata(self) -> Mapping[str, str]:
        """An ONNX model's `metadata_props`."""
        return MappingProxyType(self._metadata)

    @property
    def input_names(self) -> list[str]:
        """The arguments that its first variant takes."""
        return list(self._edges.inputs if self._edges else self._variants[0].interface.arguments)

    @property
    def output_names(self) -> list[str]:
        """The names that `run` takes, for its first variant."""
        return list(self._output_names or forms.named_results(self._variants[0].interface.result))

    @property
    def signatures(self) -> list[str]:
        """For each variant, the calls that it covers, as text."""
        return [str(variant) for variant in self._variants]

    @property
    def report(self) -> Report:
        """The kernels of its last variant."""
        return Report(list(self._variants[-1].program.kernels), 0, [], 1)

    def __repr__(self) -> str:
        return f"<saved strop model for {' or '.join(self.signatures)}>"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, with every arch that it came with and its present state."""
        save(self._snapshot(), path, 1)

    def _call(
        self, arguments: Sequence[Any], keywords: Mapping[str, Any], run: Execute = execute
    ) -> Any:
        named = dict(zip(self._positional, arguments, strict=False))
        if len(named) < len(arguments) or not named.keys().isdisjoint(keywords):
            got = f"{len(arguments)} by position and {list(keywords)} by name"
            raise Uncovered(f"the model takes the inputs {self._positional}, but got {got}")
        named |= {name: x for name, x in keywords.items() if name not in self._ignored}
        with self._lock:
            return self._dispatcher.run(NamedCall(named, loosely=False), run)

    def _snapshot(self) -> archive.Archive:
        arrays: list[np.ndarray] = []

        def kept(x: Any) -> pytree.Leaf:
            arrays.append(np.array(x))
            return pytree.Leaf(len(arrays) - 1)

        with self._lock:
            state = {
                key: forms.encode(forms.spec_of(value, kept)) for key, value in self._state.items()
            }
        return replace(self._saved, model={**self._saved.model, "state": state}, arrays=arrays)

    def _on(self, devices: Devices | None) -> Self:
        """Return the same programs with a copy of the state, to run through that driver."""
        return type(self)(self._snapshot(), self._threads, devices, self._entropy)

    def __copy__(self) -> Self:
        return self._on(self._devices)

    def __deepcopy__(self, memo: Any) -> Self:
        return self._on(self._devices)

    def __reduce__(self) -> tuple[Any, ...]:
        return unpickled, pickled(self._snapshot(), self._threads)
