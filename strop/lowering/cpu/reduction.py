"""Emit a stage that reduces: along rows with the vectors inside the sum, or over a window."""

from collections.abc import Sequence

from strop.mhlo_builder import dtypes
from strop.mhlo_builder.reduction import identity
from strop.mhlo_builder.sizes import Dim, product, symbol

from ..code import Number, Value, Variable, constant, least, loop, select
from ..elements import FUNCTIONS
from ..indices import Index
from ..layout import Order
from ..point import Point
from .loops import Block, elements, vectors, with_position
from .schedule import Nest

_UNROLLED = 25  # elements of a window
_PARTIAL_SUM = 512  # additions in a row; more would lose accuracy


def emit_reduction(nest: Nest, block: Block) -> None:
    assert nest.stage.dominant is not None
    for point, index in elements(nest, block):
        total = _Reduction(nest, index, block.lanes).over(
            nest.depth, point, (0,) * len(nest.stage.depth)
        )
        point.knowing(nest.stage.dominant, total).produce(nest.stage, index)


class _Reduction:
    """The loops that combine elements into the one at `index`."""

    def __init__(self, nest: Nest, index: Index, lanes: int) -> None:
        reduce = nest.stage.dominant
        assert reduce is not None
        self.nest, self.index, self.lanes, self.operand = nest, index, lanes, reduce.operands[0]
        combine = reduce.attributes["combine"]
        self.combine = FUNCTIONS[combine]
        self.identity = constant(identity(combine, reduce.dtype), reduce.dtype)
        self.rounds = combine == "add" and dtypes.is_float(reduce.dtype)

    def over(
        self, runs: Sequence[Order], point: Point, inner: Index, total: Value | None = None
    ) -> Value:
        """Return `total` combined with all that the loops over `runs` reach."""
        stage = self.nest.stage
        if not runs:
            return self._join(
                total, point.element(self.operand, stage.operand_index(self.index, inner))
            )
        extent = product(stage.depth[axis] for axis in runs[0])
        count = product(stage.depth[axis] for run in runs for axis in run)
        if not self.nest.along_depth and isinstance(count, int) and count <= _UNROLLED:
            assert isinstance(extent, int)
            for step in range(extent):
                total = self.over(
                    runs[1:], point, with_position(inner, stage.depth, runs[0], step), total
                )
            assert total is not None
            return total
        variable = symbol(f"k{runs[0][0]}", limit=extent)
        inner = with_position(inner, stage.depth, runs[0], variable)
        in_vectors = self.nest.along_depth and not runs[1:]
        longest = _PARTIAL_SUM * (4 * self.lanes if in_vectors else 1)

        def partial(start: Number, stop: Value) -> Value:
            if in_vectors:
                return self._along(point, inner, variable, extent, (start, stop))
            result = Variable(self.identity.spread(point.lanes))
            for k in loop(start, stop):
                result.set(
                    self.combine(result.get(), self.over(runs[1:], point.at(variable, k), inner))
                )
            return result.get()

        if not self.rounds or (isinstance(extent, int) and extent <= longest):
            return self._join(total, partial(0, point.number(extent)))
        result = Variable(self.identity.spread(point.lanes))
        for start in loop(0, point.number(extent), longest):
            result.set(result.get() + partial(start, least(start + longest, point.number(extent))))
        return self._join(total, result.get())

    def _join(self, total: Value | None, more: Value) -> Value:
        return more if total is None else self.combine(total, more)

    def _along(
        self, point: Point, inner: Index, variable: Dim, extent: Dim, span: tuple[Number, Value]
    ) -> Value:
        """Combine a span of the innermost loop in vectors, and then the lanes with each other."""
        wide = 4 * self.lanes
        totals = {
            lanes: Variable(self.identity.spread(lanes))
            for lanes in (2**n for n in range(wide.bit_length()))
        }
        used = set()
        for inside in vectors(point, variable, extent, span, self.lanes, wide):
            more = self.over((), inside, inner)
            more = more if inside.mask is None else select(inside.mask, more, self.identity)
            totals[inside.lanes].set(self.combine(totals[inside.lanes].get(), more))
            used.add(inside.lanes)
        total = totals[max(used)].get()
        while total.lanes > 1:
            half = total.lanes // 2
            total = self.combine(total.part(0, half), total.part(half, half))
            total = self.combine(total, totals[half].get()) if half in used else total
        return total
