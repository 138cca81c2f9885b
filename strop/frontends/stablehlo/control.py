"""Branches and loops."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from strop import mhlo_builder as hlo
from strop.converters.stablehlo.shapes import sizes_of
from strop.mhlo_builder import Dim, DType, Tensor
from strop.mhlo_builder.core.opcodes import Op
from strop.mhlo_builder.ops.control.loops import ENDLESS, repeat
from strop.mhlo_builder.ops.elementwise import uniform_value
from strop.mhlo_builder.ops.evaluation import needs_data

from .graph import HloBlock


@dataclass(frozen=True)
class BoundRegion:
    """A block, as converters get it."""

    block: HloBlock
    run: Callable[[HloBlock, Sequence[Tensor]], list[Tensor]]

    @property
    def dtypes(self) -> list[DType]:
        return [stated.dtype for stated in self.block.types if stated]

    def __call__(self, *arguments: Tensor) -> list[Tensor]:
        return self.run(self.block, arguments)

    def giving(self, *values: int) -> "BoundRegion":
        """Return the region with other results."""
        return replace(self, block=replace(self.block, results=values))


def case(index: Tensor, *branches: BoundRegion) -> list[Tensor]:
    """An index that is out of range takes the last branch."""
    index = hlo.where(index < 0, len(branches), index)

    def among(first: int, last: int) -> list[Tensor]:
        if first == last:
            return branches[first]()
        middle = (first + last) // 2
        halves = partial(among, first, middle), partial(among, middle + 1, last)
        return hlo.cond(index <= middle, *halves)

    return among(0, len(branches) - 1)


class _Counter(NamedTuple):
    position: int  # among the loop's values
    first: Dim
    iterations: Dim  # at most


def while_loop(*arguments: Any) -> list[Tensor]:
    """The body sees a counter as a size, and what it does not change as the outer value."""
    *start, test, body = arguments
    changing = [n for n, x in enumerate(body.block.arguments) if body.block.results[n] != x]
    counter, further = _counter(start, test, body, changing)
    if counter and further is None:
        changing.remove(counter.position)

    def values(i: Dim | None, carried: Sequence[Tensor]) -> list[Tensor]:
        now = dict(enumerate(start)) | dict(zip(changing, carried, strict=True))
        if counter and i is not None:
            now[counter.position] = hlo.constant(counter.first + i, now[counter.position].dtype)
        return list(now.values())

    def iteration(i: Dim, *carried: Tensor) -> tuple[Tensor | bool, list[Tensor]]:
        results = body(*values(i, carried))
        return further is None or further(*results)[0], [results[n] for n in changing]

    count, going = counter.iterations if counter else ENDLESS, further is None or further(*start)[0]
    carried = [start[n] for n in changing]
    last = carried if count == 0 else repeat(iteration, carried, count, going)
    return values(count if further is None else None, last)


def _counter(
    start: Sequence[Tensor], test: BoundRegion, body: BoundRegion, changing: Sequence[int]
) -> tuple[_Counter | None, BoundRegion | None]:
    """Find a test `i < n` or `i < n and further`, where `i` goes up by 1 and `n` is a size."""
    (whole,), arguments = test.block.results, list(test.block.arguments)
    both = test.block.producer(whole, "stablehlo::and")
    less = test.block.producer(both.operands[0] if both else whole, "stablehlo::compare")
    if not less or less.attributes["comparison_direction"] != "LT":
        return None, test
    if less.operands[0] not in arguments:
        return None, test
    position = arguments.index(less.operands[0])
    step = body.block.producer(body.block.results[position], "stablehlo::add")
    if not step or step.operands[0] != body.block.arguments[position]:
        return None, test
    first = start[position]
    limit, stride = (
        _invariant(region, value, start, changing)
        for region, value in ((test, less.operands[1]), (body, step.operands[1]))
    )
    if limit is None or stride is None or uniform_value(stride) != 1:
        return None, test
    if first.dtype not in (hlo.int32, hlo.int64) or any(map(_is_data, (first, limit))):
        return None, test
    (low,), (high,) = sizes_of(first), sizes_of(limit)
    counter = _Counter(position, low, hlo.min_size(hlo.max_size(high - low, 0), ENDLESS))
    return counter, test.giving(both.operands[1]) if both else None


def _is_data(x: Tensor) -> bool:
    return x.varies or (x.op != Op.SIZES and needs_data(x))


def _invariant(
    region: BoundRegion, value: int, start: Sequence[Tensor], changing: Sequence[int]
) -> Tensor | None:
    """Return one of a loop's inner values, if all iterations have the same."""
    needed, operations = {value}, []
    for op in reversed(region.block.operations):
        if not needed.isdisjoint(op.results):
            needed.update(op.operands)
            operations.append(op)
    if any(op.regions or op.callee for op in operations):
        return None
    if any(region.block.arguments[n] in needed for n in changing):
        return None
    return region.run(replace(region.block, operations=operations[::-1], results=[value]), start)[0]


CONTROL: dict[str, Callable[..., list[Tensor]]] = {
    "stablehlo::if": hlo.cond,
    "stablehlo::case": case,
    "stablehlo::while": while_loop,
}
