"""Keep a model's programs under its source's key, as it compiles them."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import numpy as np

from strop.converters import registry
from strop.errors import StropError
from strop.jit.cache.folder import Folder
from strop.jit.cache.keys import digest
from strop.jit.cache.snapshots import Snapshot
from strop.jit.recordings import Recording, Unfit, record
from strop.support import pytree

T = TypeVar("T")
# Other operators may have definitions that are neither in the source nor in a package that we know.
_TORCH_DOMAINS = ("aten::", "prim::")


class Kept(NamedTuple):
    recording: Recording
    model: Any  # as an archive has it
    notes: Mapping[str, Any]  # what else has been asked of the source


class Recorder:
    """It holds no file, and of the snapshot only what the programs may come to depend on."""

    def __init__(self, folder: Folder, key: str, kept: Kept | None) -> None:
        self._folder, self._key, self._kept = folder, key, kept
        self._notes = dict(kept.notes if kept else {})
        self._locate: Callable[[np.ndarray], str | None] | None = None
        self._digests: dict[str, str] = {}
        self._count = 0  # of the variants that it has seen

    def compiled(self, jit: Any, snapshot: Snapshot) -> None:
        """Learn which of the snapshot's tensors is which of those that the frontend has read."""
        places = frozenset(snapshot.tensors)
        with suppress(StropError, OSError):
            if snapshot.framework == "torch":
                snapshot.check()
                self._locate = lambda x: name if (name := digest(x)) in places else None
                return
            stored = {
                name: x
                for name, x in jit.source.stored_tensors().items()
                if name in places and snapshot.size(name) == x.nbytes  # else the file packs it
            }
            self._digests = {name: snapshot.digest(name) for name in places - stored.keys()}
            snapshot.check()
            names = {id(x): name for name, x in stored.items()}
            self._locate = lambda x: names.get(id(x))

    def update(self, model: Any) -> None:
        """Keep the model's variants, if there are new ones."""
        every = model._all_variants()
        count = sum(len(variants.compiled) for variants in every)
        if self._locate is None or count == self._count:
            return
        self._count = count
        with suppress(Unfit, StropError):
            if not registry.is_stock():
                self._locate = None  # that may change back
                return
            source = every[0].source
            described = model._describe()
            keeps_tables = (
                _check_torch(model) if source.framework == "torch" else _check_onnx(source)
            )
            variants = [(variant, each.encoded()) for variant, each in described.variants]
            recording = record(variants, self._locate, self._digests, keeps_tables)
            self._store(Kept(recording, described.model(), {}))

    def note(self, name: str, make: Callable[[], T]) -> T:
        """Return something that the source's structure decides, which the cache may know."""
        if name not in self._notes:
            self._notes[name] = make()
            if self._kept:
                self._store(self._kept)
        return self._notes[name]

    def _store(self, kept: Kept) -> None:
        self._kept = kept._replace(notes=dict(self._notes))
        self._folder.store(self._key, self._kept)


def _check_onnx(source: Any) -> bool:
    """Raise unless a saved model can stand in for it. Return whether its tables may be kept."""
    if source.edges:  # their vocabularies are learned
        raise Unfit
    return not source.learns_in_attributes()


def _check_torch(model: Any) -> bool:
    """Like `_check_onnx`. A frozen module's weights have no names, and so look like tables."""
    every = model._all_variants()
    if len(every) != 1 or len(every[0].compiled) != 1 or model.report.fallbacks:
        raise Unfit
    source, (variant,) = every[0].source, every[0].compiled
    inputs, outputs = variant.program.inputs, variant.program.outputs
    result = pytree.flatten(variant.pack([*map(np.array, range(len(outputs)))]), [])
    if not (
        variant.goes_by_shapes
        and not source.graph.state
        and not getattr(model._capture.original, "training", False)  # it may come with a warning
        and [x.name for x in inputs] == [x.name for x in source.graph.parameters]
        and all(x.dtype.isbuiltin == 1 for x in inputs + outputs)
        and all(schema.startswith(_TORCH_DOMAINS) for schema in source.count_operators()[0])
        and all(_is_exact(part) for _, part in pytree.walk(result))
    ):
        raise Unfit
    return False


def _is_exact(part: pytree.Spec) -> bool:
    """Return whether a saved model gives this part of a result just as the source does."""
    return isinstance(part, pytree.Leaf) or part.kind in (list, tuple, dict)
