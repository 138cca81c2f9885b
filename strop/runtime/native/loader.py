"""Link a program's object files into this process."""

import ctypes
import platform
from collections.abc import Iterable, Mapping
from typing import Any

from strop.support.processor import native_llvm

from ..program import objects_of
from .elf import Image


class Library:
    """Loaded code. It is unloaded when this object goes."""

    def __init__(
        self, code: bytes, exports: Iterable[str], imports: Mapping[str, int] | None = None
    ) -> None:
        objects = [*objects_of(code)]
        if platform.machine() == "x86_64":
            self._symbols: Any = Image(objects, imports or {})
        else:
            self._link_with_llvm(objects, exports, imports or {})

    def _link_with_llvm(
        self, objects: Iterable[bytes], exports: Iterable[str], imports: Mapping[str, int]
    ) -> None:
        llvm = native_llvm()
        builder = llvm.JITLibraryBuilder().add_current_process()
        for each in objects:
            builder.add_object_img(each)
        for name in exports:
            builder.export_symbol(name)
        for name, address in imports.items():
            builder.import_symbol(name, address)
        # A shared one would leak with each library. JITLink keeps the sections within reach of each
        # other, where the default linker maps each apart, and aborts if they are 2 GB away.
        self._jit = llvm.create_lljit_compiler(use_jit_link=True)
        self._symbols = builder.link(self._jit, "strop")

    def __getitem__(self, name: str) -> int:
        return self._symbols[name]

    def keep_forever(self) -> None:
        """Have it outlast even the interpreter's cleaning up."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
