"""Emit a function's kernels and its host program, and describe the result."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Any, Protocol

from strop.mhlo_builder.core import regions
from strop.mhlo_builder.core.builder import Function
from strop.mhlo_builder.core.dtypes import DType
from strop.mhlo_builder.core.opcodes import Op
from strop.mhlo_builder.core.tensor import Tensor
from strop.mhlo_builder.stablehlo.mlir import ir, new_context
from strop.runtime import program

from ..codegen.arguments import Signature, signature_of
from ..codegen.grid import Grid, Nest
from ..ir import graph
from ..ir.graph import LoweredOp
from ..passes.copy_insertion import overwritable
from ..passes.operand_layout import Packing
from ..schedule.buffer_assignment import place, sized_by_data
from ..schedule.fingerprint import structure
from ..schedule.layout import Layout
from ..schedule.scopes import Scheduler, Scope
from ..schedule.stitching import Kernel
from ..target import Target
from .launch import Host, Launch
from .plan_function import emit_plan
from .run_function import emit_run


class Kernels(Scheduler, Protocol):
    """How a kind of target does its kernels."""

    def packing(self, precision: DType | None) -> Packing: ...

    def module(self, host: Any) -> tuple[Any, Any]:
        """Return the module for the kernels, and the block to emit them into."""

    def schedule(self, kernel: Kernel, layout: Layout) -> Grid:
        """Return how the kernel is cut into tasks."""

    def tiles(self, nest: Nest, kernel: Kernel, grid: Grid) -> str:
        """Say in words how a task works through one of the kernel's loop nests."""

    def emit(self, name: str, signature: Signature, layout: Layout, grid: Grid) -> None:
        """Emit the kernel's function."""


@dataclass(frozen=True)
class Emitted:
    host: Any  # an MLIR module
    kernels: Any  # the same one on a CPU
    description: program.Program  # without its code


def emit(main: Scope, kernels: Kernels, target: Target) -> Emitted:
    function, nodes, on_gpu = main.function, main.function.all_nodes(), target.gpu is not None
    prepared = [x for x in nodes if x.op == LoweredOp.PREPARED]
    prepared.sort(key=lambda x: x.attributes["position"])
    buffers = dict.fromkeys(x for kernel, _ in main.kernels() for x in kernel.buffers)
    constants = [x for x in buffers if x.op == Op.CONSTANT]
    placement = place(main, [*prepared, *constants])
    inputs = tuple(map(_input, function.parameters))
    free = [size for given in inputs for size in given.shape if isinstance(size, str)]
    names = [*free, *(str(size) for x in nodes for size in regions.set_by(x))]
    symbols = {name: number for number, name in enumerate(names)}

    with new_context(), ir.Location.unknown():
        module = ir.Module.create()
        device, body = kernels.module(module)
        with ir.InsertionPoint(body):
            launches = _emit_kernels(main, kernels, symbols)
        with ir.InsertionPoint(module.body):
            task_bytes = [each.grid.task_bytes for each in launches.values() if not on_gpu]
            emit_plan(function, free, placement, task_bytes)
        host = Host(free, symbols, launches, placement, on_gpu)
        emit_run(host, main, module)
    pairs = {} if on_gpu else overwritable(function)
    overwrites = {x: given.attributes["position"] for x, given in pairs.items()}
    description = program.Program(
        code=b"",
        triple=target.triple,
        features=target.features,
        inputs=inputs,
        outputs=tuple(
            program.Output(x.dtype, x.ndim, sized_by_data(x), overwrites.get(x))
            for x in function.results
        ),
        constants=tuple(x.attributes["value"] for x in constants),
        checks=tuple(host.checks),
        kernels=tuple(_described(launches[kernel], layout) for kernel, layout in main.kernels()),
        slots=placement.slots,
        names=tuple(x.attributes["name"] for x in constants),
        serves=() if function.parameters else _served(function, main),
    )
    return Emitted(module, device, description)


def _served(function: Function, main: Scope) -> tuple[int, ...]:
    """Return for each launch a bit for each result that needs it, or -1 if an effect does."""
    needs = defaultdict[Tensor, int](int, dict.fromkeys(function.effects, -1))
    for n, x in enumerate(function.results):
        needs[x] |= 1 << n
    for x in reversed(function.nodes()):
        for operand in x.operands:
            needs[operand] |= needs[x]
    served = ([needs[stage.root] or -1 for stage in kernel.stages] for kernel, _ in main.kernels())
    return tuple(reduce(or_, each) for each in served)


def _emit_kernels(
    main: Scope, kernels: Kernels, symbols: Mapping[str, int]
) -> dict[Kernel, Launch]:
    """Kernels with the same structure share their code."""
    emitted: dict[Hashable, tuple[str, Grid]] = {}
    launches: dict[Kernel, Launch] = {}
    for kernel, layout in main.kernels():
        signature = signature_of(kernel, symbols)
        if (key := (structure(kernel, layout), signature.symbols)) not in emitted:
            name = f"strop_{_kind(kernel, layout)}_{len(emitted)}"
            grid = kernels.schedule(kernel, layout)
            kernels.emit(name, signature, layout, grid)
            emitted[key] = name, grid
        name, grid = emitted[key]
        launches[kernel] = Launch(len(launches), name, signature, grid)
    return launches


def _input(x: Tensor) -> program.Input:
    shape = tuple(size if isinstance(size, int) else str(size) for size in x.stated_shape)
    return program.Input(x.attributes["name"], x.dtype, shape)


def _described(launch: Launch, layout: Layout) -> program.Kernel:
    kernel, words = launch.signature.kernel, len(launch.signature.types)
    last = kernel.stages[-1]
    worked = [x for s in kernel.stages for x in s.body if x.operands and x.op not in graph.VIEWS]
    places = tuple(dict.fromkeys(x.place for x in worked or [last.root]))
    return program.Kernel(launch.function, _kind(kernel, layout), repr(last.output), places, words)


def _kind(kernel: Kernel, layout: Layout) -> str:
    """Return the kind as a report names it."""
    kinds = {stage.kind for stage in kernel.stages}
    if LoweredOp.CONTRACT in kinds:
        return "contraction"
    if Op.REDUCE in kinds:
        return "rows" if any(layout.loops[s].along_depth for s in kernel.stages) else "window"
    return "loop" if all(stage.is_map for stage in kernel.stages) else kinds.pop().value
