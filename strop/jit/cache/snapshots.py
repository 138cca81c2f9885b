"""A source as bytes: enough to tell its structure from any other's, and to read its tensors."""

import hashlib
import io
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from strop.frontends import is_onnx
from strop.frontends.external import external_file
from strop.frontends.serialized import Serialized
from strop.support.filetypes import FileType, identify

from . import layouts
from .contents import Contents, InMemory, contents_of, read
from .layouts import Extent

_CHUNK = 1 << 20
_MOST_FILES = 16  # of external data. Each may stay open
_HAS_LOCATION = b"\x0a\x08location"  # in protobuf's encoding, the key of an external tensor's file


@dataclass(frozen=True)
class Snapshot:
    framework: str
    structure: str  # a digest of all but the elements of `tensors`
    # ONNX's are known by their names. TorchScript's are known by their digests, and `structure`
    # covers those.
    tensors: Mapping[str, Extent]
    files: Mapping[str, Contents]  # by location. The model's own is ""

    def size(self, name: str) -> int:
        start, size, location = self.tensors[name]
        return self.files[location].size - start if size is None else size

    def read_into(self, name: str, buffer: np.ndarray) -> None:
        start, _, location = self.tensors[name]
        self.files[location].read_into(buffer, start)

    def digest(self, name: str) -> str:
        start, _, location = self.tensors[name]
        return _digest(self.files[location], start, self.size(name))

    def check(self) -> None:
        """Raise if a file has been written to."""
        for file in self.files.values():
            file.check()

    def again(self) -> "Snapshot | None":
        """Return the same files as they are now, unless they have another structure."""
        files = {location: file.again() for location, file in self.files.items()}
        try:
            if self.framework == "torch":
                now: Snapshot | None = _of_torchscript(files[""])
            else:
                now = _of_onnx(files[""], lambda name, _: files[name])
        except Exception:  # of any kind: it may be anything by now
            return None
        return now if now and now.structure == self.structure else None

    def restored(self) -> Any:
        """Return the model as it was."""
        model = self._parsed(read(self.files[""], 0, self.files[""].size))
        self.check()
        return model

    def _parsed(self, content: np.ndarray) -> Any:
        self.check()
        if self.framework == "torch":
            import torch

            return torch.jit.load(io.BytesIO(content.data), map_location="cpu")
        from onnx.external_data_helper import ExternalDataInfo

        from strop.frontends.onnx.parser import parse
        from strop.frontends.onnx.protos import external_tensors

        model = parse(content.tobytes())
        for tensor in external_tensors(model) if len(self.files) > 1 else ():
            stored = ExternalDataInfo(tensor)
            file, start = self.files[stored.location], stored.offset or 0
            size = file.size - start if stored.length is None else stored.length
            tensor.raw_data = read(file, start, size).tobytes()
            tensor.ClearField("data_location")
            tensor.ClearField("external_data")
        return model


def take(source: Any) -> Snapshot | None:
    """Return None unless the source is binary ONNX or a TorchScript file that can be read."""
    try:
        if isinstance(source, Serialized):
            return _of_onnx(InMemory(source.content), None)
        if not isinstance(source, str | os.PathLike):
            return _of_onnx(InMemory(source.SerializeToString()), None) if is_onnx(source) else None
        form = identify(path) if (path := Path(source)).is_file() else None
        if form is FileType.TORCHSCRIPT:
            return _of_torchscript(contents_of(path))
        if form is not FileType.ONNX:
            return None
        return _of_onnx(
            contents_of(path), lambda name, n: contents_of(external_file(path, name), n)
        )
    except Exception:  # compiling it will say what is wrong, if anything is
        return None


def _of_onnx(own: Contents, other: Callable[[str, int], Contents] | None) -> Snapshot | None:
    """`other` opens an external file, which is one of so many."""
    with own.stream() as file:
        tensors = dict(found := [*layouts.of_onnx(file)])
        external = [each.location for each in tensors.values() if each.location]
        structure, locations = hashlib.sha256(), 0
        for gap in _gaps(file, [each for each in tensors.values() if not each.location]):
            structure.update(gap)
            locations += gap.count(_HAS_LOCATION)
    if len(tensors) < len(found) or locations != len(external):  # some are in subgraphs
        return None
    if (count := len({*external})) > (_MOST_FILES if other else 0):
        return None
    others = {name: other(name, count) for name in {*external} if other}
    snapshot = Snapshot("onnx", structure.hexdigest(), tensors, others | {"": own})
    is_whole = all(
        0 <= start <= start + snapshot.size(name) <= snapshot.files[location].size
        for name, (start, _, location) in tensors.items()
    )
    return snapshot if is_whole else None


def _of_torchscript(own: Contents) -> Snapshot:
    with own.stream() as file:
        members = layouts.of_zip(file)
        digests = [_digest(own, start, size or 0) for start, size, _ in members]
        structure = hashlib.sha256(b"".join([*_gaps(file, members), *map(str.encode, digests)]))
    return Snapshot(
        "torch", structure.hexdigest(), dict(zip(digests, members, strict=True)), {"": own}
    )


def _gaps(file: IO[bytes], extents: Sequence[Extent]) -> Iterator[bytes]:
    """Yield what lies before, between and after them."""
    file.seek(0)
    for start, size, _ in sorted(extents):
        yield file.read(max(0, start - file.tell()))
        file.seek(start + (size or 0))
    yield file.read()


def _digest(file: Contents, start: int, size: int) -> str:
    digest, buffer = hashlib.sha256(), np.empty(min(size, _CHUNK), np.uint8)
    for done in range(0, size, _CHUNK):
        file.read_into(part := buffer[: size - done], start + done)
        digest.update(part.data)
    return digest.hexdigest()
