"""`strop.load`, and the model that it gives."""

import io
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from strop.errors import InputError, ModelError
from strop.runtime.report import Profile, Report, record
from strop.support import filetypes
from strop.support.files import replacing
from strop.support.locks import fork_waits, new_lock
from strop.support.platforms import require_supported

from . import archive, forms
from .archive_reader import read_archive
from .gpu.driver import Devices
from .interface import Bound, SavedVariant
from .loaded import LoadedProgram, best_arch, require_kind
from .manifest import ARRAYS
from .native.pool import checked_threads, default_threads
from .program import CheckFailed
from .repeats import Repeats, key_of
from .runner import is_wrong_guess
from .seeds import Seeds

_WRONG_GUESS = (
    "it takes sizes that depend on data not to broadcast, and here they do not fit: {error}"
)


def load(path: str | os.PathLike[str], threads: int | None = None) -> "SavedModel":
    """Load what `save` wrote. The file holds machine code: trust it as you would a program.

    Args:
        path: The file. It is read whole, so the model does not depend on it afterwards.
        threads: By default the least of the CPU affinity, the container's quota and
            OMP_NUM_THREADS.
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


class SavedModel:
    """Takes and gives numpy arrays, and never compiles. Any number of threads may call one."""

    @fork_waits()
    def __init__(
        self,
        saved: archive.Archive,
        threads: int | None,
        devices: Devices | None = None,
        entropy: Callable[[], int] | None = None,
    ) -> None:
        require_kind(saved, ARRAYS)
        self._saved, self._threads, self._entropy = saved, threads, entropy
        count, seeds = checked_threads(threads), Seeds(entropy)
        with archive.parsing():
            model, (entries,) = saved.model, saved.segments
            if not entries:
                raise ValueError("it has no program")
            self._variants = [
                SavedVariant(LoadedProgram(entry, count, seeds, devices), model["defaults"])
                for entry in best_arch(entries)
            ]
            self._positional, self._ignored = list(model["positional"]), set(model["ignored"])
            self._output_names, self._metadata = model["output_names"], dict(model["metadata"])
            arrays = [x.copy() for x in saved.arrays]
            self._state = {key: forms.filler(form)(arrays) for key, form in model["state"].items()}
        self._devices, self._repeats = devices, Repeats()
        self._lock = new_lock() if self._state else nullcontext()

    @property
    def metadata(self) -> Mapping[str, str]:
        """An ONNX model's `metadata_props`."""
        return MappingProxyType(self._metadata)

    @property
    def input_names(self) -> list[str]:
        """The arguments that its first variant takes."""
        return list(self._variants[0].arguments)

    @property
    def output_names(self) -> list[str]:
        """The names that `run` takes, for its first variant."""
        result = self._variants[0].loaded.entry.interface["result"]
        return list(self._output_names or forms.named_results(result))

    @property
    def signatures(self) -> list[str]:
        """For each variant, the calls that it covers, as text."""
        return [str(variant) for variant in self._variants]

    @property
    def report(self) -> Report:
        return Report(list(self._variants[-1].loaded.program.kernels), 0, [], 1)

    def __repr__(self) -> str:
        return f"<saved strop model for {' or '.join(self.signatures)}>"

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        if keywords:
            rest = self._positional[len(arguments) : len(arguments) + len(keywords)]
            if keywords.keys() != set(rest):
                return self._call(arguments, keywords, self._run)
            arguments = (*arguments, *[keywords[name] for name in rest])
        if repeat := self._repeats.get(key_of(arguments)):
            return repeat(arguments)

        def noting(variant: SavedVariant, call: Bound) -> Any:
            if variant.is_plain:
                run, pack, plan = variant.loaded.executable.run, variant.pack, call.plan
                self._repeats.note(arguments, call.arrays, lambda arrays: pack(run(plan, arrays)))
            return self._run(variant, call)

        return self._call(arguments, {}, noting)

    def run(self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any]) -> list[Any]:
        """Return the named outputs, or all, as onnxruntime's `InferenceSession.run` does."""
        try:
            result = self(**input_feed)
        except TypeError:
            forms.require_feed(input_feed)
            raise
        if (names := self._output_names) is None:
            named = forms.named_outputs(result)
            return forms.select_outputs(output_names, list(named), list(named.values()))
        return forms.select_outputs(output_names, names, [*result] if names[1:] else [result])

    def profile(self, /, *arguments: Any, **keywords: Any) -> Profile:
        """Call the model, and return how long each kernel takes."""
        profile = Profile([], [])

        def timing(variant: SavedVariant, call: Bound) -> Any:
            record(profile, variant.loaded, call.plan, call.arrays)
            return self._run(variant, call)

        self._call(arguments, keywords, timing)
        return profile

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, with every arch that it came with and its present state."""
        save(self._snapshot(), path, 1)

    def _run(self, variant: SavedVariant, call: Bound) -> Any:
        return variant.run(call, self._state)

    def _call(
        self,
        arguments: Sequence[Any],
        keywords: Mapping[str, Any],
        run: Callable[[SavedVariant, Bound], Any],
    ) -> Any:
        named, reasons = self._named(arguments, keywords), {}
        with self._lock:
            for loosely, variant in ((x, each) for x in (False, True) for each in self._variants):
                try:
                    call = variant.bind(named, self._state, loosely)
                except InputError as error:
                    reasons[variant] = str(error)
                    continue
                try:
                    return run(variant, call)
                except CheckFailed as error:
                    if not is_wrong_guess(error, variant.guesses):
                        raise
                    reasons[variant] = _WRONG_GUESS.format(error=error)
        given = ", ".join(f"{name}: {forms.shown(value)}" for name, value in named.items())
        raise InputError(
            f"no saved program covers ({given}), and a loaded model does not compile. Before "
            "saving, use `dynamic` or make such a call. It has programs for"
            + "".join(f"\n  {variant}\n    but {why}" for variant, why in reasons.items())
        )

    def _named(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
        named = dict(zip(self._positional, arguments, strict=False))
        if len(named) < len(arguments) or not named.keys().isdisjoint(keywords):
            got = f"{len(arguments)} by position and {list(keywords)} by name"
            raise InputError(f"the model takes the inputs {self._positional}, but got {got}")
        return named | {name: x for name, x in keywords.items() if name not in self._ignored}

    def _snapshot(self) -> archive.Archive:
        arrays: list[np.ndarray] = []

        def kept(x: Any) -> forms.Leaf:
            arrays.append(np.array(x))
            return forms.Leaf(len(arrays) - 1)

        with self._lock:
            state = {key: forms.form_of(value, kept) for key, value in self._state.items()}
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
