"""Build a branch or a loop's body as a function of its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from .builder import Function, current
from .dtypes import DType, bool_
from .facts import Assumption
from .opcodes import Op
from .sizes import Dim, Size, symbols
from .tensor import Tensor, ordered


class Region(NamedTuple):
    function: Function  # it takes the arguments, and then a stand-in for each capture
    captures: tuple[Tensor, ...]  # the outer values that it reads


class Varying(NamedTuple):
    """An axis of a result whose size is known only once the branch or the loop has run."""

    position: int
    axis: int
    after: Size
    within: Size | None = None  # a loop's symbol for it at the start of an iteration


def trace(
    body: Callable[..., Sequence[Tensor]], arguments: Sequence[tuple[Sequence[Dim], DType]] = ()
) -> Region:
    """Call `body` on arguments of these shapes and types.

    Work on weights and sizes alone is shared instead of captured, so that it can still be prepared.
    """
    builder = current()

    def is_captured(x: Tensor) -> bool:
        return x.varies and x.depth < builder.depth

    with builder.nested(), builder.facts.scope() as assumptions:
        own = [builder.opaque(Op.ARGUMENT, (), shape, dtype) for shape, dtype in arguments]
        results = body(*own)
        nodes = ordered([*own, *builder.effects, *results], stop=is_captured)
        captures = tuple(filter(is_captured, nodes))
        new = {x: builder.opaque(Op.ARGUMENT, (), x.shape, x.dtype) for x in captures}
        for x in nodes:
            if x not in new:  # its shape is fixed now, while the region's facts still hold
                operands = tuple(new[y] for y in x.operands)
                same = x.shape == x.stated_shape and all(new[y] is y for y in x.operands)
                new[x] = x if same else replace(x, operands=operands, stated_shape=x.shape)
        parts = [tuple(new[x] for x in xs) for xs in ([*own, *captures], results, builder.effects)]
    return Region(Function(parts[0], parts[1], parts[2], tuple(assumptions)), captures)


def run(
    op: Op,
    operands: Sequence[Tensor],
    regions: Sequence[Region],
    like: Sequence[Tensor],
    varying: Sequence[Varying],
    **attributes: object,
) -> list[Tensor]:
    """Emit a branch or a loop, whose results are `like` these but for the varying axes."""
    builder, shapes = current(), [list(x.shape) for x in like]
    for axis in varying:
        shapes[axis.position][axis.axis] = axis.after
    node = builder.opaque(
        op,
        [*operands, *(x for region in regions for x in region.captures)],
        (),
        bool_,
        regions=tuple(region.function for region in regions),
        types=tuple((tuple(shape), x.dtype) for shape, x in zip(shapes, like, strict=True)),
        varying=tuple(varying),
        **attributes,
    )
    builder.effect(node)
    return [
        builder.opaque(Op.RESULT, [node], shape, dtype, position=position)
        for position, (shape, dtype) in enumerate(node.attributes["types"])
    ]


def defined_by(effect: Tensor) -> list[Size]:
    """Return the symbols that have a value once the effect has happened."""
    a = effect.attributes
    return [a["symbol"]] if effect.op == Op.SIZE else [axis.after for axis in a.get("varying", ())]


def assumptions_after(function: Function) -> dict[Tensor | None, list[Assumption]]:
    """Group a function's assumptions by the effect that sets their last symbol, if one does."""
    effects = [x for x in function.nodes() if x.op in (Op.SIZE, Op.BRANCH, Op.LOOP)]
    setter = {str(size): n for n, x in enumerate(effects) for size in defined_by(x)}
    groups: dict[Tensor | None, list[Assumption]] = {}
    for a in function.assumptions:
        last = max((setter[name] for name in symbols(a.size) if name in setter), default=None)
        groups.setdefault(None if last is None else effects[last], []).append(a)
    return groups


def set_by(x: Tensor) -> list[Size]:
    """Like `defined_by`, with the symbols that a loop sets for each iteration."""
    if x.op != Op.LOOP:
        return defined_by(x)
    return [*defined_by(x), x.attributes["counter"], *(a.within for a in x.attributes["varying"])]


def captured(node: Tensor) -> list[dict[Tensor, Tensor]]:
    """Return, per region of a branch or a loop, the operand that each stand-in stands for."""
    own = len(node.attributes["types"]) if node.op == Op.LOOP else 0
    operands = iter(node.operands[own if node.op == Op.LOOP else 1 :])
    return [
        {x: next(operands) for x in region.parameters[own:]}
        for region in node.attributes["regions"]
    ]
