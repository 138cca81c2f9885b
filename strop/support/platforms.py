"""The systems that strop runs on."""

import platform
import sys

from strop.errors import DeviceError

_CPUS = ("x86_64", "aarch64")


def require_supported() -> None:
    """Every way of compiling or loading a model starts with this."""
    cpu, bits = platform.machine(), sys.maxsize.bit_length() + 1
    if sys.platform != "linux" or cpu not in _CPUS or bits != 64:
        raise DeviceError(
            "strop runs only on 64-bit Linux, on x86-64 or AArch64. "
            f"This is a {bits}-bit Python for {sys.platform}, on {cpu or 'an unknown CPU'}"
        ) from None
