"""Branches that run in the generated code."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from strop.errors import InputError, UnsupportedError
from strop.mhlo_builder.core import regions, sizes
from strop.mhlo_builder.core.builder import current
from strop.mhlo_builder.core.errors import Raised, ShapeError
from strop.mhlo_builder.core.opcodes import Op
from strop.mhlo_builder.core.regions import Region, Varying
from strop.mhlo_builder.core.shapes import fixed
from strop.mhlo_builder.core.tensor import Tensor

from ..checks import check
from ..creation import constant, full
from ..elementwise import require_condition
from ..evaluation import needs_data, value
from ..movement import reshape

Tensors: TypeAlias = Sequence[Tensor]
Flag: TypeAlias = Tensor | bool
# What one side of a branch gives: its result at that position, an outer value, or no matter what.
Choice: TypeAlias = int | Tensor | None


class Mismatch(UnsupportedError):
    """A value's rank or type depends on the way that the program takes."""


class Arm(NamedTuple):
    region: Region
    error: str | None  # what it fails with, if it never returns


def cond(
    predicate: Tensor, then: Callable[[], Tensors], otherwise: Callable[[], Tensors]
) -> list[Tensor]:
    """Return the results of one of two functions. Their sizes may differ, but not their ranks.

    If sizes decide the predicate, the other function is not looked at. One whose operands do not
    fit fails only the calls that take it.
    """
    predicate = flag(predicate)
    if not predicate.varies and not needs_data(predicate):
        return list((then if value(predicate) else otherwise)())
    arms = [arm(then), arm(otherwise)]
    given = [each.region.function.results for each in arms if not each.error]
    for other in given[1:]:
        require_alike(given[0], other, "the branches give")
    count = max(map(len, given), default=0)
    return join(predicate, arms, [[None if a.error else n for a in arms] for n in range(count)])


def flag(x: Flag) -> Tensor:
    x = x if isinstance(x, Tensor) else constant(x)
    require_condition(x)
    return reshape(x, [])


def arm(function: Callable[[], Tensors]) -> Arm:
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

    region = regions.trace(body)
    return Arm(region, message)


def join(
    predicate: Tensor, arms: Sequence[Arm], choices: Sequence[Sequence[Choice]]
) -> list[Tensor]:
    """Return a result for each pair of choices."""
    if all(each.error for each in arms):
        raise Raised(", or ".join(dict.fromkeys(str(each.error) for each in arms)))
    inner = (s for a in arms for x in a.region.function.effects for s in regions.defined_by(x))
    hidden = sizes.symbols(*inner)
    like, varying = [], []
    for position, pair in enumerate(choices):
        given = [_chosen(a.region, c) for a, c in zip(arms, pair, strict=True) if c is not None]
        require_alike(given[:1], given[-1:], "the branches give")
        shape = list(given[0].shape)
        for axis, size in enumerate(shape):
            if size != given[-1].shape[axis] or sizes.symbols(size) & hidden:
                varying.append(Varying(position, axis, current().facts.run_time_symbol()))
                shape[axis] = 0
        like.append(full(shape, 0, given[0].dtype))
    sides = [
        _returning(
            a.region, [x if c[n] is None else c[n] for c, x in zip(choices, like, strict=True)]
        )
        for n, a in enumerate(arms)
    ]
    return regions.run(Op.BRANCH, [flag(predicate)], sides, like, varying)


def _chosen(region: Region, choice: int | Tensor) -> Tensor:
    return region.function.results[choice] if isinstance(choice, int) else choice


def _returning(region: Region, choices: Sequence[Choice]) -> Region:
    function, results = region.function, []
    stand_ins = dict(zip(region.captures, function.parameters, strict=True))
    for choice in choices:
        assert choice is not None
        if isinstance(choice, Tensor) and choice.varies:
            choice = stand_ins.setdefault(
                choice, current().opaque(Op.ARGUMENT, (), choice.shape, choice.dtype)
            )
        results.append(_chosen(region, choice))
    parameters = tuple(stand_ins.values())
    return Region(
        replace(function, parameters=parameters, results=tuple(results)), tuple(stand_ins)
    )


def require_alike(first: Tensors, second: Tensors, what: str) -> None:
    if [(x.ndim, x.dtype) for x in first] != [(x.ndim, x.dtype) for x in second]:
        raise Mismatch(f"{what} different ranks or types: {list(first)} and {list(second)}")
