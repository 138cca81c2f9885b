"""Read a saved model into memory of its own, where nothing that happens to the file can reach it.

A mapping of the file would change with it, and end the process if the file got shorter.
"""

import mmap
import os
import tempfile
from contextlib import suppress
from dataclasses import replace
from io import BufferedIOBase
from itertools import chain

import numpy as np

from strop.errors import DeviceError, OutOfMemory

from . import archive
from .archive import Archive, Entry
from .loaded import best_arch

_WORTH_A_FILE = 1 << 20  # bytes


def read_archive(file: BufferedIOBase) -> Archive:
    """Of the weights, only those for this machine's arch stay in memory."""
    nbytes = file.seek(0, os.SEEK_END)
    file.seek(0)
    memory = _new_pages(nbytes)
    nbytes = file.readinto(memory)
    saved = archive.read(memoryview(memory).toreadonly()[:nbytes])
    with suppress(DeviceError, OSError):  # no arch is for this machine, or there is no disk
        return _with_other_archs_on_disk(saved, memory)
    return saved


def _new_pages(nbytes: int) -> mmap.mmap:
    try:
        memory = mmap.mmap(-1, max(nbytes, 1), mmap.MAP_PRIVATE)
    except OSError:
        raise OutOfMemory(f"cannot allocate {nbytes:,} bytes") from None
    with suppress(OSError):  # they are much faster to fill, but the kernel may have none
        memory.madvise(mmap.MADV_HUGEPAGE)
    return memory


def _with_other_archs_on_disk(saved: Archive, memory: mmap.mmap) -> Archive:
    """Move their weights to a temporary file that has no name. Only saving again reads them."""
    whole, entries = np.frombuffer(memory, np.uint8), [*chain(*saved.segments)]
    used = chain(  # equal bytes are stored once, so any of these may be another arch's weight too
        saved.arrays,
        (guard.example for entry in entries for guard in entry.value_guards.values()),
        (x for each in saved.segments for e in best_arch(each) for x in e.program.constants),
    )
    kept, first = {x.ctypes.data for x in used}, whole.ctypes.data
    idle = {
        id(x): slice(x.ctypes.data - first, x.ctypes.data - first + x.size)
        for entry in entries
        for x in entry.program.constants
        if x.ctypes.data not in kept and np.may_share_memory(x, whole)
    }
    if sum(part.stop - part.start for part in idle.values()) < _WORTH_A_FILE:
        return saved
    with tempfile.TemporaryFile() as file:
        for part in idle.values():
            file.seek(part.start)
            file.write(memoryview(memory)[part])
        file.flush()
        on_disk = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)

    def moved(entry: Entry) -> Entry:
        constants = (on_disk[idle[id(x)]] if id(x) in idle else x for x in entry.program.constants)
        return replace(entry, program=replace(entry.program, constants=tuple(constants)))

    for part in idle.values():
        start, end = part.start + -part.start % mmap.PAGESIZE, part.stop - part.stop % mmap.PAGESIZE
        if start < end:
            memory.madvise(mmap.MADV_DONTNEED, start, end - start)
    return replace(saved, segments=[[*map(moved, each)] for each in saved.segments])
