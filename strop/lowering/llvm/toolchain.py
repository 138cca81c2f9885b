"""From the emitters' dialects to the LLVM dialect, and from there to machine code."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from strop.errors import UnsupportedError
from strop.mhlo_builder.stablehlo.mlir import ir, run_passes, to_llvm_ir
from strop.support.isolation import Crashed, isolated

from ..target import GpuTarget, Target
from . import compiler
from .bridge import downgrade
from .compiler import Machine

T = TypeVar("T")
_FLATTEN = "cse,convert-scf-to-cf"
_FINISH = "convert-to-llvm,reconcile-unrealized-casts"
_FOR_GPUS = {
    "cuda": "convert-gpu-to-nvvm",
    "rocm": "convert-gpu-to-rocdl{chipset=ARCH}",
    # SPIR-V lets a driver fuse any product with an addition, or none. So we fuse those that may be.
    "opencl": "math-uplift-to-fma,convert-gpu-to-llvm-spv{use-64bit-index=true}",
}
_UNTUNED_FUNCTION = re.compile(r'^(define (?!.*"tune-cpu").*) \{$', re.MULTILINE)


def to_llvm_dialect(module: Any, gpu: GpuTarget | None) -> None:
    """Lower to the LLVM dialect, and for a GPU to NVVM, ROCDL or calls of OpenCL's built-ins."""
    if gpu is None:
        run_passes(module, f"loop-invariant-code-motion,{_FLATTEN},{_FINISH}")
    else:
        own = _FOR_GPUS[gpu.kind].replace("ARCH", gpu.cpu)
        run_passes(module, f"gpu.module({_FLATTEN},mem2reg,{own},{_FINISH})")
        if gpu.is_spirv:
            _require_subgroup_size(module, gpu.warp)


def _require_subgroup_size(module: Any, size: int) -> None:
    """The conversion of a `gpu.func` would drop this attribute."""
    attribute = ir.Attribute.parse(f"{size} : i32", module.context)
    for function in module.body.operations[0].regions[0].blocks[0]:
        if "reqd_work_group_size" in function.attributes:
            function.attributes["intel_reqd_sub_group_size"] = attribute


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
        return text, (target.triple, "" if target.is_spirv else target.cpu, target.flags)
    # A CPU's own name would let LLVM use all of its features.
    return specialized(text, target), (target.triple, target.oldest_cpu, target.flags)


def object_code(text: str, target: Target | GpuTarget, *, inlines: bool = False) -> bytes:
    return _run(compiler.object_code, text, target, inlines)


def assembly(text: str, target: Target | GpuTarget) -> str:
    return _run(compiler.assembly, text, target, inlines=False)


def _run(step: Callable[..., T], text: str, target: Target | GpuTarget, inlines: bool) -> T:
    """LLVM's SPIR-V back end remembers one module's labels, and gives them to the next."""
    text, machine = job(text, target)
    if not (isinstance(target, GpuTarget) and target.is_spirv):
        return step(text, machine, inlines or isinstance(target, GpuTarget))
    try:
        return isolated(partial(step, machine=machine), text)
    except Crashed as error:
        raise UnsupportedError(f"LLVM could not make SPIR-V of the kernels: {error}") from None
