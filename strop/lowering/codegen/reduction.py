"""The loops that combine a reduction's elements. A target says how to share them out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from strop.mhlo_builder.core import dtypes
from strop.mhlo_builder.core.opcodes import Op
from strop.mhlo_builder.core.sizes import Dim, product, symbol
from strop.mhlo_builder.core.tensor import Tensor

from ..ir.index_maps import Index
from ..schedule.layout import Order
from .code import Number, Value, Variable, least, loop
from .elemental_emitter import Point
from .elementwise import combined, identity_of
from .grid import Nest, with_position

_UNROLLED = 25  # elements of a window
_PARTIAL_SUM = 512  # additions in a row; more would lose accuracy


@dataclass(frozen=True)
class Span:
    """A stretch of one of the reduction's loops."""

    point: Point
    variable: Dim
    extent: Dim
    bounds: tuple[Number, Value]
    element: Callable[[Point], Value]


@dataclass(frozen=True)
class Reduction:
    """What becomes the stage's element at `index`."""

    nest: Nest
    index: Index
    along: Callable[["Reduction", Span], Value]  # the innermost loop, where it is shared out
    width: int  # how many elements that takes at a time

    @property
    def node(self) -> Tensor:
        return self.nest.stage.leader

    @cached_property
    def identity(self) -> Value:
        return identity_of(self.node)

    def combine(self, total: Value | None, more: Value) -> Value:
        return more if total is None else combined(self.node, total, more)

    def total(self, point: Point) -> Value:
        return self._over(self.nest.depth, point, (0,) * len(self.nest.stage.depth), None)

    def stepwise(self, span: Span, skip: Number = 0, step: int = 1) -> Value:
        """Combine every `step`th element of the span."""
        result = Variable(self.identity.spread(span.point.lanes))
        for k in loop(span.bounds[0] + skip, span.bounds[1], step):
            result.set(self.combine(result.get(), span.element(span.point.at(span.variable, k))))
        return result.get()

    def _over(
        self, runs: Sequence[Order], point: Point, inner: Index, total: Value | None
    ) -> Value:
        """Return `total` combined with all that the loops over `runs` reach."""
        stage = self.nest.stage
        if not runs:
            more = point.element(self.node.operands[0], stage.operand_index(self.index, inner))
            return self.combine(total, more)
        extent = product(stage.depth[axis] for axis in runs[0])
        count = product(stage.depth[axis] for run in runs for axis in run)
        if not self.nest.along_depth and isinstance(count, int) and count <= _UNROLLED:
            assert isinstance(extent, int)
            for step in range(extent):
                total = self._over(
                    runs[1:], point, with_position(inner, stage.depth, runs[0], step), total
                )
            assert total is not None
            return total

        variable = symbol(f"k{runs[0][0]}", limit=extent)
        inner = with_position(inner, stage.depth, runs[0], variable)
        is_shared = self.nest.along_depth and not runs[1:]
        longest, end = _PARTIAL_SUM * (self.width if is_shared else 1), point.number(extent)

        def partial(start: Number, stop: Value) -> Value:
            span = Span(
                point,
                variable,
                extent,
                (start, stop),
                lambda p: self._over(runs[1:], p, inner, None),
            )
            return self.along(self, span) if is_shared else self.stepwise(span)

        rounds = self.node.attributes["combine"] == Op.ADD and dtypes.is_float(self.node.dtype)
        if not rounds or (isinstance(extent, int) and extent <= longest):
            return self.combine(total, partial(0, end))
        result = Variable(self.identity.spread(point.lanes))
        for start in loop(0, end, longest):
            result.set(result.get() + partial(start, least(start + longest, end)))
        return self.combine(total, result.get())
