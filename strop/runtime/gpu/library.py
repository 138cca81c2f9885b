"""A vendor's driver, as a shared library that is called with words."""

import ctypes
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple, Protocol

from strop.errors import DeviceError
from strop.support.locks import cached_property

from ..program import DeviceCode
from . import blas, opencl, rocm
from .launcher import launcher
from .linker import link
from .shared_objects import copies, package
from .vendors import CUDA, OPTIONAL, ROCM, Vendor

VENDORS = {vendor.kind: vendor for vendor in (CUDA, ROCM, opencl.OPENCL)}


class Entries(NamedTuple):
    """A driver's functions, for one session's native code."""

    addresses: Mapping[str, int]  # by role
    raise_error: Callable[[], None] = lambda: None  # raises what a Python function among them has
    owner: Any = None  # keeps them alive


class Driver(Protocol):
    vendor: Vendor

    def call(self, role: str, *arguments: int) -> int:
        """Return the function's status, or for HIP's `error_name` the address of the name."""

    def entries(self, with_blas: bool = False) -> Entries: ...

    def image(self, code: DeviceCode) -> bytes:
        """Return what `load` takes."""


def image_of(code: DeviceCode) -> bytes:
    if code.kind == "opencl":
        return opencl.image_of(code)
    return link(code.image) if code.kind == "rocm" else code.image + b"\0"


class LibraryDriver:
    def __init__(self, vendor: Vendor) -> None:
        self.vendor = vendor
        if vendor is opencl.OPENCL:
            # opencl.ll opens the loader by name. Python also looks in a conda environment.
            with suppress(DeviceError):
                _open(vendor)
            self._addresses = launcher().opencl
        else:
            self._addresses = _addresses(_open(vendor), vendor.functions, "the driver")

    @cached_property
    def _blas_addresses(self) -> dict[str, int]:
        vendor, title = self.vendor, blas.title(self.vendor)
        return _addresses(_open_blas(vendor), blas.functions(vendor), title)

    def call(self, role: str, *arguments: int) -> int:
        is_address = role == "error_name" and self.vendor.is_hip
        return _function(self._addresses[role], len(arguments), is_address)(*arguments)

    def entries(self, with_blas: bool = False) -> Entries:
        return Entries(self._addresses | (self._blas_addresses if with_blas else {}))

    def image(self, code: DeviceCode) -> bytes:
        return image_of(code)


@cache
def _function(address: int, count: int, returns_address: bool) -> Callable[..., int]:
    """Linux passes any integer or address as it does a word."""
    result = ctypes.c_int64 if returns_address else ctypes.c_int
    return ctypes.CFUNCTYPE(result, *[ctypes.c_int64] * count)(address)


def _addresses(library: ctypes.CDLL, names: Mapping[str, str], title: str) -> dict[str, int]:
    addresses = {}
    for role, name in names.items():
        if function := getattr(library, name, None):
            addresses[role] = ctypes.cast(function, ctypes.c_void_p).value or 0
        elif role not in OPTIONAL:
            raise DeviceError(f"{title} lacks {name}")
    return addresses


def _open(vendor: Vendor) -> ctypes.CDLL:
    return _first_of([*(rocm.runtimes() if vendor.is_hip else ()), *vendor.libraries])


def _open_blas(vendor: Vendor) -> ctypes.CDLL:
    if vendor.is_hip:
        found = rocm.runtimes("libhipblaslt")
    else:  # pip's nvidia-cublas has one folder for CUDA 13, and another for 12
        wheels = [root / name for root in package("nvidia") for name in ("cu13", "cublas")]
        found = copies("libcublasLt", [*wheels, *package("torch")])
    try:
        return _first_of([*found, *blas.libraries(vendor)])
    except DeviceError as error:
        raise DeviceError(f"{blas.missing(vendor)}: {error}") from error


def _first_of(names: Sequence[str]) -> ctypes.CDLL:
    errors = []
    for name in names:
        try:
            return ctypes.CDLL(name)
        except OSError as error:
            errors.append(str(error))
    raise DeviceError(errors[0])
