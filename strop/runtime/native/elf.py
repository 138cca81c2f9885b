"""Link x86-64 object files into this process. LLVM's linker would take 70 MB and 0.1 s to load."""

import ctypes
import mmap
import struct
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from strop.errors import ModelError

# The names and numbers are those of the System V ABI and of its supplement for x86-64.
_HEADER = struct.Struct("<6s10xHH20xQ12xH2x")
_RELOCATABLE_X86_64 = b"\x7fELF\x02\x01", 1, 62
_SECTION = struct.Struct("<4xIQ8xQQIIQ8x")
_SYMTAB, _RELA, _NOBITS = 2, 4, 8
_WRITE, _ALLOC = 1, 2
_SYMBOL = np.dtype("<u4, u1, u1, <u2, <u8, <u8")  # name, info, other, section, value and size
_RELOCATION = np.dtype([("offset", "<i8"), ("type", "<u4"), ("symbol", "<u4"), ("addend", "<i8")])
_UNDEFINED = 0  # as a symbol's section
_ABSOLUTE_64, _PC32, _PLT32, _PC64 = 1, 2, 4, 24
_GOTPCREL = 9, 41, 42
# Each symbol has a slot: its address, as in a global offset table, and a jump to that.
_SLOT = np.dtype([("address", "<i8"), ("jump", "S8")])
_JUMP = b"\xff\x25" + struct.pack("<i", -14)


class _Section(NamedTuple):
    type: int
    flags: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int


class _Object:
    def __init__(self, data: bytes) -> None:
        *kind, table, count = _HEADER.unpack_from(data)
        if tuple(kind) != _RELOCATABLE_X86_64:
            raise ValueError("it is no object file for x86-64")
        headers = data[table : table + count * _SECTION.size]
        self._data, self.sections = data, [*map(_Section._make, _SECTION.iter_unpack(headers))]
        (symbols,) = (each for each in self.sections if each.type == _SYMTAB)
        self.symbols = np.frombuffer(self.content(symbols), _SYMBOL).tolist()
        self._names = bytes(self.content(self.sections[symbols.link]))
        self.starts: dict[int, int] = {}  # of the sections in the image, by their numbers
        self.slots = 0  # where those start

    def content(self, section: _Section) -> memoryview:
        return memoryview(self._data)[section.offset : section.offset + section.size]

    def name(self, offset: int) -> str:
        return self._names[offset : self._names.index(0, offset)].decode()


class Image:
    """Linked code. It is unmapped when this object goes."""

    def __init__(self, objects: Sequence[bytes], imports: Mapping[str, int]) -> None:
        try:
            self._link([*map(_Object, objects)], imports)
        except (LookupError, ValueError, OverflowError, struct.error) as error:
            raise ModelError(f"cannot link the program's code: {error}") from None

    def __getitem__(self, name: str) -> int:
        return self._exported[name]

    def _link(self, objects: Sequence[_Object], imports: Mapping[str, int]) -> None:
        writable, size = _lay_out(objects)
        self._memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
        image = np.frombuffer(self._memory, np.uint8)
        base = image.ctypes.data
        self._exported = {
            each.name(name): base + each.starts[section] + value
            for each in objects
            for name, info, _, section, value, _ in each.symbols
            if info >> 4 and section in each.starts  # it is not local
        }
        for each in objects:
            for number, start in each.starts.items():
                if (section := each.sections[number]).type != _NOBITS:
                    image[start : start + section.size] = np.asarray(each.content(section))
            slots = np.ndarray(len(each.symbols), _SLOT, image, each.slots)
            slots["address"], slots["jump"] = self._addresses(each, base, imports), _JUMP
            for section in each.sections:
                if section.type == _RELA and section.info in each.starts:
                    relocations = np.frombuffer(each.content(section), _RELOCATION)
                    _relocate(image, each.starts[section.info], relocations, slots)
        span = ctypes.c_void_p(base), ctypes.c_size_t(writable)
        if _process().mprotect(*span, mmap.PROT_READ | mmap.PROT_EXEC):
            raise OSError(ctypes.get_errno(), "this process may not run code that it has made")

    def _addresses(self, owner: _Object, base: int, imports: Mapping[str, int]) -> list[int]:
        def address(name: int, section: int, value: int) -> int:
            if section != _UNDEFINED or not name:
                return base + owner.starts[section] + value if section in owner.starts else value
            text = owner.name(name)
            if found := self._exported.get(text) or imports.get(text):
                return found
            if (function := getattr(_process(), text, None)) is None:
                raise ValueError(f"it needs {text!r}")
            return ctypes.cast(function, ctypes.c_void_p).value or 0

        return [address(name, section, value) for name, _, _, section, value, _ in owner.symbols]


@cache
def _process() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _lay_out(objects: Sequence[_Object]) -> tuple[int, int]:
    """Place all sections and slots. Return where the writable part starts, and where it ends."""
    end = 0

    def take(size: int, alignment: int) -> int:
        nonlocal end
        end = (start := end + -end % max(alignment, 1)) + size
        return start

    def place(flags: int) -> None:
        for each in objects:
            for number, section in enumerate(each.sections):
                if section.flags & (_ALLOC | _WRITE) == flags:
                    each.starts[number] = take(section.size, section.alignment)

    place(_ALLOC)
    for each in objects:
        each.slots = take(len(each.symbols) * _SLOT.itemsize, _SLOT.itemsize)
    writable = take(0, mmap.PAGESIZE)
    place(_ALLOC | _WRITE)
    return writable, end


def _relocate(image: np.ndarray, start: int, relocations: Any, slots: Any) -> None:
    """Fill in the references of the section at `start`."""
    kinds, symbols, places = (
        relocations["type"],
        relocations["symbol"],
        relocations["offset"] + start,
    )
    base, targets = image.ctypes.data, slots["address"][symbols]
    own_slots = slots.ctypes.data + symbols.astype(np.int64) * _SLOT.itemsize
    is_far = (targets < base) | (targets >= base + image.size)
    targets = np.where((kinds == _PLT32) & is_far, own_slots + 8, targets)
    targets = np.where(_among(kinds, *_GOTPCREL), own_slots, targets)
    values = targets + relocations["addend"] - (kinds != _ABSOLUTE_64) * (base + places)
    is_short, is_long = _among(kinds, _PC32, _PLT32, *_GOTPCREL), _among(kinds, _ABSOLUTE_64, _PC64)
    if not (is_long | (is_short & (values == values.astype(np.int32)))).all():
        raise ValueError("a reference is of an unknown kind, or out of reach")
    for chosen, dtype in ((is_short, np.int32), (is_long, np.int64)):
        width = np.dtype(dtype).itemsize
        written = values[chosen].astype(dtype).view(np.uint8).reshape(-1, width)
        image[places[chosen, None] + np.arange(width)] = written


def _among(values: np.ndarray, *choices: int) -> np.ndarray:
    return (values[:, None] == choices).any(1)
