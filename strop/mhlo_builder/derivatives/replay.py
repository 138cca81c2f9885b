"""Build a branch or a loop's body again, on other arguments."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from ..core import sizes
from ..core.builder import Function, current, emit
from ..core.opcodes import Op
from ..core.sizes import Dim
from ..core.tensor import Tensor
from ..ops.control.branches import cond
from ..ops.control.loops import repeat
from ..ops.creation import constant
from ..ops.evaluation import size_from


def replay(
    function: Function, arguments: Sequence[Tensor], known: Mapping[str, Dim]
) -> list[Tensor]:
    """`known` has sizes for its symbols. Its checks are left out: the original makes them."""
    builder, known = current(), dict(known)
    values: dict[Tensor, Any] = dict(zip(function.parameters, arguments, strict=True))
    place = builder.place
    for x in function.nodes():
        if x in values or x.op == Op.CHECK:
            continue
        builder.place, operands = x.place, [values[y] for y in x.operands]
        match x.op:
            case Op.CONSTANT:
                values[x] = x
            case Op.SIZE:
                known[str(x.attributes["symbol"])] = size_from(operands[0])
            case Op.BRANCH | Op.LOOP:
                values[x] = (_branch if x.op == Op.BRANCH else _loop)(x, operands, known)
                for axis in x.attributes["varying"]:
                    known[str(axis.after)] = values[x][axis.position].shape[axis.axis]
            case Op.RESULT:
                values[x] = operands[0][x.attributes["position"]]
            case _:
                attributes = {name: _sized(value, known) for name, value in x.attributes.items()}
                values[x] = emit(x.op, operands, _sized(x.shape, known), x.dtype, **attributes)
    builder.place = place
    return [values[x] for x in function.results]


def _sized(value: Any, known: Mapping[str, Dim]) -> Any:
    return sizes.map_sizes(value, lambda size: sizes.substitute(size, known))


def _branch(node: Tensor, operands: Sequence[Tensor], known: Mapping[str, Dim]) -> list[Tensor]:
    first, second = node.attributes["regions"]
    middle = 1 + len(first.parameters)
    then, otherwise = operands[1:middle], operands[middle:]
    return cond(
        operands[0], partial(replay, first, then, known), partial(replay, second, otherwise, known)
    )


def _loop(node: Tensor, operands: Sequence[Tensor], known: Mapping[str, Dim]) -> list[Tensor]:
    a = node.attributes
    (body,), count = a["regions"], len(a["types"])

    def iteration(i: Dim, *carried: Tensor) -> tuple[Tensor, list[Tensor]]:
        state = [constant(True), *carried]
        within = {str(axis.within): state[axis.position].shape[axis.axis] for axis in a["varying"]}
        going, *results = replay(
            body, [*state, *operands[count:]], {**known, **within, str(a["counter"]): i}
        )
        return going, results

    return [
        operands[0],
        *repeat(iteration, operands[1:count], _sized(a["count"], known), operands[0]),
    ]
