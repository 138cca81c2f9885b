"""A shared library with a vendor's own symbols and prototypes, and the stand-in driver behind it.

The prototypes are read from cuda.h and from hip-python's sources. So a name, a version suffix or a
number of arguments that strop has wrong fails here as it would on a GPU.
"""

import ctypes
import inspect
import re
import shutil
import subprocess
import traceback
from functools import cache
from importlib.metadata import files
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from strop.lowering.target import with_gpu
from strop.runtime.gpu import blas
from strop.runtime.gpu.driver import runs_on
from strop.runtime.gpu.library import VENDORS, image_of
from strop.testing.emulator.blas import StandInBlas
from strop.testing.emulator.driver import UNKNOWN, StandInDriver

Word = ctypes.c_int64
NO_BINARY = 209
_FORWARD = ctypes.CFUNCTYPE(Word, ctypes.c_char_p, ctypes.POINTER(Word), ctypes.c_int)
# cuda.h 13 has these only for those who build the driver, which still exports them.
_OLDER = {"cuEventElapsedTime": "cuEventElapsedTime_v2"}


def source_of(package, name):
    (found,) = (x.locate() for x in files(package) if x.name == name)
    return Path(found)


def _cuda_prototypes():
    header = source_of("nvidia-cuda-runtime", "cuda.h")
    text = subprocess.check_output(["cc", "-E", "-P", header], text=True)
    found = dict(re.findall(r"^CUresult +(\w+)\((.*?)\);", text, re.MULTILINE | re.DOTALL))
    found |= {old: found[new] for old, new in _OLDER.items()}
    start = f'#include "{header}"\n' + "".join(f"#undef {name}\n" for name in _OLDER)
    return start, {name: ("CUresult", parameters) for name, parameters in found.items()}


def _hip_prototypes():
    """C lacks HIP's types, so each becomes a word or an `int`, as wide as it is."""
    text = source_of("rocm-bindings-hip", "cyhip.pyx").read_text()
    pattern = r'^cdef (.+?) hip\w+\((.*)\) .*\n.*\n +if __init_symbol\(&\w+,"(\w+)"\)'

    def plain(declaration):
        *kind, name = declaration.split()
        is_wide = re.search(r"\*|size_t|long|hip(?!Error|DeviceAttribute)\w+_t", " ".join(kind))
        return f"{'long' if is_wide else 'int'} {name}"

    return "", {
        name: (plain(f"{result} _")[:-2], ", ".join(map(plain, filter(None, given.split(",")))))
        for result, given, name in re.findall(pattern, text, re.MULTILINE)
    }


def _blas_prototype(role):
    """These are not the vendor's, as its headers come only with the library of 400 MB."""
    _, *names = inspect.signature(getattr(StandInBlas, role)).parameters
    return "int", ", ".join(f"long {name}" for name in names)


@cache
def _library(kind):
    start, prototypes = _cuda_prototypes() if kind == "cuda" else _hip_prototypes()
    lines = [start, "long (*forward)(const char *, const long *, int);"]
    vendor = VENDORS[kind]
    prototypes |= {x: _blas_prototype(role) for role, x in blas.functions(vendor).items()}
    for name, role in {
        x: role for role, x in (vendor.functions | blas.functions(vendor)).items()
    }.items():
        result, parameters = prototypes[name]
        names = [x for x in re.findall(r"(\w+) *(?:,|$)", parameters) if x != "void"]
        given = "".join(f"(long){x}, " for x in names)
        body = f'return forward("{role}", (long[]){{{given}0}}, {len(names)});'
        lines.append(f"{result} {name}({parameters}) {{ {body} }}")
    with TemporaryDirectory() as folder:
        command = ["cc", "-shared", "-fPIC", "-Werror", "-xc", "-", "-o", f"{folder}/driver.so"]
        subprocess.run(command, input="\n".join(lines), text=True, check=True)
        return Path(folder, "driver.so").read_bytes()


class VendorDriver(StandInDriver):
    """It plays a GPU of an arch for the programs that it is told of. Work waits in its stream."""

    def __init__(self, kind, arch, folder, has_pools=True):
        if kind == "rocm" and not shutil.which("ld.lld"):
            pytest.skip("needs ld.lld")
        super().__init__(with_gpu(kind, arch).gpu, is_lazy=True, has_pools=has_pools)
        self.faults, self.codes, self.path = [], [], folder / "driver.so"
        self.path.write_bytes(_library(kind))
        self.library = ctypes.CDLL(self.path)
        self.library.callback = callback = _FORWARD(self._forward)
        Word.in_dll(self.library, "forward").value = Word.from_buffer_copy(callback).value

    def _forward(self, role, arguments, count):
        try:
            return self.call(role.decode(), *arguments[:count])
        except Exception:
            self.faults.append(traceback.format_exc())
            return UNKNOWN

    def code_at(self, image):
        def is_given(code):
            return all(ctypes.string_at(image + n, 1)[0] == x for n, x in enumerate(image_of(code)))

        return next(filter(is_given, self.codes))

    def load(self, result, image):
        return (
            super().load(result, image)
            if runs_on(self.code_at(image).arch, self.gpu.cpu)
            else NO_BINARY
        )

    def expect(self, fast):
        """Take note of the model's programs so far."""
        compiled = fast._all_variants()[0].compiled
        self.codes += [program.device for variant in compiled for program in variant.programs()]

    def assert_clean(self):
        assert (self.faults, self.held, self.memory, self.thread.contexts) == ([], {}, {}, 0)
