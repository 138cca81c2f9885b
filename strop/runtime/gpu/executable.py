"""A program loaded for GPUs. Its weights go to each device once, on the first call there."""

import ctypes
import math
from collections.abc import Mapping, Sequence
from time import perf_counter
from typing import Any

import numpy as np

from strop.errors import DeviceError, InputError
from strop.support.locks import new_lock

from ..native.executable import load_constants
from ..native.host import CallPlan, CallState, HostProgram, Word, words
from ..native.slots import Slots
from ..program import DEVICE_ALIGNMENT, FAILURE_WORDS, Argument, Frame, Program, Span, Table
from .dlpack import DeviceArray
from .driver import Device, DeviceMemory, Devices, LaunchDimensions, Stream, release_with

Array = np.ndarray | DeviceArray
_NO_FAILURE = np.zeros(FAILURE_WORDS, np.int64)


class GpuExecutable:
    def __init__(self, program: Program, threads: int, devices: Devices) -> None:
        self._program, self._devices = program, devices
        self._host = HostProgram(program, 1)
        self.plan = self._host.plan
        self._constants = load_constants(program, threads)
        self._residents: dict[Device, _Resident] = {}
        self._lock = new_lock()

    def run(
        self, plan: CallPlan, inputs: Sequence[Array], in_place: Mapping[int, int] | None = None
    ) -> list[Array]:
        """Return the outputs. If any input is on the device, so are they, in its stream's order."""
        assert not in_place, "a program for a GPU updates no input"
        return self._call(plan, inputs, None)

    def run_in_block(self, plan: CallPlan, inputs: Sequence[Array], first: int) -> list[Array]:
        """The driver's pool reuses memory as it is."""
        return self.run(plan, inputs)

    def time_launches(self, plan: CallPlan, inputs: Sequence[Array]) -> list[Span]:
        self._call(plan, inputs, spans := list[Span]())
        return spans

    def _call(
        self, plan: CallPlan, inputs: Sequence[Array], spans: list[Span] | None
    ) -> list[Array]:
        """With `spans`, wait for each kernel, and add its launch to them."""
        given = [x for x in inputs if isinstance(x, DeviceArray)]
        if len(numbers := {x.device.number for x in given}) > 1:
            raise InputError(f"the inputs are on different GPUs: {sorted(numbers)}")
        device, stream = (given[0].device, given[0].stream) if given else (self._devices(None), 0)
        with device.current():
            with self._lock:
                if device not in self._residents:
                    resident = _Resident(self._program, self._host, self._constants, device)
                    self._residents[device] = resident
            for other in {x.stream for x in given} - {stream}:
                device.synchronize(other)
            staged = [_on_device(x, device, stream) for x in inputs]
            outputs = [_new_array(device, stream, shape, dtype) for shape, dtype in plan.outputs]
            self._residents[device].run(plan, staged, outputs, stream, spans)
            # The caller may free its inputs next, which is safe only in this stream's order.
            if sum(x.stream == stream and x.ordered for x in given) < len(inputs):
                device.synchronize(stream)
            return [x if given else np.asarray(x) for x in outputs]


def _new_array(
    device: Device, stream: Stream, shape: tuple[int, ...], dtype: np.dtype[Any]
) -> DeviceArray:
    memory = DeviceMemory(device, math.prod(shape) * dtype.itemsize, stream)
    return DeviceArray(memory.address, shape, dtype, device, stream, memory)


def _on_device(x: Array, device: Device, stream: Stream) -> DeviceArray:
    """Return the tensor itself if the kernels can read it there, and else a copy."""
    if isinstance(x, DeviceArray) and x.address % DEVICE_ALIGNMENT == 0:
        return x
    copy = _new_array(device, stream, x.shape, x.dtype)
    if x.nbytes:
        source = x.address if isinstance(x, DeviceArray) else x.ctypes.data
        device.copy(copy.address, source, x.nbytes, stream)
    return copy


class _Resident:
    """The program's code and weights on one device."""

    def __init__(
        self, program: Program, host: HostProgram, constants: Sequence[np.ndarray], device: Device
    ) -> None:
        assert program.device is not None
        self._program, self._host, self._device = program, host, device
        self._threads = program.device.threads
        names = list(dict.fromkeys(kernel.name for kernel in program.kernels))
        module, functions = device.load(program.device, names)
        release_with(self, device, device.unload, module)
        self._functions = dict(zip(names, functions, strict=True))
        self._constants = [_on_device(array, device, 0) for array in constants]
        device.synchronize(0)
        self._addresses = words([x.address for x in self._constants])

    def run(
        self,
        plan: CallPlan,
        inputs: Sequence[DeviceArray],
        outputs: list[DeviceArray],
        stream: Stream,
        spans: list[Span] | None,
    ) -> None:
        """Fill the outputs, and replace those that are sized by data."""
        device = self._device

        def allocate(nbytes: int) -> tuple[int, DeviceMemory]:
            # It is freed in the stream's order, so the next call may have it and no other stream.
            memory = DeviceMemory(device, nbytes, stream)
            return memory.address, memory

        def launch(arguments: Any, blocks: int, shared_bytes: int) -> None:
            if blocks > 0:
                start = perf_counter()
                self._launch(arguments, blocks, shared_bytes, stream)
                if spans is not None:
                    device.synchronize(stream)
                    spans.append((arguments[Argument.LAUNCH], start, perf_counter()))

        def read(address: int, nbytes: int) -> int:
            word = np.zeros(1, np.int64)
            device.copy(word.ctypes.data, address, nbytes, stream)
            device.synchronize(stream)
            return word.item()

        has_checks = any(kernel.kind == "check" for kernel in self._program.kernels)
        failure = _on_device(_NO_FAILURE, device, stream) if has_checks else None
        slots = Slots(self._program.slots, allocate)
        state = CallState(self._host, self._addresses, failure.address if failure else 0, slots)
        state.provide(Table.LAUNCH, launch, ctypes.POINTER(Word), Word, Word)
        state.provide(Table.READ, read, Word, Word)
        frame, arena = state.frame, DeviceMemory(device, plan.arena_bytes, stream)
        frame[Frame.ARENA] = arena.address
        if spans is not None:  # the copies so far are no kernel's time
            device.synchronize(stream)
        frame[self._host.operands] = [*plan.sizes, *(x.address for x in (*inputs, *outputs))]
        self._host.run(frame)
        state.raise_failure(np.asarray(failure or _NO_FAILURE).tolist())
        for slot, (position, shape, dtype) in enumerate(self._host.late_outputs(frame)):
            memory = slots.take(slot) or DeviceMemory(device, 0, stream)
            outputs[position] = DeviceArray(memory.address, shape, dtype, device, stream, memory)

    def _launch(self, arguments: Any, blocks: int, shared_bytes: int, stream: Stream) -> None:
        device, kernel = self._device, self._program.kernels[arguments[Argument.LAUNCH]]
        most = min(device.most_blocks, device.most_threads // self._threads)
        if blocks > most or shared_bytes > device.shared_bytes:
            raise DeviceError(
                f"{kernel.places[0]} needs {blocks} blocks "
                f"with {shared_bytes} bytes of shared memory, "
                f"but this {device.arch} allows {most} with {device.shared_bytes}"
            )
        first = ctypes.addressof(arguments.contents)
        pointers = words(range(first, first + 8 * kernel.words, 8))
        size = LaunchDimensions(blocks, self._threads, shared_bytes)
        device.launch(self._functions[kernel.name], size, stream, ctypes.addressof(pointers))
