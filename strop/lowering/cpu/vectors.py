"""How a loop nest without register tiles steps through its elements."""

from dataclasses import dataclass

from strop.mhlo_builder.core import sizes
from strop.mhlo_builder.core.opcodes import Op
from strop.mhlo_builder.core.sizes import Dim

from ..schedule.grid import AxisRun, TaskLoops
from ..schedule.layout import Layout
from ..schedule.loop_nest import LoopNest
from .costs import operations, steps_of

_SHORTEST_PERIOD = 5  # below it, the vectors would be too empty
_LONGEST_STEP = 4  # from lane to lane, that whole vectors are loaded for
_LONG = 64  # steps of a reduction


@dataclass(frozen=True)
class Vectors:
    lanes: int
    count: int  # at a time, so that their work overlaps
    along: str = "the last `for`"
    period: Dim | None = None  # that loop is two, of which the inner has so many steps

    def __str__(self) -> str:
        if self.lanes == 1:
            return "one element at a time"
        text = f"{self.count} vectors of up to {self.lanes} lanes along {self.along}"
        return text if self.period is None else f"{text}, in periods of {self.period}"


def plain_vectors(loops: TaskLoops, layout: Layout, lanes: int) -> Vectors:
    nest = loops.nest
    if nest.kind == Op.REDUCE and loops.along_depth:
        return Vectors(lanes, 4, "the reduction")
    if loops.along_depth or not loops.inner:
        return Vectors(1, 1)
    period = period_of(nest, loops.inner[-1], layout)
    if isinstance(period, int) and (period < _SHORTEST_PERIOD or lanes % period == 0):
        period = None
    count = 32 // max(nest.leader.dtype.itemsize, 4) if _has_long_passes(nest) else 2
    return Vectors(lanes, 1 if _is_strided(loops, layout) else count, period=period)


def _is_strided(loops: TaskLoops, layout: Layout) -> bool:
    """Return whether each lane reads by itself. That is long code, with enough to overlap."""
    nest, run = loops.nest, loops.inner[-1]
    steps = (run.step(layout.offset(read), nest.variables) for read in nest.usual_reads)
    return any(isinstance(step, int) and abs(step) > _LONGEST_STEP for step in steps)


def _has_long_passes(nest: LoopNest) -> bool:
    """Return whether each step goes down many rows, and so should read much of each."""
    if nest.kind == Op.SCATTER:
        return not nest.root.attributes["batch"]
    is_long = sizes.estimate(sizes.product(nest.depth)) > _LONG
    return nest.kind == Op.REDUCE and is_long and operations(steps_of(nest)) <= 12


def period_of(nest: LoopNest, run: AxisRun, layout: Layout) -> Dim | None:
    """Return what an index divides the loop's variable by, as that of a tiled tensor does."""
    variable = nest.variables[run.axes[-1]]
    offsets = map(layout.offset, [*nest.usual_reads, nest.write])
    atoms = (atom for offset in offsets for monomial in sizes.terms(offset) for atom in monomial)
    divisors = (
        atom.operands[1]
        for atom in atoms
        if atom.kind in ("div", "mod") and atom.operands[0] == variable
    )
    periods = (each for each in divisors if run.shape[run.axes[-1]] % each == 0)
    return max(periods, key=sizes.estimate, default=None)
