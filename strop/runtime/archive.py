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

from strop.errors import ModelError
from strop.support.arrays import dtype_named

from .manifest import check
from .native.executable import load_constants
from .native.memory import aligned
from .program import ALIGNMENT, Check, DeviceCode, Input, Kernel, Output, Program, is_joined
from .value_guards import ValueGuard

VERSION = 5
MANIFEST = "strop.json"
_HEADER = struct.Struct("<26xHH")  # a member's, up to the lengths of its name and its extra field
_SEAL_BYTES = 8
_PADDING, _ZIP64_BYTES = 0xD935, 20  # the extra field that aligns a member, and the one for sizes

Bytes: TypeAlias = bytes | memoryview | np.ndarray


@dataclass(frozen=True)
class Entry:
    """A program, with what it takes to call it."""

    program: Program
    value_guards: Mapping[int, ValueGuard]  # by the position of the input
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
        manifest = {
            "version": _version(archive),
            "kind": archive.kind,
            "sealed": True,
            "model": archive.model,
            "arrays": [writer.array(x) for x in archive.arrays],
            "segments": segments,
        }
        container.writestr(zipfile.ZipInfo(MANIFEST), json.dumps(manifest, allow_nan=False))
        container.comment = bytes(_SEAL_BYTES)
    file.write(seal(file, container.infolist()))


def _version(archive: Archive) -> int:
    """Return the oldest version whose readers understand all of the archive."""
    programs = [entry.program for entries in archive.segments for entry in entries]
    if any(program.device and program.device.kind == "opencl" for program in programs):
        return 5
    if any(program.calls_blas for program in programs):
        return 4
    if any(is_joined(program.code) for program in programs):
        return 3
    return 2 if "edges" in (archive.model or ()) else 1


def seal(file: Any, members: Sequence[zipfile.ZipInfo]) -> bytes:
    """Return the checksum of all but the members' contents, and seek to its place at the end."""
    checksum, position = 0, 0
    for info in members:
        start = member_start(file, info)
        file.seek(position)
        checksum = zlib.crc32(file.read(max(0, start - position)), checksum)
        position = start + info.file_size
    end = file.seek(0, 2) - _SEAL_BYTES
    file.seek(position)
    return b"%08x" % zlib.crc32(file.read(max(0, end - position)), checksum)


def member_start(file: Any, info: zipfile.ZipInfo) -> int:
    """Return where a member's content starts."""
    file.seek(info.header_offset)
    return info.header_offset + _HEADER.size + sum(_HEADER.unpack(file.read(_HEADER.size)))


def read(data: Bytes) -> Archive:
    """Return what was written. The weights are views of the data, if that is aligned."""
    with parsing():
        reader = _BlobReader(np.frombuffer(data, np.uint8))
        manifest = json.loads(reader.member(MANIFEST).tobytes())
        if (version := manifest["version"]) not in range(1, VERSION + 1):
            raise ModelError(
                f"the saved model has format version {version}, and this strop reads up to "
                f"{VERSION}: upgrade strop"
            )
        if manifest.get("sealed"):
            reader.check_seal()
        check(manifest)
        segments = [[reader.entry(entry) for entry in each] for each in manifest["segments"]]
        arrays = [reader.array(x) for x in manifest.get("arrays", ())]
        return Archive(manifest["kind"], segments, manifest.get("model"), arrays)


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

    def array(self, x: np.ndarray) -> dict[str, Any]:
        return {"dtype": x.dtype.name, "shape": x.shape, "values": self.blob(x.tobytes())}

    def entry(self, entry: Entry) -> dict[str, Any]:
        value_guards = [
            {"input": position, **self.array(guard.example), "free": guard.free}
            for position, guard in entry.value_guards.items()
        ]
        return {
            "program": self._program(entry.program),
            "demands": value_guards,
            "random": entry.is_random,
            "interface": entry.interface,
        }

    def _program(self, program: Program) -> dict[str, Any]:
        device = program.device
        return {
            "code": self.blob(program.code),
            "triple": program.triple,
            "features": sorted(program.features),
            "inputs": [
                {"name": x.name, "dtype": x.dtype.name, "shape": x.shape} for x in program.inputs
            ],
            "outputs": [
                {
                    "dtype": x.dtype.name,
                    "rank": x.rank,
                    "sized_by_data": x.sized_by_data,
                    "updates": x.updates,
                }
                for x in program.outputs
            ],
            "constants": [self.blob(x) for x in load_constants(program, self._threads)],
            "checks": [{"message": c.message, "place": c.place} for c in program.checks],
            "kernels": [
                {
                    "name": k.name,
                    "kind": k.kind,
                    "result": k.result,
                    "places": k.places,
                    "words": k.words,
                }
                for k in program.kernels
            ],
            "slots": program.slots,
            "device": device
            and {
                "kind": device.kind,
                "arch": device.arch,
                "llvm_ir": self.blob(device.llvm_ir.encode()),
                "image": self.blob(device.image),
                "threads": device.threads,
            },
        }


class _BlobReader:
    def __init__(self, data: np.ndarray) -> None:
        self._data, self._members = data, dict[str, np.ndarray]()
        with zipfile.ZipFile(_AsFile(data)) as container:
            self._directory = {info.filename: info for info in container.infolist()}

    def member(self, name: str) -> np.ndarray:
        if name not in self._members:
            info = self._directory[name]
            start = member_start(_AsFile(self._data), info)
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

    def array(self, x: Mapping[str, Any]) -> np.ndarray:
        return self.member(x["values"]).view(dtype_named(x["dtype"])).reshape(x["shape"])

    def entry(self, entry: Mapping[str, Any]) -> Entry:
        value_guards = {
            d["input"]: ValueGuard(self.array(d), tuple(d["free"])) for d in entry["demands"]
        }
        return Entry(
            self._program(entry["program"]), value_guards, entry["random"], entry["interface"]
        )

    def _program(self, program: Mapping[str, Any]) -> Program:
        device = program["device"]
        return Program(
            code=self.member(program["code"]).tobytes(),
            triple=program["triple"],
            features=frozenset(program["features"]),
            inputs=tuple(
                Input(x["name"], dtype_named(x["dtype"]), tuple(x["shape"]))
                for x in program["inputs"]
            ),
            outputs=tuple(
                Output(dtype_named(x["dtype"]), x["rank"], x["sized_by_data"], x.get("updates"))
                for x in program["outputs"]
            ),
            constants=tuple(map(self.member, program["constants"])),
            checks=tuple(Check(c["message"], c["place"]) for c in program["checks"]),
            kernels=tuple(
                Kernel(k["name"], k["kind"], k["result"], tuple(k["places"]), k["words"])
                for k in program["kernels"]
            ),
            slots=program["slots"],
            device=device
            and DeviceCode(
                device["kind"],
                device["arch"],
                self.member(device["llvm_ir"]).tobytes().decode(),
                self.member(device["image"]).tobytes(),
                device["threads"],
            ),
        )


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
