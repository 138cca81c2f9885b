"""The steps from a StableHLO module to a program."""

from dataclasses import replace

from strop.errors import UnsupportedError
from strop.mhlo_builder.core import dtypes
from strop.mhlo_builder.core.builder import Builder, Function, current
from strop.mhlo_builder.stablehlo.writer import Module
from strop.runtime.program import DeviceCode, Program

from . import target as targets
from .cpu.kernel import CpuKernels
from .gpu import threads
from .gpu.kernel import GpuKernels
from .host.module import Emitted, Kernels, emit
from .ir.reader import read
from .llvm import backend
from .passes.canonicalize import canonicalize
from .passes.weight_prepacking import recipe, split_preparation
from .target import Gpu, Target


def lower(module: Module, target: Target, *, linkable: bool = False) -> Program:
    """A `linkable` program's code is LLVM IR, to become a part of a larger object."""
    with Builder(is_limited=False).active():
        preparation, main = _split(module, target)
        prepared = None
        if preparation.results or preparation.effects:
            with Builder(is_limited=False).active():  # it has no sizes to assume anything of
                prepared = _compile(preparation, targets.host())
            prepared = replace(prepared, recipe=recipe(preparation))
        return replace(_compile(main, target, linkable), preparation=prepared)


def text(module: Module, target: Target, stage: str) -> str:
    """Return the kernels at one of the stages "kernels", "llvm" and "asm"."""
    with Builder(is_limited=False).active():
        kernels = emit(_split(module, target)[1], _kernels(target), target).kernels
    if stage != "kernels":
        backend.to_llvm_dialect(kernels, target.gpu)
    if stage == "asm":
        return backend.assembly(backend.llvm_ir(kernels), target.gpu or target)
    return str(kernels)


def _kernels(target: Target) -> Kernels:
    return GpuKernels(target.gpu) if target.gpu else CpuKernels(target.tiling, target.features)


def _split(module: Module, target: Target) -> tuple[Function, Function]:
    function = read(module)
    current().facts.trusts_data = True  # every check is in the function by now
    if not target.converts_float16 and any(x.dtype == dtypes.float16 for x in function.all_nodes()):
        raise UnsupportedError(f"float16 needs conversion instructions that {target.cpu} lacks")
    return split_preparation(canonicalize(function, _kernels(target).packing(target.precision)))


def _compile(function: Function, target: Target, linkable: bool = False) -> Program:
    emitted = emit(function, _kernels(target), target)
    backend.to_llvm_dialect(emitted.host, None)
    host = backend.llvm_ir(emitted.host)
    code = host.encode() if linkable else backend.object_code(host, target)
    device = _device_code(emitted, target.gpu) if target.gpu else None
    return replace(emitted.description, code=code, device=device)


def _device_code(emitted: Emitted, gpu: Gpu) -> DeviceCode:
    backend.to_llvm_dialect(emitted.kernels, gpu)
    source = backend.llvm_ir(emitted.kernels)
    is_ptx = gpu.kind == "cuda"
    image = backend.assembly(source, gpu).encode() if is_ptx else backend.object_code(source, gpu)
    return DeviceCode(gpu.kind, gpu.cpu, source, image, threads.COUNT)
