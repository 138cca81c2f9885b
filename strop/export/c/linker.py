"""Join the library's functions, its programs and the runtime's native code into one object file."""

from collections.abc import Sequence
from dataclasses import replace

import llvmlite.binding as llvm
import llvmlite.ir

from strop.lowering.llvm import toolchain
from strop.runtime.gpu import launcher
from strop.runtime.native import pool
from strop.runtime.program import ALIGNMENT, PLAN_FUNCTION, RUN_FUNCTION

from .codegen import calls
from .codegen.library import LibraryEmitter
from .codegen.structs import Build


def object_code(library: LibraryEmitter, builds: Sequence[Build], name: str) -> bytes:
    """Only the programs use more than the oldest CPU has, so the rest can check for that."""
    with calls.new_unit() as unit:
        interface = library.emit(name)
        toolchain.to_llvm_dialect(unit.module, None)
        text = toolchain.llvm_ir(unit.module)
    first, context = builds[0].target, llvm.create_context()
    target = replace(first, cpu=first.oldest_cpu, features=frozenset(), gpu=None)
    whole = llvm.parse_assembly(text, context)
    runtime = launcher.llvm_ir(first.gpu.is_spirv) if first.gpu else pool.llvm_ir(target.triple)
    for part in (_data(unit.data), runtime, *map(_program, builds)):
        whole.link_in(llvm.parse_assembly(part, context))
    for value in (*whole.functions, *whole.global_variables):
        if not value.is_declaration and value.name not in interface:
            value.linkage = "internal"
    llvm.initialize_native_asmparser()  # for CPUID
    return toolchain.object_code(str(whole), target)


def _data(content: bytearray) -> str:
    kind = llvmlite.ir.ArrayType(llvmlite.ir.IntType(8), len(content))
    variable = llvmlite.ir.GlobalVariable(llvmlite.ir.Module(), kind, calls.DATA)
    variable.initializer, variable.global_constant, variable.align = kind(content), True, ALIGNMENT
    return str(variable)


def _program(build: Build) -> str:
    text = build.program.code.decode()
    for name in (PLAN_FUNCTION, RUN_FUNCTION):
        text = text.replace(f"@{name}(", f"@{build.symbol(name)}(")
    return toolchain.specialized(text, build.target)
