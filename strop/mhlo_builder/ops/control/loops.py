"""Loops that run in the generated code."""

from collections.abc import Callable
from typing import Any, TypeAlias

from strop.errors import InputError, UnsupportedError
from strop.mhlo_builder.core import dtypes, regions, sizes
from strop.mhlo_builder.core.builder import current
from strop.mhlo_builder.core.errors import ShapeError
from strop.mhlo_builder.core.opcodes import Op
from strop.mhlo_builder.core.regions import Varying
from strop.mhlo_builder.core.shapes import require_equal
from strop.mhlo_builder.core.sizes import Dim, Shape, max_size, min_size
from strop.mhlo_builder.core.tensor import Tensor

from ..creation import constant, full
from ..elementwise import uniform_value
from ..evaluation import size_from
from ..indexing import scatter
from ..movement import narrow
from ..padding import pad
from .branches import Flag, Tensors, cond, flag, require_alike

# From the counter and the carried values to whether to go on, and the next values.
Body: TypeAlias = Callable[..., tuple[Flag, Tensors]]

ENDLESS = 2**62  # iterations
_FIRST_STEPS = 16  # that there is room for, where a loop's length is not known


def repeat(body: Body, carried: Tensors, count: Dim, going: Flag) -> list[Tensor]:
    """The loop primitive. `body(i, *carried)` says whether to go on, and gives the next values."""
    undo = current().checkpoint()
    try:
        return _repeat(body, carried, count, going)
    except (ShapeError, InputError):  # which matters only to the calls that get into the loop
        undo()
        return _peeled(body, carried, count, flag(going), _repeat)


def _repeat(body: Body, carried: Tensors, count: Dim, going: Flag) -> list[Tensor]:
    builder, start = current(), [flag(going), *carried]
    counter = builder.facts.run_time_symbol(limit=count)

    def iteration(went_on: Tensor, *arguments: Tensor) -> Tensors:
        builder.iterations.append(counter)
        try:
            goes_on, results = body(counter, *arguments)
        finally:
            builder.iterations.pop()
        require_alike(arguments, results, "two iterations give")
        return [went_on if uniform_value(flag(goes_on)) else flag(goes_on), *results]

    # An axis that an iteration changes gets a symbol, which may in turn change others.
    shapes, undo = [list(x.shape) for x in start], builder.checkpoint()
    within: dict[tuple[int, int], sizes.Size] = {}
    while True:
        types = [(shape, x.dtype) for shape, x in zip(shapes, start, strict=True)]
        region = regions.trace(iteration, types)
        function = region.function
        changed = [
            (position, axis)
            for position, x in enumerate(function.results)
            for axis, size in enumerate(x.shape)
            if size != function.parameters[position].shape[axis] and (position, axis) not in within
        ]
        if not changed:
            break
        undo()
        for position, axis in changed:
            shapes[position][axis] = within[position, axis] = builder.facts.run_time_symbol()
    assumed = [(n, a) for (n, a), s in within.items() if function.parameters[n].shape[a] != s]
    if any(start[n].shape[a] == 1 != function.results[n].shape[a] for n, a in assumed):
        undo()  # a size of 1 broadcasts in the first iteration, where a symbol would not
        return _peeled(body, carried, count, start[0], repeat)
    varying = [Varying(*at, builder.facts.run_time_symbol(), size) for at, size in within.items()]
    is_counted = bool(uniform_value(start[0])) and function.results[0] is function.parameters[0]
    attributes = {"counter": counter, "count": count, "is_counted": is_counted}
    return regions.run(Op.LOOP, start, [region], start, varying, **attributes)[1:]


def _peeled(
    body: Body, carried: Tensors, count: Dim, going: Tensor, rest: Callable[..., list[Tensor]]
) -> list[Tensor]:
    """Run the first iteration apart, and the others by `rest`."""

    def iterations() -> Tensors:
        goes_on, results = body(0, *carried)
        return rest(lambda i, *state: body(i + 1, *state), results, max_size(count - 1, 0), goes_on)

    return cond(going & (constant(count) > 0), iterations, lambda: carried)


def loop(
    body: Callable[..., tuple[Flag, Tensors, Tensors]],
    carried: Tensors,
    count: Dim | None = None,
    going: Flag = True,
) -> tuple[list[Tensor], list[Tensor]]:
    """Run `body(i, *carried)` at most `count` times, while it and `going` say so.

    `i` is a size. The body returns whether to go on, the next carried values, whose sizes may
    change, and its own results. Return the last carried values, and the results stacked.
    The body is called more than once.
    """
    builder, count = current(), ENDLESS if count is None else max_size(count, 0)
    undo, is_inner = builder.checkpoint(), builder.facts.later_than_now()
    steps: list[tuple[Shape, dtypes.DType]] = []
    stops = uniform_value(flag(going)) is not True

    def probe(i: sizes.Size, *arguments: Tensor) -> tuple[Flag, Tensors]:
        nonlocal stops
        goes_on, results, own = body(i, *arguments)
        stops |= uniform_value(flag(goes_on)) is not True
        if not steps:  # the first trace has the first iteration's sizes
            first = {str(i): 0}
            steps.extend((tuple(sizes.substitute(s, first) for s in x.shape), x.dtype) for x in own)
        return goes_on, results

    last = repeat(probe, carried, count, going)
    if not steps:
        return last, []
    undo()
    if is_inner(*(size for shape, _ in steps for size in shape)):
        raise UnsupportedError("a loop stacks results whose sizes depend on each iteration's data")
    stacks = [full([0 if stops else count, *shape], 0, dtype) for shape, dtype in steps]
    if stops:
        return _stack_until_stopped(body, carried, stacks, count, flag(going))

    def stacking(i: Dim, *state: Tensor) -> tuple[Flag, Tensors]:
        _, results, own = body(i, *state[: len(carried)])
        return True, [*results, *_stacked(state[len(carried) :], i, own)]

    last = repeat(stacking, [*carried, *stacks], count, True)
    return last[: len(carried)], last[len(carried) :]


def _stacked(stacks: Tensors, i: Dim, results: Tensors) -> list[Tensor]:
    for stack, x in zip(stacks, results, strict=True):
        for wanted, size in zip(stack.shape[1:], x.shape, strict=True):
            require_equal(size, wanted, "the sizes of two iterations' results")
    return [scatter(s, [constant(i)], [0], x) for s, x in zip(stacks, results, strict=True)]


def _stack_until_stopped(
    body: Callable[..., Any], carried: Tensors, stacks: Tensors, count: Dim, going: Tensor
) -> tuple[list[Tensor], list[Tensor]]:
    """An inner loop fills the stacks in place, and an outer one doubles them."""
    n = len(carried)

    def doubling(_: Dim, done: Tensor, *state: Tensor) -> tuple[Flag, Tensors]:
        room = state[n].shape[0]
        more = min_size(room + _FIRST_STEPS, max_size(count - room, 0))

        def filling(j: Dim, _: Tensor, done: Tensor, *state: Tensor) -> tuple[Flag, Tensors]:
            goes_on, results, own = body(room + j, *state[:n])
            filled = _stacked(state[n:], room + j, own)
            return goes_on, [flag(goes_on), done + 1, *results, *filled]

        grown = [pad(x, [(0, more), *[(0, 0)] * (x.ndim - 1)]) for x in state[n:]]
        goes_on, *last = repeat(filling, [constant(True), done, *state[:n], *grown], more, True)
        return goes_on & (last[0] < count), last

    done, *last = repeat(doubling, [constant(0), *carried, *stacks], ENDLESS, going)
    return last[:n], [narrow(stack, 0, 0, size_from(done)) for stack in last[n:]]


def scan(
    body: Callable[..., tuple[Tensors, Tensors]], carried: Tensors, count: Dim
) -> tuple[list[Tensor], list[Tensor]]:
    """Like `loop`, for a body that always goes on and does not say so."""
    return loop(lambda i, *state: (True, *body(i, *state)), carried, count)
