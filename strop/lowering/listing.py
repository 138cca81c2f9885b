"""Print a schedule as text: each kernel with what it fused, its loops, its tasks and its tiles."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from strop.mhlo_builder.core.opcodes import Op
from strop.mhlo_builder.core.sizes import Dim, min_size
from strop.mhlo_builder.core.tensor import Tensor
from strop.runtime import program

from .codegen.grid import Grid, Nest
from .host.module import Kernels
from .ir.printer import Printer, region_names
from .schedule.layout import Layout, Order
from .schedule.loop_nest import Access
from .schedule.scopes import Scope
from .schedule.stitching import Kernel


def listing(title: str, main: Scope, backend: Kernels, launches: Sequence[program.Kernel]) -> str:
    """Values have the names that they have in the graph after the last pass."""
    lines = _Listing(Printer(main.function), backend, iter(launches)).scope(main)
    return "\n".join([f"{title}:", *_indented(lines)])


@dataclass(frozen=True)
class _Listing:
    printer: Printer
    backend: Kernels
    launches: Iterator[program.Kernel]  # those that are yet to be listed

    def scope(self, scope: Scope) -> Iterator[str]:
        for step in scope.steps:
            if isinstance(step, Kernel):
                yield from self._kernel(step, scope.layout)
                continue
            yield f"host: {self.printer.operation(step.node)}"
            for name, inner in zip(region_names(step.node), step.scopes, strict=False):
                yield from _indented([f"{name}:", *_indented(self.scope(inner))])

    def _kernel(self, kernel: Kernel, layout: Layout) -> Iterator[str]:
        launch, grid = next(self.launches), self.backend.schedule(kernel, layout)
        yield f"kernel {launch.name}:"
        yield from (f"  fuses  {place}" for place in launch.places if place)
        yield f"  tasks  {_tasks(grid)}"
        for nest in grid.nests:
            stage = nest.stage
            yield f"  loop nest for {self.printer.name(stage.root)}:"
            yield f"    loops  {_loops(nest)}"
            yield f"    tiles  {self.backend.tiles(nest, kernel, grid)}"
            for read in dict.fromkeys(reversed(stage.usual_reads)):
                yield f"    reads  {self._access(read, kernel, layout)}"
            if stage.is_contraction:
                yield f"    reads  {self._buffer(stage.panels, '', kernel, layout)}, as panels"
            if stage.kind != Op.CHECK:
                yield f"    writes {self._access(stage.write, kernel, layout)}"
            yield from (f"    {self.printer.operation(x)}" for x in stage.body)
        yield ""

    def _access(self, access: Access, kernel: Kernel, layout: Layout) -> str:
        return self._buffer(access.buffer, str(list(access.at)), kernel, layout)

    def _buffer(self, x: Tensor, index: str, kernel: Kernel, layout: Layout) -> str:
        text, order = f"{self.printer.name(x)}{index} : {x!r}", list(layout.order(x))
        if (long := [axis for axis in order if x.shape[axis] != 1]) != sorted(long):
            text += f", laid out as axes {order}"
        return f"{text}, local to the task" if x in kernel.local else text


def _indented(lines: Iterable[str]) -> Iterator[str]:
    return (f"  {line}".rstrip() for line in lines)


def _tasks(grid: Grid) -> str:
    cuts = {"rows": (grid.row_block, grid.rows), "columns": (grid.column_block, grid.columns)}
    parts = [
        f"up to {min_size(block, whole)} of {whole} {what}"
        for what, (block, whole) in cuts.items()
        if block is not None and whole != 1
    ]
    text = f"{grid.tasks}, each for {' and '.join(parts) or 'all of the work'}"
    text += "" if grid.rows == grid.all_rows else f" in one of {grid.counts[0]} groups"
    return text if grid.task_bytes == 0 else f"{text}, with {grid.task_bytes} bytes of its own"


def _loops(nest: Nest) -> str:
    """Return the loops from the outermost in. Axes that one loop counts stand together."""
    stage = nest.stage

    def loop(word: str, axes: Order, variables: Sequence[Dim], extents: Sequence[Dim]) -> str:
        return f"{word} " + ", ".join(f"{variables[axis]} < {extents[axis]}" for axis in axes)

    loops = [
        *([loop("rows", nest.rows, stage.variables, stage.space)] if nest.rows else []),
        *(loop("for", run, stage.variables, stage.space) for run in nest.inner),
        *(loop(stage.kind.value, run, stage.depth_variables, stage.depth) for run in nest.depth),
    ]
    return "; ".join(loops) or "none"
