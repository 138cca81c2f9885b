"""Regions that compute on single elements: recognize them, and apply them to whole tensors."""

from collections.abc import Callable, Sequence
from typing import Protocol

from strop import mhlo_builder as hlo
from strop.errors import UnsupportedError
from strop.mhlo_builder import Dim, DType, Tensor
from strop.mhlo_builder.core.builder import current, emit
from strop.mhlo_builder.core.opcodes import ELEMENTWISE, Op
from strop.mhlo_builder.core.tensor import ordered

from .elementwise import maximum, minimum


class Computation(Protocol):
    """An operation's region, which builds its body when it is called."""

    @property
    def dtypes(self) -> Sequence[DType]:
        """Those of its arguments."""

    def __call__(self, *arguments: Tensor) -> list[Tensor]: ...


_COMBINERS: dict[Op, Callable[[Tensor, Tensor], Tensor]] = {
    Op.ADD: hlo.add,
    Op.MULTIPLY: hlo.multiply,
    Op.MAXIMUM: maximum,
    Op.MINIMUM: minimum,
}
_ON_BOOL = {Op.MAXIMUM: hlo.bitwise_or, Op.MINIMUM: hlo.bitwise_and}


class Formula:
    """A region, built once on scalars that stand for any.

    The builder makes no value twice, so `is` tells whether a result is a given expression of them.
    """

    def __init__(self, region: Computation) -> None:
        builder = current()
        effects = len(builder.effects)
        self.arguments = [builder.opaque(Op.ARGUMENT, (), (), dtype) for dtype in region.dtypes]
        self.results = region(*self.arguments)
        self.reads = {x: {n} for n, x in enumerate(self.arguments)}  # by position
        for x in ordered(self.results):
            if read := {n for y in x.operands for n in self.reads.get(y, ())}:
                self.reads[x] = read
        steps = [x for x in self.reads if x.operands]
        if len(builder.effects) > effects or any(x.ndim or x.op not in ELEMENTWISE for x in steps):
            raise UnsupportedError("its region does more than element-wise work")

    def __call__(self, *operands: Tensor) -> list[Tensor]:
        return self.evaluate(self.results, operands)

    def evaluate(self, values: Sequence[Tensor], operands: Sequence[Tensor]) -> list[Tensor]:
        """Return some of the region's values, for operands that broadcast."""
        new = dict(zip(self.arguments, hlo.broadcast(*operands), strict=True))
        shape = new[self.arguments[0]].shape
        for x in ordered(values, stop=lambda x: x not in self.reads):
            if x not in self.reads:
                new[x] = hlo.broadcast_to(x, shape)
            elif x not in new:
                new[x] = emit(x.op, [new[y] for y in x.operands], shape, x.dtype, **x.attributes)
        return [new[x] for x in values]

    def promoted(self, operands: Sequence[Tensor]) -> list[Tensor]:
        """A region may compute in wider types than its operation's operands have."""
        return [x.astype(y.dtype) for x, y in zip(operands, self.arguments, strict=False)]

    def pair(self, position: int) -> tuple[Tensor, Tensor]:
        """Return the old and the new element that go with a result."""
        return self.arguments[position], self.arguments[len(self.results) + position]

    def combiner(self, position: int) -> Op | None:
        """Return the primitive by which a result combines its pair, if there is one."""
        result, (old, new) = self.results[position], self.pair(position)
        candidates = [*_COMBINERS.items(), *(_ON_BOOL.items() if old.dtype == hlo.bool_ else ())]
        fitting = (op for op, f in candidates if result is f(old, new) or result is f(new, old))
        return next(fitting, None)

    def combiners(self) -> list[Op] | None:
        """Return each result's combiner, if all have one."""
        found = [op for n in range(len(self.results)) if (op := self.combiner(n))]
        return found if len(found) == len(self.results) else None


def folded(
    step: Callable[..., Sequence[Tensor]],
    starts: Sequence[Tensor],
    count: Dim,
    elements: Callable[[Dim], Sequence[Tensor]],
    shape: Sequence[Dim],
) -> list[Tensor]:
    """Take `step` from the starts through `elements(i)`, in a loop. They all get this shape."""
    carried = [hlo.broadcast_to(x, shape) for x in starts]
    if count == 0:
        return carried
    return hlo.scan(lambda i, *state: (step(*state, *elements(i)), []), carried, count)[0]
