"""The one place that names the package which supplies MLIR."""

from typing import Any

from torch_mlir import ir
from torch_mlir._mlir_libs import _stablehlo as stablehlo
from torch_mlir._mlir_libs._mlirDialectsLLVM import translate_module_to_llvmir
from torch_mlir.passmanager import PassManager

__all__ = ["ir", "new_context", "run_passes", "stablehlo", "translate_module_to_llvmir"]


def new_context() -> Any:
    """Return a context for one compilation. MLIR frees types and attributes only with it."""
    context = ir.Context(load_on_create_dialects=["func", "arith", "math", "scf", "vector", "llvm"])
    context.enable_multithreading(False)
    stablehlo.register_dialect(context)
    return context


def run_passes(module: Any, passes: str) -> None:
    PassManager.parse(f"builtin.module({passes})", module.context).run(module.operation)
