"""From the emitters' dialects to the LLVM dialect, and from there to machine code."""

import re
from typing import Any

from strop.mhlo_builder.stablehlo.mlir import run_passes, to_llvm_ir

from ..target import GpuTarget, Target
from . import compiler
from .bridge import downgrade
from .compiler import Machine

_FLATTEN = "cse,convert-scf-to-cf"
_FINISH = "convert-to-llvm,reconcile-unrealized-casts"
_UNTUNED_FUNCTION = re.compile(r'^(define (?!.*"tune-cpu").*) \{$', re.MULTILINE)


def to_llvm_dialect(module: Any, gpu: GpuTarget | None) -> None:
    """Lower to the LLVM dialect, and for a GPU to NVVM or ROCDL beside it."""
    if gpu is None:
        run_passes(module, f"loop-invariant-code-motion,{_FLATTEN},{_FINISH}")
    else:
        vendor = "nvvm" if gpu.kind == "cuda" else f"rocdl{{chipset={gpu.cpu}}}"
        run_passes(module, f"gpu.module({_FLATTEN},mem2reg,convert-gpu-to-{vendor},{_FINISH})")


def llvm_ir(module: Any) -> str:
    """Return the text that goes to the back end."""
    first = module.body.operations[0].operation
    return downgrade(to_llvm_ir(first if first.name == "gpu.module" else module.operation))


def specialized(text: str, target: Target) -> str:
    """Give the target's features and tuning to each function that has none of its own."""
    attributes = f'"tune-cpu"="{target.cpu}" "target-features"="{target.flags}{target.hints}"'
    return _UNTUNED_FUNCTION.sub(rf"\1 {attributes} {{", text)


def job(text: str, target: Target | GpuTarget) -> tuple[str, Machine]:
    """Return what `compiler` takes."""
    if isinstance(target, GpuTarget):
        return text, (target.triple, target.cpu, target.flags)
    # A CPU's own name would let LLVM use all of its features.
    return specialized(text, target), (target.triple, target.oldest_cpu, target.flags)


def object_code(text: str, target: Target | GpuTarget, *, inlines: bool = False) -> bytes:
    return compiler.object_code(*job(text, target), inlines or isinstance(target, GpuTarget))


def assembly(text: str, target: Target | GpuTarget) -> str:
    return compiler.assembly(*job(text, target), isinstance(target, GpuTarget))
