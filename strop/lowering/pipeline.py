"""The steps from a StableHLO module to a program."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from strop.errors import UnsupportedError
from strop.mhlo_builder import dtypes, regions
from strop.mhlo_builder.builder import Builder, Function, current
from strop.mhlo_builder.mlir import ir, new_context
from strop.mhlo_builder.sizes import Dim
from strop.mhlo_builder.tensor import Tensor
from strop.mhlo_builder.writer import Module
from strop.runtime import program

from . import backend, graph
from . import target as targets
from .arguments import Signature
from .assembling import assemble_buffers
from .canonical import Packing, canonicalize
from .cpu.kernel import CpuKernels
from .cpu.multipliers import supported_words
from .cpu.tiles import ROW_MULTIPLE
from .gpu import threads
from .gpu.kernel import GpuKernels
from .grid import Grid
from .host import Host, Launch
from .identity import structure
from .layout import Layout
from .narrowing import narrowed, rounded_weights
from .ownership import overwritable, own_buffers
from .placement import is_sized_by_data, place
from .planning import emit_plan
from .preparing import recipes, split_preparation
from .reader import read
from .scopes import arrange
from .stage import Stage
from .stitching import Kernel
from .target import Target


class Kernels(Protocol):
    """All that differs between kinds of target."""

    def panel_width(self, columns: Dim, dtype: dtypes.DType) -> int:
        """Return how many columns of a product's second operand are packed side by side."""

    def can_stitch(self, stage: Stage, rows: Dim, members: Sequence[Stage]) -> bool:
        """Return whether the stage may run in blocks of its rows, beside these others."""

    def fitted(self, kernel: Kernel, layout: Layout) -> Kernel:
        """Return the kernel without local values that a task has no room for."""

    def emit(self, name: str, signature: Signature, layout: Layout) -> Grid:
        """Emit the kernel's function, and return how to launch it."""


@dataclass(frozen=True)
class _Emitted:
    host: Any  # an MLIR module
    device: Any  # another, or None on a CPU
    description: program.Program  # without its code


def lower(module: Module, target: Target, *, linkable: bool = False) -> program.Program:
    """A `linkable` program's code is LLVM IR, to become a part of a larger object."""
    with Builder().active():
        preparation, main = _split(module, target)
        prepared = None
        if preparation.results or preparation.effects:
            with Builder().active():  # it has no sizes to assume anything of
                prepared = _finish(_emit(preparation, targets.host()), targets.host())
            prepared = replace(prepared, recipes=recipes(preparation))
        return replace(_finish(_emit(main, target), target, linkable), preparation=prepared)


def text(module: Module, target: Target, stage: str) -> str:
    """Return the kernels at one of the stages "kernels", "llvm" and "asm"."""
    with Builder().active():
        emitted = _emit(_split(module, target)[1], target)
    kernels = emitted.device if target.gpu else emitted.host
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
    return split_preparation(canonicalize(function, _packing(target)))


def _packing(target: Target) -> Packing:
    width, precision = _kernels(target).panel_width, target.precision
    if target.gpu:
        return Packing(width, precision, narrowed, frozenset(), winograd=False)
    words = supported_words(target.features)
    # Winograd's sums and differences would magnify the rounding.
    return Packing(width, precision, rounded_weights, words, not precision, ROW_MULTIPLE)


def _finish(emitted: _Emitted, target: Target, linkable: bool = False) -> program.Program:
    backend.to_llvm_dialect(emitted.host, None)
    host, device = backend.llvm_ir(emitted.host), None
    code = host.encode() if linkable else backend.object_code(host, target)
    if gpu := target.gpu:
        backend.to_llvm_dialect(emitted.device, gpu)
        source = backend.llvm_ir(emitted.device)
        image = (
            backend.assembly(source, gpu).encode()
            if gpu.kind == "cuda"
            else backend.object_code(source, gpu)
        )
        device = program.DeviceCode(gpu.kind, gpu.cpu, source, image, threads.COUNT)
    return replace(emitted.description, code=code, device=device)


def _emit(function: Function, target: Target) -> _Emitted:
    emitter, function = _kernels(target), own_buffers(assemble_buffers(function))
    main, nodes = arrange(function, emitter.can_stitch, emitter.fitted), function.all_nodes()
    prepared = sorted(
        (x for x in nodes if x.op == "prepared"), key=lambda x: x.attributes["position"]
    )
    buffers = dict.fromkeys(x for kernel, _ in main.kernels() for x in kernel.buffers)
    constants = [x for x in buffers if x.op == "constant"]
    placement = place(main, [*prepared, *constants])
    inputs = tuple(map(_input, function.parameters))
    free = [size for given in inputs for size in given.shape if isinstance(size, str)]
    symbols = [*free, *(str(size) for x in nodes for size in regions.set_by(x))]

    emitted: dict[Hashable, tuple[str, Grid]] = {}
    launches, described = dict[Kernel, Launch](), []
    with new_context(), ir.Location.unknown():
        host = ir.Module.create()
        device, body = threads.new_module() if target.gpu else (None, host.body)
        with ir.InsertionPoint(body):
            for kernel, layout in main.kernels():
                signature, kind = Signature(symbols, kernel), _kind(kernel, layout)
                if (key := structure(kernel, layout)) not in emitted:
                    name = f"strop_{kind}_{len(emitted)}"
                    emitted[key] = name, emitter.emit(name, signature, layout)
                name, grid = emitted[key]
                launches[kernel] = Launch(len(launches), name, grid)
                result = repr(kernel.stages[-1].output)
                described.append(
                    program.Kernel(name, kind, result, _places(kernel), len(signature.types))
                )
        with ir.InsertionPoint(host.body):
            task_bytes = [grid.task_bytes for _, grid in emitted.values() if not target.gpu]
            emit_plan(function, free, placement, task_bytes)
            checks = Host(main, symbols, launches, placement, bool(target.gpu)).emit()
    pairs = {} if target.gpu else overwritable(function)
    overwrites = {x: given.attributes["position"] for x, given in pairs.items()}
    description = program.Program(
        code=b"",
        triple=target.triple,
        features=target.features,
        inputs=inputs,
        outputs=tuple(
            program.Output(x.dtype, x.ndim, is_sized_by_data(x), overwrites.get(x))
            for x in function.results
        ),
        constants=tuple(x.attributes["value"] for x in constants),
        checks=tuple(checks),
        kernels=tuple(described),
        slots=placement.slots,
    )
    return _Emitted(host, device, description)


def _input(x: Tensor) -> program.Input:
    shape = tuple(size if isinstance(size, int) else str(size) for size in x.stated_shape)
    return program.Input(x.attributes["name"], x.dtype, shape)


def _kind(kernel: Kernel, layout: Layout) -> str:
    kinds = {stage.kind for stage in kernel.stages}
    if "contract" in kinds:
        return "contraction"
    if "reduce" in kinds:
        return "rows" if any(layout.loops[s].along_depth for s in kernel.stages) else "window"
    return kinds.pop()


def _places(kernel: Kernel) -> tuple[str, ...]:
    worked = [x for s in kernel.stages for x in s.body if x.operands and x.op not in graph.VIEWS]
    return tuple(dict.fromkeys(x.place for x in worked or [kernel.stages[-1].root]))
