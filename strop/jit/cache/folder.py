"""The files of a cache: an archive per program, and its large weights under their digests."""

import os
import zlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import numpy as np

from strop.errors import ModelError, StropError, warn
from strop.lowering.target import Target
from strop.runtime import archive
from strop.runtime.native.executable import load_constants
from strop.runtime.native.memory import aligned
from strop.runtime.program import Program
from strop.support.files import replacing

from . import keys
from .keys import digest

if TYPE_CHECKING:
    from strop.mhlo_builder.stablehlo.writer import Module

_KIND = "cache"
_LARGE = 16 << 10  # bytes from which a weight has a file of its own
# By their digests, so that programs with the same weights hold one copy.
_held: WeakValueDictionary[str, np.ndarray] = WeakValueDictionary()


class Folder:
    def __init__(self, path: Any) -> None:
        if not isinstance(path, str | os.PathLike) or not str(path) or "\0" in str(path):
            raise StropError(f"cache_dir must be the path of a folder, not {path!r}")
        self.path = Path(os.path.expanduser(path)).absolute()

    @staticmethod
    def identify(module: "Module", target: Target) -> tuple[str, dict[str, np.ndarray]]:
        """Return a key of all that lowering sees, and the weights by their digests."""
        digests = [*map(digest, module.weights.values())]
        weights = dict(zip(digests, module.weights.values(), strict=True))
        return keys.key(target, module.text(), digests), weights

    def load(self, key: str, weights: Mapping[str, np.ndarray]) -> tuple[Program, Any] | None:
        """Return a program and its notes, or None if they are missing or damaged.

        `weights` are those that the caller holds already, by their digests.
        """
        try:
            stored = archive.read(_read(self.path / f"{key}.program"))
            if stored.kind != f"{_KIND} {key}":
                return None
            ((entry,),) = stored.segments
            program, interface = entry.program, entry.interface
            constants = list(program.constants)
            for position, name, checksum, is_packed in interface["large"]:
                own = None if is_packed else weights.get(name)  # only packed ones must be aligned
                constants[position] = self._weight(name, checksum) if own is None else own
        except (ModelError, OSError):
            return None
        return replace(program, constants=tuple(constants)), interface["notes"]

    def store(self, key: str, program: Program, threads: int, notes: Any = None) -> Program:
        """Keep the program and some JSON, or warn. Return it with its weights packed and shared."""
        constants = load_constants(program, threads)
        packed = len(constants) - len(program.constants)
        names = {n: digest(x) for n, x in enumerate(constants) if x.nbytes >= _LARGE}
        for n in names.keys() & range(packed):
            constants[n] = _held.setdefault(names[n], constants[n])
        program = replace(program, constants=tuple(constants), preparation=None)
        small = tuple(np.empty(0, np.uint8) if n in names else x for n, x in enumerate(constants))
        try:
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            large = [
                (n, name, self._store_weight(name, constants[n]), n < packed)
                for n, name in names.items()
            ]
            interface = {"large": large, "notes": notes}
            entry = archive.Entry(replace(program, constants=small), {}, False, interface)
            with replacing(self.path / f"{key}.program") as file:
                archive.write(archive.Archive(f"{_KIND} {key}", [[entry]]), file)
        except (OSError, StropError) as error:
            message = f"cannot keep the program in the cache_dir {str(self.path)!r}: {error}"
            warn(message)
        return program

    def _weight(self, name: str, checksum: int) -> np.ndarray:
        if (held := _held.get(name)) is not None:
            return held
        content = _read(self.path / f"{name}.weight")
        if zlib.crc32(content.data) != checksum:
            raise ModelError(f"the weight {name} is damaged")
        return _held.setdefault(name, content)

    def _store_weight(self, name: str, array: np.ndarray) -> int:
        """Write it unless a sound copy is there, and return its checksum."""
        path, content = self.path / f"{name}.weight", array.reshape(-1).view(np.uint8)
        if not (path.is_file() and np.array_equal(_read(path), content)):
            with replacing(path) as file:
                file.write(content.data)
        return zlib.crc32(content.data)


def _read(path: Path) -> np.ndarray:
    """Not a mapping: whatever happens to the folder later must not reach a running model."""
    with path.open("rb") as file:
        content = aligned(os.fstat(file.fileno()).st_size)
        return content[: file.readinto(content.data)]
