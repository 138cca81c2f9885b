"""Run blocks of threads, one thread at a time, over memory whose every access is checked."""

import ctypes
import mmap
from functools import cache
from importlib.resources import files
from string import Template
from typing import NamedTuple

import numpy as np

from strop.errors import DeviceError
from strop.lowering import target
from strop.lowering.gpu.threads import COUNT
from strop.lowering.llvm import toolchain
from strop.runtime.gpu.driver import LaunchDimensions
from strop.runtime.native.loader import Library
from strop.support.locks import new_lock

from .collectives import COLLECTIVES

MAILBOX_BYTES = 64  # a warp operation's operands, and then its result
FINISHED, AT_BARRIER, FIRST_COLLECTIVE = 0, 1, 2  # a paused thread's state
_JUMP_OFFSET = 5120  # more than a ucontext_t
# Neither is a power of two, so that the threads do not all meet in the same cache sets.
_CONTEXT_BYTES = _JUMP_OFFSET + 576
_STACK_BYTES = (1 << 18) + 1088
_SHARED_BYTES = 1 << 20  # more than any GPU has, so that an overrun still lands here
_DEVICE_BYTES = 1 << 38  # of addresses. None is used twice, which catches a use after free.
_MAP_NORESERVE = 0x4000
_FAULTS = {
    "OUT_OF_BOUNDS": "an access out of bounds",
    "MISALIGNED": "a misaligned access",
    "UNWRITTEN": "a read of memory that was never written",
    "UNWRITTEN_SHARED": "a read of shared memory that was never written, or a missing barrier",
    "RACE": "a race in shared memory: a barrier is missing",
}


class EmulatedKernel(NamedTuple):
    name: str
    entry: int  # the address of its code
    pauses: bool  # whether its threads ever wait for each other


class _State(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_int64)
        for name in (
            *("thread", "block", "kernel", "parameters", "contexts", "states", "mailboxes"),
            *("device", "device_bytes", "written", "shared", "shared_bytes", "stamps"),
            *("barriers", "fault", "fault_address", "fault_thread"),
        )
    )


class _Pages:
    """Zeroed memory that costs nothing until it is touched."""

    def __init__(self, nbytes: int) -> None:
        self.mapping = mmap.mmap(-1, nbytes, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE)
        self.bytes = np.frombuffer(self.mapping, np.uint8)
        self.address = self.bytes.ctypes.data


class VirtualMachine:
    """There is one per process. Hold its lock while using it."""

    def __init__(self) -> None:
        self.lock = new_lock()
        source = files(__package__).joinpath("machine.ll").read_text(encoding="utf-8")
        text = Template(source).substitute(
            {name: number for number, name in enumerate(_FAULTS, 1)},
            threads=COUNT,
            mailbox_bytes=MAILBOX_BYTES,
            jump_offset=_JUMP_OFFSET,
            context_bytes=_CONTEXT_BYTES,
            shared_bytes=_SHARED_BYTES,
        )
        names = ["machine", "mailbox", "pause", "checked", "start", "resume"]
        self._library = Library(toolchain.object_code(text, target.host(), inlines=True), names)
        self._start = ctypes.CFUNCTYPE(None, ctypes.c_bool)(self._library["start"])
        self._resume = ctypes.CFUNCTYPE(None, ctypes.c_int32)(self._library["resume"])

        self._device, self._written = _Pages(_DEVICE_BYTES), _Pages(_DEVICE_BYTES)
        self._shared, self._stamps = _Pages(_SHARED_BYTES), _Pages(8 * _SHARED_BYTES)
        self._stacks = _Pages(COUNT * _STACK_BYTES)
        self._contexts = _Pages((COUNT + 1) * _CONTEXT_BYTES)
        self._states = np.zeros(COUNT, np.int32)
        self._mailboxes = np.zeros((COUNT, MAILBOX_BYTES), np.uint8)
        for thread in range(COUNT):
            address = self._contexts.address + thread * _CONTEXT_BYTES
            context = (ctypes.c_int64 * 5).from_address(address)
            ctypes.CDLL(None).getcontext(context)
            # glibc's ucontext_t starts with flags, a link, and the stack's start, flags and size.
            context[2], context[4] = self._stacks.address + thread * _STACK_BYTES, _STACK_BYTES
        state = self._state = _State.from_address(self._library["machine"])
        state.contexts, state.states = self._contexts.address, self._states.ctypes.data
        state.mailboxes = self._mailboxes.ctypes.data
        state.device, state.device_bytes = self._device.address, _DEVICE_BYTES
        state.written = self._written.address
        state.shared, state.stamps = self._shared.address, self._stamps.address
        self._allocated: dict[int, int] = {}
        self._end = mmap.PAGESIZE
        self.imports = {name: self._library[name] for name in names[:4]}
        self.imports["strop_shared"] = state.shared

    def allocate(self, nbytes: int) -> int:
        # The gap after it is as large as it is, so that an overrun seldom reaches a neighbour.
        start, span = self._end, 2 * (nbytes // mmap.PAGESIZE + 1) * mmap.PAGESIZE
        if start + span > _DEVICE_BYTES:
            raise DeviceError(f"the emulator has no room for another {nbytes} bytes")
        self._end += span
        self._allocated[start] = span
        self._written.bytes[start : start + nbytes] = 1
        return self._device.address + start

    def free(self, address: int) -> None:
        start = address - self._device.address
        span = self._allocated.pop(start)
        for pages in (self._device, self._written):
            pages.mapping.madvise(mmap.MADV_DONTNEED, start, span)

    def copy(self, destination: int, source: int, nbytes: int) -> None:
        for address, least in ((source, 2), (destination, 1)):
            if 0 <= (start := address - self._device.address) < _DEVICE_BYTES:
                states = self._written.bytes[start : start + nbytes]
                if (lowest := states.min()) < least:
                    fault = _FAULTS["UNWRITTEN" if lowest else "OUT_OF_BOUNDS"]
                    raise DeviceError(f"a copy makes {fault}")
                states[:] = 2
        ctypes.memmove(destination, source, nbytes)

    def launch(self, kernel: EmulatedKernel, size: LaunchDimensions, pointers: int) -> None:
        state, (name, entry, pauses) = self._state, kernel
        state.kernel, state.parameters, state.shared_bytes = entry, pointers, size.shared_bytes
        for block in range(size.blocks):
            state.block, state.barriers, state.fault = block, 1, 0
            self._stamps.bytes[: 8 * size.shared_bytes] = 0
            self._start(pauses)
            stuck = pauses and not self._finish_block()
            if state.fault:
                fault = list(_FAULTS.values())[state.fault - 1]
                where = f"thread {state.fault_thread} of block {block}, at {state.fault_address:#x}"
                raise DeviceError(f"{name} makes {fault} ({where})")
            if stuck:
                raise DeviceError(
                    f"{name} has a barrier or a warp operation "
                    f"that only some threads of block {block} reach"
                )

    def _finish_block(self) -> bool:
        """Resume the paused threads until all have finished, and return whether they could."""
        while (state := int(self._states.max())) != FINISHED and not self._state.fault:
            waiting = self._states == state
            if state == AT_BARRIER:
                if not waiting.all():
                    return False
                self._state.barriers += 1
            else:
                collective = list(COLLECTIVES.values())[state - FIRST_COLLECTIVE]
                by_warp = waiting.reshape(-1, collective.warp)
                if (by_warp.any(1) != (ready := by_warp.all(1))).any():
                    return False
                mailboxes = self._mailboxes.reshape(-1, collective.warp, MAILBOX_BYTES)
                results = np.ascontiguousarray(collective.apply(mailboxes[ready])).view(np.uint8)
                mailboxes[ready, :, : results.shape[-1]] = results
            self._resume(state)
        return True


@cache
def machine() -> VirtualMachine:
    return VirtualMachine()
