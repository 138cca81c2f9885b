"""Find where a model's file holds the elements of its tensors, without importing its framework."""

import os
import zipfile
from collections.abc import Iterator
from typing import IO, NamedTuple

from strop.runtime.archive import member_start

# The numbers of fields in onnx.proto.
_MODEL_GRAPH = 7
_GRAPH_NODE, _GRAPH_INITIALIZER = 1, 5
_NODE_OUTPUT, _NODE_ATTRIBUTE = 2, 5
_ATTRIBUTE_TENSOR = 5
_DIMS, _TYPE, _FLOATS, _NAME, _RAW, _EXTERNAL_DATA, _LOCATION = 1, 2, 4, 8, 9, 13, 14
_FLOAT, _EXTERNAL = 1, 1
_IS_CONSTANT = b"\x22\x08Constant"  # a node's op_type
_IS_INT64 = b"\x10\x07"  # a tensor's data_type
_HEAD = 512  # bytes of a node, which hold its type
_FIXED_BYTES = {1: 8, 5: 4}  # by wire type


class Extent(NamedTuple):
    start: int
    size: int | None  # None for all the rest
    location: str = ""  # the file, if it is not the model's own


class _Field(NamedTuple):
    number: int
    value: int  # an integer, or how many bytes follow
    start: int


def of_onnx(file: IO[bytes]) -> Iterator[tuple[str, Extent]]:
    """Yield the main graph's initializers and constants that are stored as plain bytes."""
    whole = _Field(0, file.seek(0, os.SEEK_END), 0)
    for graph in _all(file, whole, _MODEL_GRAPH):
        for part in _fields(file, graph):
            if part.number == _GRAPH_INITIALIZER:
                yield from _tensor(file, part)
            elif part.number == _GRAPH_NODE and _may_be_weight(file.read(min(part.value, _HEAD))):
                for output in _all(file, part, _NODE_OUTPUT):
                    for attribute in _all(file, part, _NODE_ATTRIBUTE):
                        for tensor in _all(file, attribute, _ATTRIBUTE_TENSOR):
                            yield from _tensor(file, tensor, output)


def of_zip(file: IO[bytes]) -> list[Extent]:
    """Return the members that are not compressed, as PyTorch's tensors never are."""
    members = zipfile.ZipFile(file).infolist()
    stored = (each for each in members if each.compress_type == zipfile.ZIP_STORED)
    return [Extent(member_start(file, each), each.file_size) for each in stored]


def _may_be_weight(head: bytes) -> bool:
    """Most constants are shapes. Whatever is passed over just counts as the model's structure."""
    return _IS_CONSTANT in head and (len(head) == _HEAD or _IS_INT64 not in head)


def _tensor(
    file: IO[bytes], tensor: _Field, name: _Field | None = None
) -> Iterator[tuple[str, Extent]]:
    last = {field.number: field for field in _fields(file, tensor)}
    if not (name := name or last.get(_NAME)):
        return
    if _LOCATION in last and last[_LOCATION].value == _EXTERNAL:
        pairs = (_fields(file, pair) for pair in _all(file, tensor, _EXTERNAL_DATA))
        where = {_text(file, key): _text(file, value) for key, value in pairs}
        size = int(where["length"]) if "length" in where else None
        yield _text(file, name), Extent(int(where.get("offset", 0)), size, where["location"])
    elif _DIMS not in last:  # a single number counts as structure
        return
    elif data := last.get(_RAW) or (last[_TYPE].value == _FLOAT and last.get(_FLOATS)):
        yield _text(file, name), Extent(data.start, data.value)


def _all(file: IO[bytes], message: _Field, number: int) -> list[_Field]:
    return [field for field in _fields(file, message) if field.number == number]


def _fields(file: IO[bytes], message: _Field) -> Iterator[_Field]:
    """Yield a message's integers and runs of bytes, with the file at the start of each."""
    position, end = message.start, message.start + message.value
    while position < end:
        file.seek(position)
        number, kind = divmod(_varint(file), 8)
        if kind in (0, 2):
            value, start = _varint(file), file.tell()
            position = start + value * (kind == 2)
            yield _Field(number, value, start)
        else:
            position = file.tell() + _FIXED_BYTES[kind]
    if position > end:
        raise ValueError("a field is longer than its message")


def _varint(file: IO[bytes]) -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte = file.read(1)[0]
        value |= (byte & 127) << shift
        if byte < 128:
            return value
    raise ValueError("an integer has no end")


def _text(file: IO[bytes], field: _Field) -> str:
    file.seek(field.start)
    return file.read(field.value).decode()
