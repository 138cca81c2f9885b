"""Element types by name, and a caller's values as arrays. It needs only numpy."""

import ctypes
import sys
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np

from strop.errors import InputError, StropError

# In numpy's ABI an array's address follows the object's header. `.ctypes.data` takes a microsecond.
DATA, word_at = object.__basicsize__, ctypes.c_int64.from_address


def dtype_named(name: str) -> np.dtype[Any]:
    """Only a type that numpy lacks needs ml_dtypes."""
    if not hasattr(np, name) and name.startswith(("bfloat", "float", "int", "uint")):
        try:
            import_module("ml_dtypes")  # which gives numpy the names
        except ImportError:
            raise StropError(f"the type {name} needs the package ml_dtypes") from None
    return np.dtype(name)


def to_numpy(value: Any) -> np.ndarray:
    """Like `numpy.asarray`, also for PyTorch's tensors that are bfloat16 or need gradients."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(value, torch.Tensor):
        return np.asarray(value)
    try:
        if value.dtype == torch.bfloat16:
            return to_numpy(value.detach().view(torch.int16)).view(dtype_named("bfloat16"))
        return value.numpy(force=True)
    except (TypeError, RuntimeError) as error:
        raise InputError(f"cannot take a tensor: {error}") from None


def viewed(value: Any) -> Any:
    """Return a numpy view of a PyTorch tensor on the CPU, and anything else as it is."""
    return to_numpy(value) if getattr(value, "is_cpu", False) else value


def dense(array: np.ndarray) -> np.ndarray:
    """Return the array if it is C-contiguous and aligned, and else such a copy."""
    return array if (flags := array.flags).c_contiguous and flags.aligned else array.copy()


def span(x: np.ndarray) -> tuple[int, int]:
    """Return the address at which the elements start, and the one after them."""
    if not x.flags.c_contiguous:
        return np.lib.array_utils.byte_bounds(x)
    start = word_at(id(x) + DATA).value
    return start, start + x.nbytes


def overlapping(spans: Mapping[int, tuple[Any, Any]]) -> set[int]:
    """Return the keys of the stretches of memory that meet another. Each is a start and an end."""
    found, furthest = set[int](), None  # an end, and whose that is
    for key, (start, end) in sorted(spans.items(), key=lambda item: item[1]):
        if furthest and start < furthest[0]:
            found |= {key, furthest[1]}
        furthest = max(furthest or (end, key), (end, key))
    return found


def as_input(name: str, dtype: np.dtype[Any], value: Any, borrowed: Any = None) -> Any:
    """Return a C-contiguous, aligned array of the type, or else what is `borrowed` from a GPU."""
    if borrowed is not None:
        if borrowed.dtype != dtype:
            raise InputError(f"the input {name!r} must be {dtype}, but is {borrowed.dtype}")
        return borrowed
    try:
        array = np.asarray(value, order="C")
        if array.dtype != dtype:
            # Python's numbers have no width, so they take the input's.
            kinds = "biuf" if "float" in dtype.name else "biu" if "int" in dtype.name else "b"
            if hasattr(value, "dtype") or (array.size and array.dtype.kind not in kinds):
                raise InputError(f"the input {name!r} must be {dtype}, but is {array.dtype}")
            array = np.asarray(array.tolist(), dtype).reshape(array.shape)  # refuses to wrap
    except (OverflowError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"the input {name!r} is not an array of {dtype}: {error}") from None
    return array if array.flags.aligned else array.copy()
