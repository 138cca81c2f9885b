"""Emit a function's kernels and its host program, and describe the result."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Any, Protocol

from strop.mhlo_builder.core import regions
from strop.mhlo_builder.core.opcodes import Op
from strop.mhlo_builder.core.sizes import Atom, Size
from strop.mhlo_builder.core.tensor import Tensor
from strop.mhlo_builder.stablehlo.mlir import ir, new_context
from strop.runtime import program
from strop.support import progress

from ..codegen.arguments import KernelSignature, signature_of
from ..cpu.costs import minor_kernels
from ..ir import graph
from ..ir.graph import LoweredOp
from ..passes.copy_insertion import overwritable
from ..schedule.buffer_assignment import assign_buffers, sized_by_data
from ..schedule.grid import THREADS, Grid
from ..schedule.scheduler import Schedule, Scheduler
from ..schedule.stitching import FusedKernel
from ..schedule.templates import instances
from ..target import Target
from . import blas
from .launch import Host, Launch
from .parts import Parts
from .plan_function import emit_plan
from .run_function import emit_run


class Backend(Scheduler, Protocol):
    """A kind of target: its scheduler, and the emitter of its kernels."""

    def module(self, host: Any) -> tuple[Any, Any]:
        """Return the module for the kernels, and the block to emit them into."""

    def derived_sizes(self, grid: Grid) -> tuple[Atom, ...]:
        """Return what the host is to compute for the kernel, once for all of its tasks."""

    def emit(self, name: str, signature: KernelSignature, grid: Grid, is_minor: bool) -> None:
        """Emit the kernel's function. One that `is_minor` takes little of the program's time."""


@dataclass(frozen=True)
class Emitted:
    host: Any  # an MLIR module
    kernels: Any  # the same one on a CPU
    description: program.Program  # without its code


def emit(
    main: Schedule, backend: Backend, target: Target, hand_over: Callable[[Any], None] | None = None
) -> Emitted:
    """`hand_over` takes modules of a CPU's kernels on the way, which the result then lacks."""
    function, nodes, on_gpu = main.function, main.function.all_nodes(), target.gpu is not None
    prepared = [x for x in nodes if x.op == LoweredOp.PREPARED]
    prepared.sort(key=lambda x: x.attributes["position"])
    buffers = dict.fromkeys(x for kernel in main.kernels() for x in kernel.buffers)
    constants = [x for x in buffers if x.op == Op.CONSTANT]
    assignment = assign_buffers(main, [*prepared, *constants])
    inputs = tuple(map(_input, function.parameters))
    free = [size for given in inputs for size in given.shape if isinstance(size, str)]
    known = [size for x in function.parameters for size in x.stated_shape if isinstance(size, Size)]
    known += [size for x in nodes for size in regions.set_by(x)] + [THREADS] * (not on_gpu)
    symbols = {str(size): number for number, size in enumerate(known)}

    with new_context(), ir.Location.unknown():
        module = ir.Module.create()
        device, body = backend.module(module)
        parts = Parts(body, None if on_gpu else hand_over)
        launches = _emit_kernels(main, backend, {str(size): size for size in known}, parts)
        with ir.InsertionPoint(module.body):
            task_bytes = [each.thread_bytes for each in launches.values() if not on_gpu]
            emit_plan(function, free, assignment, task_bytes)
        host = Host(free, symbols, launches, assignment, on_gpu)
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
        kernels=tuple(map(_described, launches.values())),
        slots=assignment.slots,
        names=tuple(x.attributes["name"] for x in constants),
        serves=() if function.parameters else _served(main),
    )
    return Emitted(module, device, description)


def _served(main: Schedule) -> tuple[int, ...]:
    """Return for each launch a bit for each result that needs it, and a last one for effects."""
    function = main.function
    needs = defaultdict[Tensor, int](
        int, dict.fromkeys(function.effects, 1 << len(function.results))
    )
    for n, x in enumerate(function.results):
        needs[x] |= 1 << n
    for x in reversed(function.nodes()):
        for operand in x.operands:
            needs[operand] |= needs[x]
    served = ([needs[nest.root] or -1 for nest in kernel.nests] for kernel in main.kernels())
    return tuple(reduce(or_, each) for each in served)


def _emit_kernels(
    main: Schedule, backend: Backend, atoms: Mapping[str, Size], parts: Parts
) -> dict[FusedKernel, Launch]:
    """Kernels with the same template share their code."""
    symbols = {kernel: signature_of(kernel, atoms).symbols for kernel in main.kernels()}
    sizes = {kernel: [atoms[name] for name in own] for kernel, own in symbols.items()}
    found = instances(sizes, backend.most_operands)
    minor = minor_kernels(Counter(template for template, _ in found.values()))
    emitted: dict[FusedKernel, Launch] = {}
    launches: dict[FusedKernel, Launch] = {}
    for kernel, (template, arguments) in progress.counted("generating kernel", found.items()):
        if kernel.nests[0].is_blas:
            words, grid = blas.numbers(kernel.nests[0]), backend.grid(kernel)
            signature = KernelSignature(tuple(words), kernel)
            launches[kernel] = Launch(len(launches), "strop_blas", signature, grid, words)
            continue
        names = *symbols[kernel], *arguments
        if (first := emitted.get(template)) is None:
            name, grid = f"strop_{_kind(kernel)}_{len(emitted)}", backend.grid(template)
            signature = KernelSignature(names, template, backend.derived_sizes(grid))
            with parts.kernel():
                backend.emit(name, signature, grid, template in minor)
            first = emitted[template] = Launch(len(launches), name, signature, grid, {})
        signature = KernelSignature(names, kernel, first.signature.derived)
        pairs = zip(first.signature.symbols, signature.symbols, strict=True)
        own = {old: atoms[new] for old, new in pairs if old != new} | arguments
        launches[kernel] = Launch(len(launches), first.function, signature, first.grid, own)
    parts.finish()
    return launches


def _input(x: Tensor) -> program.Input:
    shape = tuple(size if isinstance(size, int) else str(size) for size in x.stated_shape)
    return program.Input(x.attributes["name"], x.dtype, shape)


def _described(launch: Launch) -> program.Kernel:
    kernel, words = launch.signature.kernel, len(launch.signature.types)
    last = kernel.nests[-1]
    worked = [x for n in kernel.nests for x in n.body if x.operands and x.op not in graph.VIEWS]
    places = tuple(dict.fromkeys(x.place for x in worked or [last.root]))
    return program.Kernel(launch.function, _kind(kernel), repr(last.output), places, words)


def _kind(kernel: FusedKernel) -> str:
    """Return the kind as a report names it."""
    kinds = {nest.kind for nest in kernel.nests}
    if not kinds.isdisjoint(graph.PRODUCTS):
        return program.BLAS if kernel.nests[0].is_blas else "contraction"
    if Op.REDUCE in kinds:
        along_rows = any(kernel.layout.loops[nest].along_depth for nest in kernel.nests)
        return "rows" if along_rows else "window"
    return "loop" if all(nest.is_map for nest in kernel.nests) else kinds.pop().value
