"""The steps from a StableHLO module to a program."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from strop.errors import UnsupportedError
from strop.mhlo_builder import dtypes
from strop.mhlo_builder.builder import Builder, Function
from strop.mhlo_builder.mlir import ir, new_context
from strop.mhlo_builder.writer import Module
from strop.runtime import program

from . import backend, graph, host
from . import target as targets
from .assembling import assemble_buffers
from .canonical import canonicalize
from .cpu.kernel import emit_kernel
from .cpu.schedule import PARALLEL_WORK, Schedule, can_stitch, schedule
from .cpu.tiles import choose_tile
from .fusion import fuse
from .identity import structure
from .layout import choose_layout
from .memory import plan_memory
from .preparing import split_preparation
from .reader import read
from .stitching import Kernel, stitch
from .target import Target


@dataclass(frozen=True)
class _Emitted:
    module: Any  # MLIR
    description: program.Program  # without its code


def lower(module: Module, target: Target) -> program.Program:
    with Builder().active():
        preparation, main = _split(module, target)
        prepared = None
        if preparation.results or preparation.checks:
            here = replace(targets.host(), tiling=target.tiling)
            prepared = _finish(_emit(preparation, here), here)
        return replace(_finish(_emit(main, target), target), preparation=prepared)


def text(module: Module, target: Target, stage: str) -> str:
    """Return the program at one of the stages "kernels", "llvm" and "asm"."""
    with Builder().active():
        emitted = _emit(_split(module, target)[1], target).module
    if stage != "kernels":
        backend.to_llvm_dialect(emitted)
    return backend.assembly(emitted, target) if stage == "asm" else str(emitted)


def _split(module: Module, target: Target) -> tuple[Function, Function]:
    function = read(module)
    if not target.converts_float16 and any(
        x.dtype == dtypes.float16 for x in graph.nodes(function)
    ):
        raise UnsupportedError(f"float16 needs conversion instructions that {target.cpu} lacks")
    tile = partial(choose_tile, tiling=target.tiling)
    return split_preparation(
        canonicalize(function, lambda columns, dtype: tile(columns, dtype).width)
    )


def _finish(emitted: _Emitted, target: Target) -> program.Program:
    backend.to_llvm_dialect(emitted.module)
    return replace(emitted.description, code=backend.object_code(emitted.module, target))


def _emit(function: Function, target: Target) -> _Emitted:
    function = assemble_buffers(function)
    stages = fuse(function)
    layout = choose_layout(stages, function.results)
    kernels = stitch(stages, function.results, layout, partial(can_stitch, target.tiling))

    buffers = dict.fromkeys(x for kernel in kernels for x in kernel.buffers)
    leaves = (x for x in graph.nodes(function) if x.op == "prepared")
    prepared = sorted(leaves, key=lambda x: x.attributes["position"])
    constants = [x for x in buffers if x.op == "constant"]
    outside = {*function.parameters, *function.results, *prepared, *constants}
    nbytes = {x: x.size * x.dtype.itemsize for x in buffers if x not in outside}
    arena = plan_memory([kernel.buffers for kernel in kernels], nbytes)
    inputs = tuple(
        program.Input(
            x.attributes["name"],
            x.dtype,
            tuple(s if isinstance(s, int) else str(s) for s in x.stated_shape),
        )
        for x in function.parameters
    )
    symbols = [size for given in inputs for size in given.shape if isinstance(size, str)]
    checks = {x: number for number, x in enumerate(function.checks, 1)}

    emitted: dict[Hashable, tuple[str, Schedule]] = {}
    launches, described = [], []
    with new_context(), ir.Location.unknown():
        module = ir.Module.create()
        with ir.InsertionPoint(module.body):
            for kernel in kernels:
                if (key := structure(kernel, layout)) not in emitted:
                    plan = schedule(kernel, layout, target.tiling)
                    name = f"strop_{_kind(plan)}_{len(emitted)}"
                    emit_kernel(name, kernel, plan, layout, symbols, target.tiling.lanes)
                    emitted[key] = name, plan
                name, plan = emitted[key]
                check = checks.get(kernel.stages[0].root, 0)
                spare = plan.work - PARALLEL_WORK
                launches.append(
                    host.Launch(name, kernel.buffers, plan.tasks, spare, plan.thread_bytes, check)
                )
                described.append(_describe(name, kernel, plan))
            host.emit_plan(function, symbols, launches, arena)
            host.emit_run(function, symbols, launches, arena, [*prepared, *constants])
    description = program.Program(
        code=b"",
        triple=target.triple,
        features=target.features,
        inputs=inputs,
        outputs=tuple(program.Output(x.dtype, x.ndim) for x in function.results),
        constants=tuple(x.attributes["value"] for x in constants),
        preparation=None,
        checks=tuple(program.Check(x.attributes["message"], x.place) for x in checks),
        kernels=tuple(described),
    )
    return _Emitted(module, description)


def _kind(plan: Schedule) -> str:
    kinds = {nest.stage.kind for nest in plan.nests}
    if "contract" in kinds:
        return "contraction"
    if "reduce" in kinds:
        return "rows" if any(nest.along_depth for nest in plan.nests) else "window"
    return kinds.pop()


def _describe(name: str, kernel: Kernel, plan: Schedule) -> program.Kernel:
    last = kernel.stages[-1]
    worked = [x for s in kernel.stages for x in s.body if x.operands and x.op not in graph.VIEWS]
    places = dict.fromkeys(x.place for x in worked or [last.root])
    return program.Kernel(name, _kind(plan), repr(last.output), tuple(places))
