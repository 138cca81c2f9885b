"""Branches and loops that run in the generated code."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

from strop.errors import InputError, UnsupportedError

from . import dtypes, regions, sizes
from .builder import current
from .checks import check
from .creation import constant, full
from .elementwise import uniform_value
from .evaluation import needs_data, size_from, value
from .facts import Raised, ShapeError
from .movement import narrow, reshape
from .padding import pad
from .regions import Region, Varying
from .scattering import scatter
from .shapes import fixed, require_equal
from .sizes import Dim, Shape, max_size, min_size
from .tensor import Tensor

Tensors: TypeAlias = Sequence[Tensor]
Flag: TypeAlias = Tensor | bool

ENDLESS = 2**62  # iterations
_FIRST_STEPS = 16  # that there is room for, where a loop's length is not known


class Mismatch(UnsupportedError):
    """A value's rank or type depends on the way that the program takes."""


def cond(
    predicate: Tensor, then: Callable[[], Tensors], otherwise: Callable[[], Tensors]
) -> list[Tensor]:
    """Return the results of one of two functions. Their sizes may differ, but not their ranks.

    If sizes decide the predicate, the other function is not looked at. One whose operands do not
    fit fails only the calls that take it.
    """
    predicate = _flag(predicate)
    if not predicate.varies and not needs_data(predicate):
        return list((then if value(predicate) else otherwise)())
    traced = [_branch(then), _branch(otherwise)]
    if not (returning := [region.function.results for region, error in traced if error is None]):
        raise Raised(", or ".join(dict.fromkeys(str(error) for _, error in traced)))
    like = returning[0]
    for other in returning[1:]:
        _require_alike(like, other, "the branches give")
    visible = {s for region, _ in traced for s in _defined(region)}.isdisjoint
    varying = [
        Varying(position, axis, current().facts.run_time_symbol())
        for position, x in enumerate(like)
        for axis, size in enumerate(x.shape)
        if size != returning[-1][position].shape[axis] or not visible(sizes.symbols(size))
    ]
    filler = tuple(
        full([s if visible(sizes.symbols(s)) else 0 for s in x.shape], 0, x.dtype) for x in like
    )
    branches = [
        region._replace(function=replace(region.function, results=filler)) if error else region
        for region, error in traced
    ]
    return regions.run("branch", [predicate], branches, like, varying)


def _flag(x: Flag) -> Tensor:
    x = x if isinstance(x, Tensor) else constant(x)
    if x.dtype != dtypes.bool_:
        raise ShapeError(f"a condition must be bool, not {x.dtype}")
    return reshape(x, [])


def _branch(function: Callable[[], Tensors]) -> tuple[Region, str | None]:
    """Return the branch, and the message that it fails with if it never returns."""
    builder, message = current(), None

    def body() -> Tensors:
        nonlocal message
        try:
            with builder.attempt(builder.place):
                return function()
        except Raised as error:
            message = str(error) or "the model raises an error"
        except (ShapeError, InputError) as error:
            message = str(error)
            for size in (size for x in builder.parameters for size in x.shape):
                fixed(size)  # other sizes might fit
        check(constant(False), message.replace("{}", "{ }"))
        return ()

    return regions.trace(body), message


def _defined(region: Region) -> frozenset[str]:
    """Return the symbols that are set inside the region."""
    return sizes.symbols(*(s for x in region.function.effects for s in regions.defined_by(x)))


def _require_alike(first: Tensors, second: Tensors, what: str) -> None:
    if [(x.ndim, x.dtype) for x in first] != [(x.ndim, x.dtype) for x in second]:
        raise Mismatch(f"{what} different ranks or types: {list(first)} and {list(second)}")


def repeat(
    body: Callable[..., tuple[Flag, Tensors]], carried: Tensors, count: Dim, going: Flag
) -> list[Tensor]:
    """The loop primitive. `body(i, *carried)` says whether to go on, and gives the next values."""
    builder, start = current(), [_flag(going), *carried]
    counter = builder.facts.run_time_symbol(limit=count)

    def iteration(_: Tensor, *arguments: Tensor) -> Tensors:
        builder.iterations.append(counter)
        try:
            goes_on, results = body(counter, *arguments)
        finally:
            builder.iterations.pop()
        _require_alike(arguments, results, "two iterations give")
        return [_flag(goes_on), *results]

    # An axis that an iteration changes gets a symbol, which may in turn change others.
    shapes, undo = [list(x.shape) for x in start], builder.checkpoint()
    within: dict[tuple[int, int], sizes.Size] = {}
    while True:
        region = regions.trace(
            iteration, [(shape, x.dtype) for shape, x in zip(shapes, start, strict=True)]
        )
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
    varying = [Varying(*at, builder.facts.run_time_symbol(), size) for at, size in within.items()]
    is_counted = all(uniform_value(flags[0]) is True for flags in (start, function.results))
    attributes = {"counter": counter, "count": count, "is_counted": is_counted}
    return regions.run("loop", start, [region], start, varying, **attributes)[1:]


def loop(
    body: Callable[..., tuple[Flag, Tensors, Tensors]],
    carried: Tensors,
    count: Dim | None = None,
    going: Flag = True,
) -> tuple[list[Tensor], list[Tensor]]:
    """Run `body(i, *carried)` at most `count` times, while it and `going` say so.

    `i` is a size. The body returns whether to go on, the next carried values, whose sizes may
    change, and its own results. Return the last carried values, and the results stacked.
    """
    builder, count = current(), ENDLESS if count is None else max_size(count, 0)
    undo, outer = builder.checkpoint(), builder.facts.run_time_symbols()
    steps: list[tuple[Shape, dtypes.DType]] = []
    stops = uniform_value(_flag(going)) is not True

    def probe(i: sizes.Size, *arguments: Tensor) -> tuple[Flag, Tensors]:
        nonlocal stops
        goes_on, results, own = body(i, *arguments)
        stops |= uniform_value(_flag(goes_on)) is not True
        if not steps:  # the first trace has the first iteration's sizes
            first = {str(i): 0}
            steps.extend((tuple(sizes.substitute(s, first) for s in x.shape), x.dtype) for x in own)
        return goes_on, results

    last = repeat(probe, carried, count, going)
    if not steps:
        return last, []
    undo()
    if not (builder.facts.run_time_symbols() - outer).isdisjoint(
        sizes.symbols(*(size for shape, _ in steps for size in shape))
    ):
        raise UnsupportedError("a loop stacks results whose sizes depend on each iteration's data")
    stacks = [full([0 if stops else count, *shape], 0, dtype) for shape, dtype in steps]
    if stops:
        return _stack_until_stopped(body, carried, stacks, count, _flag(going))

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
    body: Callable[..., tuple[Flag, Tensors, Tensors]],
    carried: Tensors,
    stacks: Tensors,
    count: Dim,
    going: Tensor,
) -> tuple[list[Tensor], list[Tensor]]:
    """An inner loop fills the stacks in place, and an outer one doubles them."""
    n = len(carried)

    def doubling(_: Dim, done: Tensor, *state: Tensor) -> tuple[Flag, Tensors]:
        room = state[n].shape[0]
        more = min_size(room + _FIRST_STEPS, max_size(count - room, 0))

        def filling(j: Dim, _: Tensor, done: Tensor, *state: Tensor) -> tuple[Flag, Tensors]:
            goes_on, results, own = body(room + j, *state[:n])
            return goes_on, [
                _flag(goes_on),
                done + 1,
                *results,
                *_stacked(state[n:], room + j, own),
            ]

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
