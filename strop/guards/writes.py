"""Notice each write to a tensor, and give its elements as an array that stands until then.

A tensor's version misses writes through `.data`, through numpy and under `inference_mode`. So its
storage gets PyTorch's copy-on-write mark, which goes as soon as anything asks for a writable
pointer. With no other sharer nothing is copied. Memory that others can write to without asking
PyTorch is compared with a copy instead.
"""

import ctypes
import mmap
from collections.abc import Callable, Hashable, Iterable
from functools import cache
from itertools import repeat
from operator import attrgetter, contains
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch.utils.weak import WeakIdKeyDictionary

from strop.support.arrays import dtype_named
from strop.support.locks import new_lock
from strop.support.tensors import to_array
from strop.support.weights import UNREAD, Weight

_TYPES = {
    *(torch.bool, torch.uint8, torch.uint16, torch.uint32, torch.uint64),
    *(torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
    *(torch.float8_e4m3fn, torch.float8_e5m2),
    *(torch.complex64, torch.complex128),
}
_is_marked: Callable[[torch.Tensor], bool] = torch._C._is_cow_tensor  # type: ignore[attr-defined]
_address: Callable[[torch.Tensor], int] = torch.Tensor.const_data_ptr  # type: ignore[attr-defined]
_version = attrgetter("_version")
_memcmp, _madvise = attrgetter("memcmp", "madvise")(ctypes.CDLL(None))
_memcmp.argtypes = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t
_madvise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
_HUGE_PAGE = 2 << 20
_MADV_POPULATE_WRITE = 23

# A storage has one mark, so all models share one record: the arrays given out since it was set.
_arrays, _lock = WeakIdKeyDictionary(), new_lock()
_unowned = WeakIdKeyDictionary()  # storages that cannot be marked, with their addresses
_epoch = object()  # another one after a mark was set again, which hides a write from its watchers


def is_ordinary(x: torch.Tensor) -> bool:
    """Return whether an array can stand for it, or for its parts if it is complex."""
    is_dense = x.layout == torch.strided and not (x.is_nested or x.is_meta)
    return type(x) in (torch.Tensor, torch.nn.Parameter) and is_dense and x.dtype in _TYPES


class TensorWeight(Weight):
    """A weight that follows a tensor. It gets its first array from a `WeightWatch`."""

    def __init__(self, name: str, tensor: torch.Tensor, is_literal: bool = False) -> None:
        """One that `is_literal` is not expected to change, so programs may rely on its elements."""
        super().__init__(name, UNREAD)
        self.tensor, self.is_literal = tensor, is_literal
        self.storage: torch.UntypedStorage | None = None  # the one that the array came from

    @property
    def has_moved(self) -> bool:
        """Whether its array keeps alive memory that the tensor has left."""
        return self.storage is not None and self.storage is not self.tensor.untyped_storage()

    def follow(self, tensor: torch.Tensor) -> None:
        """Stand for a tensor of the same shape and type, or for the same one laid out anew."""
        global _epoch
        with _lock:
            self.tensor, _epoch = tensor, object()


class WeightWatch:
    """Keeps weights' arrays up to date, at a fraction of a microsecond for each unchanged one."""

    def __init__(self, weights: Iterable[TensorWeight]) -> None:
        self.weights = list(dict.fromkeys(weights))
        self._seen: tuple[Any, ...] = (None, (), (), (), ())

    def refresh(self) -> None:
        epoch, tensors, addresses, counted, versions = self._seen
        if not (
            epoch is _epoch
            and all(map(_is_marked, tensors))
            and [*map(_address, tensors)] == addresses
            and [*map(_version, counted)] == versions
        ):
            self._read()

    def _read(self) -> None:
        with _lock, torch.no_grad():
            tensors = [weight.tensor for weight in self.weights]
            # A version goes up after the write, so it shows one that another thread has under way.
            counted = [x for x in tensors if not x.is_inference()]
            versions, mappings = [*map(_version, counted)], cache(_private_mappings)
            for weight in self.weights:
                weight.storage = weight.tensor.untyped_storage()
                weight.replace(_array_of(weight.tensor, mappings))
            filled = [x for x in tensors if x.numel()]
            self._seen = _epoch, filled, [*map(_address, filled)], counted, versions


def is_unwritten(before: np.ndarray, now: np.ndarray) -> bool:
    """A weight also gets a new array once its memory can be marked, as after unpickling."""
    return before is now or (before.flags.owndata and _same_bytes(before, now))


def _same_bytes(a: np.ndarray, b: np.ndarray) -> bool:
    return a.nbytes == b.nbytes and not _memcmp(a.ctypes.data, b.ctypes.data, a.nbytes)


def _array_of(x: torch.Tensor, mappings: Callable[[], list[range]]) -> np.ndarray:
    """Return the same array for as long as the elements are the same."""
    global _epoch
    storage = x.untyped_storage()
    view: Hashable = x.storage_offset(), x.shape, x.stride(), x.dtype, x.is_neg(), x.is_conj()
    if not _is_marked(x) and _mark(x, mappings):
        _arrays[storage], _epoch = WeakValueDictionary(), object()
    given = _arrays.setdefault(storage, WeakValueDictionary())
    if _is_marked(x):
        key = view, _address(x), x.is_inference() or x._version
        if (array := given.get(key)) is None:
            array = given[key] = _elements(x)
        return array
    now = _elements(x)
    if (array := given.get(view)) is None or not _same_bytes(array, now):
        array = given[view] = now.copy()
    return array


def _mark(x: torch.Tensor, mappings: Callable[[], list[range]]) -> bool:
    """Set the mark, unless the memory can be written without it going."""
    storage: Any = x.untyped_storage()
    if _unowned.get(storage) == _address(x):  # asking again would take milliseconds
        return False
    if not storage.resizable():  # numpy has had it, or PyTorch does not own it
        known_users = 2 + (x._base is not None)  # `x`, `storage` and any base
        if torch._C._storage_Use_Count(storage._cdata) > known_users:
            return False
        if x.is_cpu and any(map(contains, mappings(), repeat(_address(x)))):
            storage._swap_data_ptr_(_copy_of(storage))
    try:
        torch._lazy_clone(x)
    except RuntimeError:  # PyTorch does not own it
        _unowned[storage] = _address(x)
        return False
    return True


def _copy_of(storage: torch.UntypedStorage) -> torch.UntypedStorage:
    """Ask for all the pages at once. With a fault for each, `clone` takes three times as long."""
    copy = torch.UntypedStorage(size := storage.nbytes(), device="cpu")
    offset = copy.data_ptr() % mmap.PAGESIZE
    for advice in (mmap.MADV_HUGEPAGE, _MADV_POPULATE_WRITE)[size < _HUGE_PAGE :]:
        _madvise(copy.data_ptr() - offset, offset + size, advice)  # old kernels refuse
    ctypes.memmove(copy.data_ptr(), storage.data_ptr(), size)
    return copy


def _private_mappings() -> list[range]:
    """Return where files are mapped for this process alone, as loaders of checkpoints do."""
    found = []
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        span, access, _, _, inode, *_ = line.split()
        if access.endswith(b"p") and int(inode):
            found.append(range(*(int(end, 16) for end in span.split(b"-"))))
    return found


def _elements(x: torch.Tensor) -> np.ndarray:
    """Return them in place if they are dense. `x.numpy()` would ask for a writable pointer."""
    if x.is_complex():
        return _holding(x.untyped_storage(), _elements(torch.view_as_real(x.resolve_conj())))
    is_aligned = _address(x) % x.element_size() == 0
    if x.is_cpu and x.is_contiguous() and is_aligned and not x.is_neg() and x.numel() > 0:
        memory: Any = (ctypes.c_char * x.nbytes).from_address(_address(x))
        dtype = dtype_named(str(x.dtype).removeprefix("torch."))
        array = np.frombuffer(memory, dtype).reshape(x.shape)
    else:
        array = to_array(x.detach().clone(memory_format=torch.contiguous_format))
    return _holding(x.untyped_storage(), array)


def _holding(storage: Any, array: np.ndarray) -> np.ndarray:
    """Return a view that keeps the storage alive, so that no other one gets its address."""
    interface = array.reshape(-1).view(np.uint8).__array_interface__
    holder = SimpleNamespace(__array_interface__=interface, held=(storage, array))
    return np.asarray(holder).view(array.dtype).reshape(array.shape)
