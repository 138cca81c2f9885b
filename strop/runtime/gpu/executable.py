"""A program loaded for GPUs. Its weights go to each device once, on the first call there."""

import ctypes
import math
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from strop.errors import DeviceError, InputError

from ..executable import load_constants
from ..host import CallPlan, HostProgram, Word, words
from ..program import DEVICE_ALIGNMENT, FAILURE_WORDS, TABLE_VERSION, Argument, Frame, Program
from .dlpack import DeviceArray
from .driver import Device, Devices, Memory, Stream, release_with

Array = np.ndarray | DeviceArray
_LAUNCH = ctypes.CFUNCTYPE(None, ctypes.POINTER(Word), Word, Word)
_NO_FAILURE = np.zeros(FAILURE_WORDS, np.int64)


class GpuExecutable:
    def __init__(self, program: Program, threads: int, devices: Devices) -> None:
        self._program, self._devices = program, devices
        self._host = HostProgram(program, 1)
        self.plan = self._host.plan
        self._constants = load_constants(program, threads)
        self._residents: dict[Device, _Resident] = {}
        self._lock = threading.Lock()

    def run(self, plan: CallPlan, inputs: Sequence[Array]) -> list[Array]:
        """Return the outputs: on the device if any input is, and then without waiting for them."""
        return self._call(plan, inputs, lambda number, wait: None)

    def time_launches(self, plan: CallPlan, inputs: Sequence[Array]) -> list[float]:
        """Make a call that waits for each kernel, and return the seconds that each took."""
        seconds, marks = [0.0] * len(self._program.kernels), []

        def mark(number: int, wait: Callable[[], None]) -> None:
            wait()
            marks.append(time.perf_counter())
            if number >= 0:
                seconds[number] += marks[-1] - marks[-2]

        self._call(plan, inputs, mark)
        return seconds

    def _call(
        self,
        plan: CallPlan,
        inputs: Sequence[Array],
        mark: Callable[[int, Callable[[], None]], None],
    ) -> list[Array]:
        """`mark` is called before the launches with -1, and after each with its number."""
        given = [x for x in inputs if isinstance(x, DeviceArray)]
        if len(numbers := {x.device.number for x in given}) > 1:
            raise InputError(f"the inputs are on different GPUs: {sorted(numbers)}")
        device, stream = (given[0].device, given[0].stream) if given else (self._devices(None), 0)
        with device.current():
            with self._lock:
                if device not in self._residents:
                    self._residents[device] = _Resident(
                        self._program, self._host, self._constants, device
                    )
            for other in {x.stream for x in given} - {stream}:
                device.synchronize(other)
            staged = [_on_device(x, device, stream) for x in inputs]
            outputs = [_new_array(device, stream, shape, dtype) for shape, dtype in plan.outputs]
            self._residents[device].run(
                plan, [x.address for x in (*staged, *outputs)], stream, mark
            )
            # The caller may free its inputs next, which is safe only in this stream's order.
            if sum(x.stream == stream and x.ordered for x in given) < len(inputs):
                device.synchronize(stream)
            return [x if given else np.asarray(x) for x in outputs]


def _new_array(
    device: Device, stream: Stream, shape: tuple[int, ...], dtype: np.dtype[Any]
) -> DeviceArray:
    memory = Memory(device, math.prod(shape) * dtype.itemsize, stream)
    return DeviceArray(memory.address, shape, dtype, device, stream, memory)


def _on_device(x: Array, device: Device, stream: Stream) -> DeviceArray:
    """Return the tensor itself if the kernels can read it there, and else a copy."""
    if isinstance(x, DeviceArray) and x.address % DEVICE_ALIGNMENT == 0:
        return x
    copy = _new_array(device, stream, x.shape, x.dtype)
    if x.nbytes:
        device.copy(
            copy.address,
            x.address if isinstance(x, DeviceArray) else x.ctypes.data,
            x.nbytes,
            stream,
        )
    return copy


class _Resident:
    """The program's code and weights on one device."""

    def __init__(
        self, program: Program, host: HostProgram, constants: Sequence[np.ndarray], device: Device
    ) -> None:
        assert program.device is not None
        self._program, self._host, self._device, self._threads = (
            program,
            host,
            device,
            program.device.threads,
        )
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
        tensors: Sequence[int],
        stream: Stream,
        mark: Callable[[int, Callable[[], None]], None],
    ) -> None:
        device, errors = self._device, list[BaseException]()
        # Both are freed in the stream's order, so the next call may have them and no other stream.
        arena = Memory(device, plan.arena_bytes, stream)
        failure = _on_device(_NO_FAILURE, device, stream) if self._program.checks else None

        def wait() -> None:
            device.synchronize(stream)

        @_LAUNCH
        def launch(arguments: Any, blocks: int, shared_bytes: int) -> None:
            try:
                if blocks > 0 and not errors:
                    self._launch(arguments, blocks, shared_bytes, stream)
                    mark(arguments[Argument.LAUNCH], wait)
            except BaseException as error:  # it cannot pass through the generated code
                errors.append(error)

        table = words([TABLE_VERSION, 0, ctypes.cast(launch, ctypes.c_void_p).value or 0])
        frame = self._host.new_frame(self._addresses, failure.address if failure else 0)
        frame[Frame.TABLE], frame[Frame.ARENA] = ctypes.addressof(table), arena.address
        frame[Frame.SIZES :] = [*plan.sizes, *tensors]
        mark(-1, wait)
        self._host.run(frame)
        if errors:
            raise errors.pop()
        if failure and (record := np.asarray(failure).tolist())[0]:
            raise self._program.checks[record[0] - 1].error(record[1:])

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
        parameters = words(range(first, first + 8 * kernel.words, 8))
        function = self._functions[kernel.name]
        device.launch(
            function, blocks, self._threads, shared_bytes, stream, ctypes.addressof(parameters)
        )
