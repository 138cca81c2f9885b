"""Run LLVM on a module's text.

A worker process runs this file as its script, so it imports nothing of strop's.
"""

import os
import pickle
import select
import sys
from functools import cache
from threading import Thread
from typing import Any, TypeAlias

if __name__ == "__main__":
    sys.path.append(sys.argv[1])  # the folder that has the parent's llvmlite

import llvmlite.binding as llvm

Machine: TypeAlias = tuple[str, str, str]  # a triple, a processor and its features
MINOR = "strop-minor"  # the attribute of a function that takes little of a program's time
READY = b"."  # what a worker says once it has started


def object_code(text: str, machine: Machine, inlines: bool = False) -> bytes:
    target_machine, module = _optimized(text, machine, inlines)
    return target_machine.emit_object(module)


def assembly(text: str, machine: Machine, inlines: bool = False) -> str:
    target_machine, module = _optimized(text, machine, inlines)
    return target_machine.emit_assembly(module)


@cache
def _initialize() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


def _optimized(text: str, machine: Machine, inlines: bool) -> tuple[Any, Any]:
    """Unless it `inlines`, LLVM looks at one function at a time, which takes a third less."""
    _initialize()
    triple, cpu, features = machine
    is_spirv = triple.startswith("spirv")
    target_machine = llvm.Target.from_triple(triple).create_target_machine(
        cpu, features, opt=0 if is_spirv else 2, reloc="pic", codemodel="default"
    )
    module = llvm.parse_assembly(text, llvm.create_context())
    module.triple, module.data_layout = triple, str(target_machine.target_data)
    if is_spirv:  # the driver optimizes, and our passes would make types that SPIR-V lacks
        return target_machine, module
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    # The emitters have done all this already, and know the sizes better.
    options.loop_vectorization = options.slp_vectorization = False
    options.loop_unrolling = options.loop_interleaving = False
    for unit in [module] if inlines else (f for f in module.functions if not f.is_declaration):
        builder = llvm.create_pass_builder(target_machine, options)  # good for one run only
        if inlines:
            passes = builder.getModulePassManager()
        elif any(f'"{MINOR}"'.encode() in each for each in unit.attributes):
            passes = _few_passes()
        else:
            passes = builder.getFunctionPassManager()
        passes.run(unit, builder)
        llvm.NewPassManager._dispose(passes)  # llvmlite's own close() leaks it
        passes.detach()
    return target_machine, module


def _few_passes() -> Any:
    """Return passes that take a fifth of the usual time. Their code is up to a tenth slower."""
    passes = llvm.create_new_function_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.add_loop_rotate_pass()
    passes.add_sccp_pass()
    passes.add_simplify_cfg_pass()
    return passes


def _end_with_parent() -> None:
    hangup = select.poll()
    hangup.register(sys.stdin, select.POLLHUP)
    hangup.poll()
    os._exit(0)


def _serve() -> None:
    Thread(target=_end_with_parent, daemon=True).start()
    os.write(sys.stdout.fileno(), READY)
    while True:
        pickle.dump(object_code(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
        sys.stdout.flush()


if __name__ == "__main__":
    _serve()
