"""Values and their binding to a session's inputs and outputs, in the CPU's memory."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from strop.errors import InputError
from strop.ort import dlpack
from strop.ort.devices import OrtDevice, OrtMemoryInfo, require_cpu


class OrtValue:
    """A tensor that shares its memory with a numpy array, or any other value that a run gave."""

    def __init__(self, value: Any, declared: str | None = None) -> None:
        self._value, self._declared = value, declared

    @classmethod
    def ortvalue_from_numpy(
        cls,
        numpy_obj: np.ndarray,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        """Wrap an array, which is copied only if it is not contiguous."""
        require_cpu(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: np.ndarray, /, onnx_element_type: int
    ) -> OrtValue:
        """Take an array's bits for elements of another type that is as wide, such as bfloat16."""
        from strop.mhlo_builder.core.dtypes import bit_width

        dtype = _dtype(onnx_element_type)
        if bit_width(dtype) != 8 * data.itemsize:
            raise InputError(f"elements of {data.dtype} are not as wide as those of {dtype}")
        return cls(np.asarray(data, order="C").view(dtype))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> OrtValue:
        """Share the memory of another library's tensor, or of a DLPack capsule."""
        return cls(dlpack.to_array(data))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: OrtMemoryInfo | None = None,
    ) -> OrtValue:
        """Return zeros. The type is one of numpy's, or ONNX's number for one."""
        require_cpu(memory_info.name.lower() if memory_info else device_type)
        return cls(np.zeros(shape, _dtype(element_type)))

    def numpy(self) -> np.ndarray:
        if not self.is_tensor():
            raise InputError(f"the value is not a tensor, but of the type {self.data_type()}")
        return self._value

    def __dlpack__(self, *, stream: int | None = None) -> Any:
        return dlpack.to_capsule(self.numpy())

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CPU

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.numpy(), dtype, copy=copy)

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def element_type(self) -> int:
        from onnx.helper import np_dtype_to_tensor_dtype

        return np_dtype_to_tensor_dtype(self.numpy().dtype)

    def data_type(self) -> str:
        from strop.frontends.onnx.protos import type_name, type_of

        return self._declared or type_name(type_of(self._value))

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def data_ptr(self) -> int:
        return self.numpy().ctypes.data

    def device_name(self) -> str:
        return "cpu"

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._value, list) and "seq(tensor(" in self.data_type()

    def is_sparse_tensor(self) -> bool:
        return False

    def has_value(self) -> bool:
        return self._value is not None

    def update_inplace(self, data: np.ndarray | OrtValue) -> None:
        """Overwrite the elements with others of the same type and shape."""
        self._require_room(given := np.asarray(data))
        self.numpy()[...] = given

    def _require_room(self, given: np.ndarray) -> None:
        own = self.numpy()
        if (given.dtype, given.shape) != (own.dtype, own.shape):
            raise InputError(
                f"{given.dtype}{list(given.shape)} does not fit in {own.dtype}{list(own.shape)}"
            )
        if not own.flags.writeable:
            raise InputError("the value's array is read-only")


class IOBinding:
    """The inputs of `run_with_iobinding`, and the places for its outputs."""

    def __init__(self, session: object) -> None:
        self._inputs: dict[str, Any] = {}
        self._places: dict[str, OrtValue | None] = {}  # None leaves the place to the run
        self._outputs: list[OrtValue] = []

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue

    def bind_cpu_input(self, name: str, arr_on_cpu: np.ndarray) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """Read an input from the memory at the address `buffer_ptr`."""
        require_cpu(device_type)
        self._inputs[name] = _at(buffer_ptr, element_type, shape)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._places[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Ask for an output, in the memory at `buffer_ptr` if that is given."""
        require_cpu(device_type)
        self._places[name] = None if buffer_ptr is None else _at(buffer_ptr, element_type, shape)

    def get_outputs(self) -> list[OrtValue]:
        return list(self._outputs)

    get_outputs_as_ortvaluevector = get_outputs

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [deepcopy(value._value) for value in self._outputs]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._places.clear()
        self._outputs.clear()

    def synchronize_inputs(self) -> None:
        """Do nothing: a run is over when it returns."""

    synchronize_outputs = synchronize_inputs

    def _shares(self, output: str, name: str) -> bool:
        """Return whether an output is bound to the very elements of an input."""
        if (place := self._places.get(output)) is None or name not in self._inputs:
            return False
        new, old = place.numpy(), np.asarray(self._inputs[name])
        return new is old or (new.ctypes.data, new.dtype, new.shape, new.strides) == (
            old.ctypes.data,
            old.dtype,
            old.shape,
            old.strides,
        )

    def _deliver(self, values: Mapping[str, OrtValue]) -> None:
        """Write all these outputs or none, as a place may also be an input."""
        pairs = [(place, x.numpy()) for name, x in values.items() if (place := self._places[name])]
        for place, array in pairs:
            place._require_room(array)
        for place, array in pairs:
            place.update_inplace(array)
        self._outputs = [place or values[name] for name, place in self._places.items()]


class SessionIOBinding(IOBinding):
    """A binding whose methods take an `OrtDevice`, as those of onnxruntime's inner class do."""

    def bind_input(self, name: str, where: Any, *buffer: Any) -> None:
        """Take an array, or else a device, an element type, a shape and an address."""
        if isinstance(where, OrtDevice):
            super().bind_input(name, where._name, where.device_id(), *buffer)
        else:
            self.bind_cpu_input(name, where)

    def bind_output(self, name: str, device: OrtDevice, *buffer: Any) -> None:  # type: ignore[override]
        """After the device may come an element type, a shape and an address."""
        super().bind_output(name, device._name, device.device_id(), *buffer)


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: None = None) -> None:
    """Overwrite each tensor of `dst` with the one at its position in `src`."""
    if len(src) != len(dst):
        raise InputError(f"cannot copy {len(src)} tensors to {len(dst)}")
    for source, destination in zip(src, dst, strict=True):
        destination.update_inplace(source)


def _dtype(given: Any) -> np.dtype:
    if not isinstance(given, int):
        return np.dtype(given)
    from strop.converters.onnx.conventions import element_type

    return element_type(given)


def _at(address: int, given_type: Any, shape: Sequence[int] | None) -> OrtValue:
    """Return the caller's memory as a value."""
    if given_type is None or shape is None:
        raise InputError("a buffer needs an element type and a shape")
    dtype = _dtype(given_type)
    nbytes = math.prod(shape) * dtype.itemsize
    if nbytes and not address:
        raise InputError("the buffer's address is null")
    memory = memoryview((ctypes.c_char * nbytes).from_address(address)) if nbytes else bytearray()
    return OrtValue(np.frombuffer(memory, dtype).reshape(shape))
