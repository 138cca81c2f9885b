"""The fields of an archive's manifest and their types, which docs/format.md gives in words."""

import json
from typing import Annotated, Any, TypeAlias

import msgspec
import numpy as np
from msgspec import Meta, Struct

from strop.support.arrays import dtype_named

from .program import Check, Count, Input, Kernel, Output, Size

ARRAYS = "arrays"  # the kind that `strop.load` runs
Blob: TypeAlias = str  # the name of a member of the archive


class StoredArray(Struct):
    dtype: np.dtype[Any]
    shape: tuple[Size, ...]
    values: Blob


class StoredGuard(StoredArray):
    input: Count
    free: tuple[Count, ...]


class StoredDeviceCode(Struct):
    kind: Annotated[str, Meta(pattern=r"^(cuda|rocm)\Z")]
    arch: str
    llvm_ir: Blob
    image: Blob
    threads: Count


class StoredProgram(Struct):
    code: Blob
    triple: str
    features: list[str]
    inputs: tuple[Input, ...]
    outputs: tuple[Output, ...]
    constants: list[Blob]
    checks: tuple[Check, ...]
    kernels: tuple[Kernel, ...]
    slots: Count
    device: StoredDeviceCode | None


class StoredEntry(Struct):
    program: StoredProgram
    demands: list[StoredGuard]
    random: bool
    interface: Any


class Manifest(Struct):
    version: Any  # which is checked before all else
    kind: str
    segments: list[list[StoredEntry]]
    model: Any = None
    arrays: list[StoredArray] = []
    sealed: bool = False


def _form(kind: str, content: Any) -> Any:
    """Return the type of the list `[kind, content]`."""
    options: Any = {"array_like": True, "forbid_unknown_fields": True, "module": __name__}
    return msgspec.defstruct(kind, [("content", content)], tag=kind, **options)


_Plain: TypeAlias = bool | int | str | None
_Form: Any = (
    _form("tensor", Count)
    | _form("number", Count)
    | _form("constant", _Plain)
    | _form("float", str)
    | _form("list", "list[_Form]")
    | _form("tuple", "list[_Form]")
    | _form("namedtuple", "list[tuple[str, _Form]]")
    | _form("dict", "list[tuple[_Plain, _Form]]")
    | _form("record", "list[tuple[_Plain, _Form]]")
)


class _ArraysInterface(Struct):
    arguments: dict[str, _Form]
    state: dict[str, _Form]
    limits: list[tuple[Count, Count | None, int, int]]
    result: _Form
    assigns: dict[str, _Form]
    writes: list[tuple[Count, Count]]
    contiguous: bool
    guesses: list[str]
    inputs: list[str]
    outputs: list[str]


class _ArraysEntry(Struct):
    interface: _ArraysInterface


class _ArraysModel(Struct):
    positional: list[str]
    defaults: dict[str, _Form]
    ignored: list[str]
    output_names: list[str] | None
    metadata: dict[str, str]
    state: dict[str, _Form]


class _ArraysManifest(Struct):
    """The fields whose meaning depends on the kind, for the kind "arrays"."""

    model: _ArraysModel
    segments: list[list[_ArraysEntry]]


def to_json(manifest: Manifest) -> str:
    return json.dumps(msgspec.to_builtins(manifest, enc_hook=lambda x: x.name), allow_nan=False)


def checked(fields: Any) -> Manifest:
    """Take parsed JSON. Raise `ValueError` if a field is missing, or holds what it cannot."""
    manifest = msgspec.convert(fields, Manifest, dec_hook=_dtype)
    if manifest.kind == ARRAYS:
        _check_agreement(msgspec.convert(fields, _ArraysManifest))
    return manifest


def _dtype(_: type, name: Any) -> np.dtype[Any]:
    return dtype_named(msgspec.convert(name, str))


def _check_agreement(manifest: _ArraysManifest) -> None:
    names = manifest.model.output_names or ()
    for interface in (entry.interface for each in manifest.segments for entry in each):
        if not interface.state.keys() <= manifest.model.state.keys():
            raise ValueError("a program takes state that the model does not have")
        parts = interface.result.content
        if len(names) > 1 and not (isinstance(parts, list) and len(parts) == len(names)):
            raise ValueError("a program gives other outputs than the model names")
