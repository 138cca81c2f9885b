"""The one place that names the package which supplies MLIR."""

import ctypes
import os
from ctypes import PYFUNCTYPE, c_char_p, c_void_p, py_object
from typing import Any

import torch_mlir

# An OpenCL driver such as PoCL makes its own LLVM global. MLIR would bind to that, and abort.
if hasattr(ctypes.CDLL(None), "LLVMContextCreate"):
    _LIBRARY = f"{torch_mlir.__path__[0]}/_mlir_libs/libTorchMLIRAggregateCAPI.so"
    ctypes.CDLL(_LIBRARY, os.RTLD_DEEPBIND)

from torch_mlir import ir
from torch_mlir._mlir_libs import _mlir, _mlirDialectsLLVM
from torch_mlir._mlir_libs import _stablehlo as stablehlo
from torch_mlir.passmanager import PassManager

__all__ = ["ir", "new_context", "run_passes", "stablehlo", "to_llvm_ir"]

# The bindings would import a dialect's classes for its first operation, and we use none of them.
_mlir.globals.dialect_search_modules = []

_api = ctypes.PyDLL(_mlirDialectsLLVM.__file__)
_new_llvm = PYFUNCTYPE(c_void_p)(("LLVMContextCreate", _api))
_dispose_llvm = PYFUNCTYPE(None, c_void_p)(("LLVMContextDispose", _api))  # and its modules
_translate = PYFUNCTYPE(c_void_p, c_void_p, c_void_p)(("mlirTranslateModuleToLLVMIR", _api))
_print = PYFUNCTYPE(c_void_p, c_void_p)(("LLVMPrintModuleToString", _api))
_dispose = PYFUNCTYPE(None, c_void_p)(("LLVMDisposeMessage", _api))
_name = PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer = PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))


def new_context() -> Any:
    """Return a context for one compilation. MLIR frees types and attributes only with it."""
    context = ir.Context(load_on_create_dialects=[])
    context.enable_multithreading(False)
    for dialect in ("func", "arith", "math", "scf", "vector", "llvm"):
        context.get_dialect_descriptor(dialect)  # which loads it
    stablehlo.register_dialect(context)
    return context


def run_passes(module: Any, passes: str) -> None:
    """Verify the module once. Doing so after each pass would take as long as the passes."""
    module.operation.verify()
    manager = PassManager.parse(f"builtin.module({passes})", module.context)
    manager.enable_verifier(False)
    manager.run(module.operation)


def to_llvm_ir(module: Any) -> str:
    """Translate through the C API. The binding never frees the text, and crashes on a failure."""
    context, text = _new_llvm(), None
    try:
        translated = _translate(_pointer(module._CAPIPtr, _name(module._CAPIPtr)), context)
        if not translated:
            raise AssertionError("the module has operations that were not lowered")
        return ctypes.string_at(text := _print(translated)).decode()
    finally:
        _dispose(text)
        _dispose_llvm(context)
