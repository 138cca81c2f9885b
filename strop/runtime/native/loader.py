"""Link a program's object files into this process."""

from collections.abc import Iterable, Mapping
from functools import cache

import llvmlite.binding as llvm

from strop.support.locks import hold_while_forking

from ..program import objects_of

hold_while_forking(llvm.ffi.lib._lock)  # any thread takes it, when it frees one of LLVM's objects


@cache
def initialize() -> None:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()


class Library:
    """Loaded code. It is unloaded when this object goes."""

    def __init__(
        self, code: bytes, exports: Iterable[str], imports: Mapping[str, int] | None = None
    ) -> None:
        initialize()
        builder = llvm.JITLibraryBuilder().add_current_process()
        for each in objects_of(code):
            builder.add_object_img(each)
        for name in exports:
            builder.export_symbol(name)
        for name, address in (imports or {}).items():
            builder.import_symbol(name, address)
        # A shared one would leak with each library. JITLink keeps the sections within reach of each
        # other, where the default linker maps each apart, and aborts if they are 2 GB away.
        self._jit = llvm.create_lljit_compiler(use_jit_link=True)
        self._symbols = builder.link(self._jit, "strop")

    def __getitem__(self, name: str) -> int:
        return self._symbols[name]

    def keep_forever(self) -> None:
        self._symbols.detach()
        self._jit.detach()
