"""Tell whether this machine has a kind of GPU, and leave its driver untouched.

Once a process has initialized the driver, the children that it forks cannot use a GPU.
"""

import os
import re
import sys
from contextlib import suppress
from ctypes.util import find_library
from pathlib import Path

from . import rocm

# The kernel's driver makes one of these. NVIDIA's has other names on Jetson and under WSL.
_FILES = {
    "cuda": ("/dev/nvidiactl", "/proc/driver/nvidia", "/dev/nvgpu", "/usr/lib/wsl/lib/libcuda.so"),
    "rocm": ("/dev/kfd",),
}
_VISIBLE = {
    "cuda": ("CUDA_VISIBLE_DEVICES",),
    "rocm": ("HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"),
}
_OPENCL_DRIVERS = re.compile("igdrcl|intelocl|pocl")  # NVIDIA's and AMD's take no SPIR-V


def _opencl_drivers() -> list[str]:
    """Return the libraries that the loader would open."""
    chosen = os.environ.get("OCL_ICD_VENDORS", "")  # a folder, an .icd file or a library
    libraries = [os.environ.get("OCL_ICD_FILENAMES", ""), chosen * (".so" in Path(chosen).name)]
    for place in (
        [chosen] if chosen else ["/etc/OpenCL/vendors", f"{sys.prefix}/etc/OpenCL/vendors"]
    ):
        for file in [Path(place)] if place.endswith(".icd") else Path(place).glob("*.icd"):
            with suppress(OSError):
                libraries.append(os.fsdecode(file.read_bytes()))
    return libraries


def is_installed(kind: str) -> bool:
    """Return whether its driver is there. Opening a GPU may yet fail."""
    if kind == "opencl":
        return any(map(_OPENCL_DRIVERS.search, _opencl_drivers()))
    is_hidden = any(os.environ.get(name) in ("", "-1") for name in _VISIBLE[kind])
    if is_hidden or not any(map(os.path.exists, _FILES[kind])):
        return False
    # AMD's file is on every machine with its graphics, so HIP has to be there too.
    return kind == "cuda" or bool(rocm.runtimes() or find_library("amdhip64"))
