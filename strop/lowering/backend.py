"""From the emitters' dialects to the LLVM dialect, and from there to machine code."""

import re
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from strop.mhlo_builder.mlir import run_passes, translate_module_to_llvmir

from .bridge import downgrade
from .target import Target

_TO_LLVM = "cse,convert-scf-to-cf,convert-to-llvm,reconcile-unrealized-casts"
_LEFTOVER = re.compile(r"(?<![\w.])(?:arith|math|scf|cf|vector|ub|builtin)\.\w+")


def to_llvm_dialect(module: Any) -> None:
    run_passes(module, _TO_LLVM)
    # Translating any other dialect would crash the process.
    if leftover := _LEFTOVER.search(module.operation.get_asm(assume_verified=True)):
        raise AssertionError(f"{leftover[0]} was not lowered")


@cache
def _initialize() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


def _optimized(module: Any, target: Target) -> tuple[Any, Any]:
    _initialize()
    machine = llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.flags, opt=2, reloc="pic", codemodel="default"
    )
    text = downgrade(translate_module_to_llvmir(module.operation))
    parsed = llvm.parse_assembly(text, llvm.create_context())
    parsed.triple, parsed.data_layout = target.triple, str(machine.target_data)
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    # The emitters have done all this already, and know the sizes better.
    options.loop_vectorization = options.slp_vectorization = False
    options.loop_unrolling = options.loop_interleaving = False
    builder = llvm.create_pass_builder(machine, options)
    passes = builder.getModulePassManager()
    passes.run(parsed, builder)
    llvm.NewPassManager._dispose(passes)  # llvmlite's own close() leaks it
    passes.detach()
    return machine, parsed


def object_code(module: Any, target: Target) -> bytes:
    machine, optimized = _optimized(module, target)
    return machine.emit_object(optimized)


def assembly(module: Any, target: Target) -> str:
    machine, optimized = _optimized(module, target)
    return machine.emit_assembly(optimized)
