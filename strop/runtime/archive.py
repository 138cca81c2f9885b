"""Programs as bytes: an uncompressed zip of a manifest and blobs, as docs/format.md specifies."""

import hashlib
import json
import struct
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from io import RawIOBase
from typing import IO, Any, TypeAlias

import numpy as np
from msgspec.structs import asdict

from strop.errors import ModelError

from .manifest import (
    Manifest,
    StoredArray,
    StoredDeviceCode,
    StoredEntry,
    StoredGuard,
    StoredProgram,
    checked,
    to_json,
)
from .native.executable import load_constants
from .native.memory import aligned
from .program import ALIGNMENT, DeviceCode, Program
from .value_guards import ValueGuard

VERSION = 1
MANIFEST = "strop.json"
_HEADER = struct.Struct("<26xHH")  # a member's, up to the lengths of its name and its extra field
_SEAL_BYTES = 8
_PADDING, _ZIP64_BYTES = 0xD935, 20  # the extra field that aligns a member, and the one for sizes

Bytes: TypeAlias = bytes | memoryview | np.ndarray


@dataclass(frozen=True)
class Entry:
    """A program, with what it takes to call it."""

    program: Program
    demands: Mapping[int, ValueGuard]  # by the position of the input
    is_random: bool  # then its last input is a seed
    interface: Any  # JSON: how a call's values become its inputs, and its outputs the result


@dataclass(frozen=True)
class Archive:
    kind: str  # what the interfaces mean
    segments: Sequence[Sequence[Entry]]  # the variants of each, in the order in which to try them
    model: Any = None  # JSON: what all the interfaces share
    arrays: Sequence[np.ndarray] = ()  # which `model` refers to


def write(archive: Archive, file: IO[bytes], threads: int = 1) -> None:
    """Write to the start of a file that can seek and read. The threads prepare the weights."""
    with zipfile.ZipFile(file, "w") as container:
        writer = _BlobWriter(container, file, threads)
        segments = [[writer.entry(entry) for entry in entries] for entries in archive.segments]
        arrays = [writer.array(x) for x in archive.arrays]
        manifest = Manifest(VERSION, archive.kind, segments, archive.model, arrays, sealed=True)
        container.writestr(zipfile.ZipInfo(MANIFEST), to_json(manifest))
        container.comment = bytes(_SEAL_BYTES)
    file.write(seal(file, container.infolist()))


def seal(file: Any, members: Sequence[zipfile.ZipInfo]) -> bytes:
    """Return the checksum of all but the members' contents, and seek to its place at the end."""
    checksum, position = 0, 0
    for info in members:
        start = _start(file, info)
        file.seek(position)
        checksum = zlib.crc32(file.read(max(0, start - position)), checksum)
        position = start + info.file_size
    end = file.seek(0, 2) - _SEAL_BYTES
    file.seek(position)
    return b"%08x" % zlib.crc32(file.read(max(0, end - position)), checksum)


def _start(file: Any, info: zipfile.ZipInfo) -> int:
    """Return where a member's content starts."""
    file.seek(info.header_offset)
    return info.header_offset + _HEADER.size + sum(_HEADER.unpack(file.read(_HEADER.size)))


def read(data: Bytes) -> Archive:
    """Return what was written. The weights are views of the data, if that is aligned."""
    with parsing():
        reader = _BlobReader(np.frombuffer(data, np.uint8))
        fields = json.loads(reader.member(MANIFEST).tobytes())
        if (version := fields["version"]) != VERSION:
            raise ModelError(
                f"the saved model has format version {version}, and this strop reads version "
                f"{VERSION}: upgrade strop"
            )
        if fields.get("sealed"):
            reader.check_seal()
        manifest = checked(fields)
        segments = [[reader.entry(entry) for entry in each] for each in manifest.segments]
        arrays = [reader.array(x) for x in manifest.arrays]
        return Archive(manifest.kind, segments, manifest.model, arrays)


@contextmanager
def parsing() -> Iterator[None]:
    """Blame the file for whatever goes wrong while making sense of it."""
    try:
        yield
    except (
        zipfile.BadZipFile,
        struct.error,
        AttributeError,
        OverflowError,
        LookupError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise ModelError(f"the saved model is truncated, damaged or not strop's: {error}") from None


class _BlobWriter:
    def __init__(self, container: zipfile.ZipFile, file: IO[bytes], threads: int) -> None:
        self._container, self._file, self._threads = container, file, threads
        self._names: dict[bytes, str] = {}

    def blob(self, data: bytes | np.ndarray) -> str:
        """Store the bytes, unless they are stored already, and return the member's name."""
        flat = data if isinstance(data, bytes) else data.reshape(-1).view(np.uint8).data
        if (digest := hashlib.sha256(flat).digest()) not in self._names:
            name = self._names[digest] = f"blobs/{len(self._names)}"
            start = self._file.tell() + _HEADER.size + len(name) + 4 + _ZIP64_BYTES
            info, padding = zipfile.ZipInfo(name), -start % ALIGNMENT
            info.extra = struct.pack("<HH", _PADDING, padding) + bytes(padding)
            with self._container.open(info, "w", force_zip64=True) as member:
                member.write(flat)
        return self._names[digest]

    def array(self, x: np.ndarray) -> StoredArray:
        return StoredArray(x.dtype, x.shape, self.blob(x.tobytes()))

    def entry(self, entry: Entry) -> StoredEntry:
        guards = [
            StoredGuard(**asdict(self.array(guard.example)), input=position, free=guard.free)
            for position, guard in entry.demands.items()
        ]
        return StoredEntry(self._program(entry.program), guards, entry.is_random, entry.interface)

    def _program(self, program: Program) -> StoredProgram:
        return StoredProgram(
            code=self.blob(program.code),
            triple=program.triple,
            features=sorted(program.features),
            inputs=program.inputs,
            outputs=program.outputs,
            constants=[self.blob(x) for x in load_constants(program, self._threads)],
            checks=program.checks,
            kernels=program.kernels,
            slots=program.slots,
            device=self._device_code(program.device) if program.device else None,
        )

    def _device_code(self, code: DeviceCode) -> StoredDeviceCode:
        llvm_ir, image = self.blob(code.llvm_ir.encode()), self.blob(code.image)
        return StoredDeviceCode(code.kind, code.arch, llvm_ir, image, code.threads)


class _BlobReader:
    def __init__(self, data: np.ndarray) -> None:
        self._data, self._members = data, dict[str, np.ndarray]()
        with zipfile.ZipFile(_AsFile(data)) as container:
            self._directory = {info.filename: info for info in container.infolist()}

    def member(self, name: str) -> np.ndarray:
        if name not in self._members:
            info = self._directory[name]
            start = _start(_AsFile(self._data), info)
            content = self._data[start : start + info.file_size]
            if content.size != info.file_size or zlib.crc32(content.data) != info.CRC:
                raise ValueError(f"{name} does not match its checksum")
            if content.ctypes.data % ALIGNMENT:
                content, stored = aligned(content.size), content
                content[:] = stored
            self._members[name] = content
        return self._members[name]

    def check_seal(self) -> None:
        found = seal(_AsFile(self._data), list(self._directory.values()))
        if found != self._data[-_SEAL_BYTES:].tobytes():
            raise ValueError("its directory does not match its checksum")

    def array(self, x: StoredArray) -> np.ndarray:
        return self.member(x.values).view(x.dtype).reshape(x.shape)

    def entry(self, entry: StoredEntry) -> Entry:
        guards = {each.input: ValueGuard(self.array(each), each.free) for each in entry.demands}
        return Entry(self._program(entry.program), guards, entry.random, entry.interface)

    def _program(self, program: StoredProgram) -> Program:
        return Program(
            code=self.member(program.code).tobytes(),
            triple=program.triple,
            features=frozenset(program.features),
            inputs=program.inputs,
            outputs=program.outputs,
            constants=tuple(map(self.member, program.constants)),
            checks=program.checks,
            kernels=program.kernels,
            slots=program.slots,
            device=self._device_code(program.device) if program.device else None,
        )

    def _device_code(self, code: StoredDeviceCode) -> DeviceCode:
        llvm_ir, image = self.member(code.llvm_ir).tobytes(), self.member(code.image).tobytes()
        return DeviceCode(code.kind, code.arch, llvm_ir.decode(), image, code.threads)


class _AsFile(RawIOBase):
    """Lets `zipfile` read the directory. `BytesIO` would copy all the weights."""

    def __init__(self, data: np.ndarray) -> None:
        self._data, self._position = data, 0

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(0, offset + (0, self._position, self._data.size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        part = self._data[self._position : self._position + len(buffer)]
        buffer[: part.size] = part.data
        self._position += part.size
        return part.size
