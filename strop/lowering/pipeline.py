"""The steps from a StableHLO module to a program."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from strop.errors import StropError, UnsupportedError
from strop.mhlo_builder.core import dtypes
from strop.mhlo_builder.core.builder import Builder, Function, current
from strop.mhlo_builder.stablehlo.writer import Module
from strop.runtime.program import DeviceCode, Program, joined
from strop.support import progress

from . import target as targets
from .cpu.kernel import CpuBackend
from .gpu import threads
from .gpu.kernel import GpuBackend
from .host.module import Backend, Emitted, emit
from .ir.graph import preparation_of
from .ir.printer import graph_text
from .ir.reader import read
from .listing import listing
from .llvm import toolchain
from .llvm.workers import Workers
from .passes.attention import simplify_attention
from .passes.bounded_exp import bound_exponentials
from .passes.canonicalize import lower_pools, lower_sorts, remove_empty
from .passes.channels import separate_channels
from .passes.concat_in_place import concatenate_in_place
from .passes.contractions import lower_products
from .passes.copy_insertion import insert_copies
from .passes.fuse_attention import fuse_attention
from .passes.integer_products import find_integer_products
from .passes.merge_products import merge_products
from .passes.split_lines import split_lines
from .passes.split_reductions import ON_CPU, ON_GPU, split_reductions
from .passes.weight_prepacking import prepack_weights, recipe
from .schedule.scheduler import schedule_function
from .target import GpuTarget, Target

Pass = Callable[[Function], Function]


def passes(target: Target) -> dict[str, Pass]:
    """Return the graph passes by name, in the order that they run in."""
    backend = _backend(target)
    packing, gpu = backend.packing(), backend if isinstance(backend, GpuBackend) else None
    attends = partial(fuse_attention, packing=packing, can_attend=gpu.can_attend) if gpu else None
    runs: dict[str, Pass | None] = {
        "remove-empty": remove_empty,
        "find-integer-products": partial(find_integer_products, packing=packing),
        "separate-channels": separate_channels,
        "lower-pools": lower_pools,
        "split-lines": split_lines if gpu else None,
        "lower-sorts": lower_sorts,
        "fuse-attention": attends,
        "bound-exponentials": bound_exponentials,
        "simplify-attention": simplify_attention,
        "split-reductions": partial(split_reductions, splitting=ON_GPU if gpu else ON_CPU),
        "merge-products": merge_products if gpu else None,
        "lower-products": partial(lower_products, packing=packing),
        "prepack-weights": prepack_weights,
        "concatenate-in-place": partial(concatenate_in_place, pools_read_paddings=bool(gpu)),
        "insert-copies": insert_copies,
    }
    return {name: run for name, run in runs.items() if run}


@progress.shown()
def lower(module: Module, target: Target, *, linkable: bool = False, cores: int = 1) -> Program:
    """A `linkable` program's code is LLVM IR, to become a part of a larger object.

    LLVM runs on up to so many `cores`, which changes nothing of the result.
    """
    progress.report("optimizing the graph")
    with Workers(cores) as workers, Builder(is_limited=False).active():
        main = _after(passes(target).values(), _read(module, target))
        program = _linkable(main, target) if linkable else _compiling(main, target, workers)
        if (preparation := preparation_of(main)) is None:
            return program()
        with Builder(is_limited=False).active():  # it has no sizes to assume anything of
            prepared = _compiling(_finished(preparation), targets.host(), workers)
        made = recipe(preparation)
        return replace(program(), preparation=replace(prepared(), recipe=made))


def text(module: Module, target: Target, stage: str) -> str:
    """Return the module as it is at a stage that comes after "stablehlo"."""
    with Builder(is_limited=False).active():
        if stage == "passes":
            graphs = _graphs(module, target)
            return "\n\n".join(f"=== {name} ===\n{graph_text(graph)}" for name, graph in graphs)
        for name, main in _graphs(module, target):
            if name == stage:
                return graph_text(main)
        if stage == "schedule":
            return _schedule_text(main, target)
        if stage not in ("kernels", "llvm", "asm"):
            raise UnsupportedError(f"the pass {stage!r} runs only for a GPU")
        kernels = _emit(main, target).kernels
    if stage != "kernels":
        toolchain.to_llvm_dialect(kernels, target.gpu)
    if stage == "asm":
        return toolchain.assembly(toolchain.llvm_ir(kernels), target.gpu or target)
    return str(kernels)


def _backend(target: Target) -> Backend:
    if target.blas and (target.gpu is None or target.gpu.is_spirv):
        raise StropError(
            "the option blas calls cuBLASLt or hipBLASLt, so it needs a GPU of NVIDIA's or AMD's, "
            f"and this model is being compiled for {'OpenCL' if target.gpu else 'a CPU'}"
        )
    if target.gpu:
        return GpuBackend(target.gpu, target.precision, target.tf32, target.blas)
    return CpuBackend(target)


def _read(module: Module, target: Target) -> Function:
    function = read(module)
    current().facts.trusts_data = True  # every check is in the function by now
    if not target.converts_float16 and any(x.dtype == dtypes.float16 for x in function.all_nodes()):
        raise UnsupportedError(f"float16 needs conversion instructions that {target.cpu} lacks")
    return function


def _graphs(module: Module, target: Target) -> Iterator[tuple[str, Function]]:
    """Yield the graph as it is read, and then after each pass, with the stage's name."""
    yield "graph", (function := _read(module, target))
    for name, run in passes(target).items():
        yield name, (function := run(function))


def _after(runs: Iterable[Pass], function: Function) -> Function:
    for run in runs:
        function = run(function)
    return function


def _finished(preparation: Function) -> Function:
    """Run the passes that come after the one that has split the preparation off."""
    runs = list(passes(targets.host()).values())
    return _after(runs[runs.index(prepack_weights) + 1 :], preparation)


def _schedule_text(main: Function, target: Target) -> str:
    def listed(title: str, function: Function, target: Target) -> str:
        schedule = schedule_function(function, backend := _backend(target))
        launches = emit(schedule, backend, target).description.kernels
        return listing(title, schedule, backend, launches)

    parts = [listed("main", main, target)]
    if preparation := preparation_of(main):
        with Builder(is_limited=False).active():
            parts.append(listed("preparation", _finished(preparation), targets.host()))
    return "\n".join(parts)


def _emit(
    function: Function, target: Target, hand_over: Callable[[Any], None] | None = None
) -> Emitted:
    backend = _backend(target)
    return emit(schedule_function(function, backend), backend, target, hand_over)


def _compiling(function: Function, target: Target, workers: Workers) -> Callable[[], Program]:
    """Give the function's code to the workers, and return how to wait for the program."""
    objects: list[Callable[[], bytes]] = []

    def hand_over(module: Any) -> None:
        objects.append(workers.compile(*toolchain.job(_host_ir(module), target)))

    emitted = _emit(function, target, hand_over)
    hand_over(emitted.host)
    program = _with_device_code(emitted, target)

    def finished() -> Program:
        counted = progress.counted("making machine code, part", objects)
        return replace(program, code=joined([wait() for wait in counted]))

    return finished


def _linkable(function: Function, target: Target) -> Callable[[], Program]:
    emitted = _emit(function, target)
    program = replace(_with_device_code(emitted, target), code=_host_ir(emitted.host).encode())
    return lambda: program


def _host_ir(module: Any) -> str:
    toolchain.to_llvm_dialect(module, None)
    return toolchain.llvm_ir(module)


def _with_device_code(emitted: Emitted, target: Target) -> Program:
    device = _device_code(emitted, target.gpu) if target.gpu else None
    return replace(emitted.description, device=device)


def _device_code(emitted: Emitted, gpu: GpuTarget) -> DeviceCode:
    toolchain.to_llvm_dialect(emitted.kernels, gpu)
    source = toolchain.llvm_ir(emitted.kernels)
    if gpu.kind == "cuda":
        image = toolchain.assembly(source, gpu).encode()
    else:
        image = toolchain.object_code(source, gpu)
    return DeviceCode(gpu.kind, gpu.cpu, source, image, threads.COUNT)
