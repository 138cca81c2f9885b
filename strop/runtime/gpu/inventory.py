"""List the devices that the drivers offer."""

import ctypes
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from strop.errors import DeviceError

from . import opencl
from .driver import Device, driver_of, name_of, real_device
from .library import VENDORS


class Listed(NamedTuple):
    kind: str
    number: int | None = None  # None if strop cannot use it
    name: str | None = None  # None if the kind has no device at all
    archs: tuple[str, ...] = ()
    problem: str | None = None


def listed() -> Iterator[Listed]:
    """Yield each device, and why there is none for a kind that has none. It starts the drivers."""
    for kind, vendor in VENDORS.items():
        usable = [Listed(kind, x.number, x.name, tuple(x.archs)) for x in _numbered(kind)]
        yield from usable
        yield from _unusable() if vendor is opencl.OPENCL else ()
        if not usable:
            yield Listed(kind, problem=f"needs {vendor.needs}")


def _numbered(kind: str) -> Iterator[Device]:
    for number in count():
        try:
            yield real_device(kind, number)
        except DeviceError:
            return


def _unusable() -> Iterator[Listed]:
    try:
        driver = driver_of("opencl")
    except DeviceError:
        return
    handles, lacks = ((ctypes.c_int64 * opencl.MOST_DEVICES)() for _ in range(2))
    found = driver.call("survey", ctypes.addressof(handles), ctypes.addressof(lacks))
    for handle, lack in zip(handles[:found], lacks[:found], strict=True):
        if lack:
            problem = f"lacks {opencl.NEEDS[lack - 1]}"
            yield Listed("opencl", name=name_of(driver, handle), problem=problem)
