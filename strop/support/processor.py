"""This machine's CPU, as LLVM sees it."""

from functools import cache
from typing import Any, NamedTuple

from .locks import hold_while_forking


class Processor(NamedTuple):
    triple: str
    name: str
    features: frozenset[str]


recalled: Processor | None = None  # from a cache, which spares the process the loading of LLVM


def host() -> Processor:
    if recalled:
        return recalled
    llvm = native_llvm()
    features = frozenset(name for name, has in llvm.get_host_cpu_features().items() if has)
    return Processor(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


@cache
def native_llvm() -> Any:
    """Return llvmlite's binding, ready to make and link code for this machine."""
    import llvmlite.binding as llvm

    hold_while_forking(llvm.ffi.lib._lock)  # any thread takes it, to free one of LLVM's objects
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm
