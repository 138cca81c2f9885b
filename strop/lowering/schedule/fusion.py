"""Decide which values are stored. All others are computed inside the loop nest that reads them."""

from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

from strop.mhlo_builder.core.builder import Function
from strop.mhlo_builder.core.dtypes import bfloat16, float16, float32
from strop.mhlo_builder.core.opcodes import ELEMENTWISE, Op
from strop.mhlo_builder.core.sizes import estimate, is_static
from strop.mhlo_builder.core.tensor import Tensor, ordered
from strop.mhlo_builder.ops.elementwise import uniform_value

from ..ir import graph
from ..ir.graph import LoweredOp
from .loop_nest import LoopNest
from .ragged import is_ragged

_DEEPEST = 64  # operations in one expression; it bounds the emitters' recursion
_MOST_COPIES = 64  # of a value that ragged reductions share
_LARGE = 1 << 18  # elements
_CHEAPEST = 24  # operations that are worth repeating to save a buffer
_FACTORS = {(op, n) for op in (LoweredOp.CONTRACT, LoweredOp.SCORES) for n in (0, 1)}
_FACTORS.add((LoweredOp.ATTENTION, 1))


class _Use(NamedTuple):
    """A loop nest's need of a value. Two uses that are equal ask for the same elements."""

    root: Tensor
    # From the root: what changed the index, and which operand.
    route: tuple[tuple[Tensor, int], ...]

    @property
    def one_to_one(self) -> bool:
        return all(x.op in (Op.RESHAPE, Op.TRANSPOSE) for x, _ in self.route)

    @property
    def repeats(self) -> bool:
        """Whether one element is asked for many times."""
        return self.multiplied or any(
            x.op in (Op.BROADCAST, LoweredOp.REMAP, LoweredOp.RANKS, LoweredOp.FALLBACK)
            or (x.op, operand) in ((Op.GATHER, 0), (Op.PAD, 1), (Op.SCATTER, 1))
            for x, operand in self.route
        )

    @property
    def multiplied(self) -> bool:
        """Whether a register tile reads it, which cannot afford to compute anything."""
        steps = {(x.op, operand) for x, operand in self.route}
        return (Op.PAD, 1) not in steps and not steps.isdisjoint(_FACTORS)


def fuse(function: Function, most_inputs: int | None) -> list[LoopNest | Tensor]:
    """Return the loop nests, and the host's own steps between them, in an order to run in."""
    order = function.nodes()
    cheap, users = _cheap(order), Counter(y for x in order for y in x.operands)
    stored = {*function.results, *function.effects}
    stored.update(y for x in function.effects if x.op in graph.CONTROL for y in x.operands)
    stored.update(y for x in order if x.op == Op.FOREST for y in (x, *x.operands))
    stored |= _around_blas(order, users, stored)
    uses: dict[Tensor, set[_Use]] = defaultdict(set)
    depth: dict[Tensor, int] = defaultdict(int)
    dominant: dict[Tensor, tuple[Tensor, tuple[Tensor, ...]]] = {}  # by root, with the route there
    needs: dict[Tensor, set[Tensor]] = defaultdict(set)  # by root, what it reads so far

    # The stack of a gather's indices is as good as a view, since each is read on its own.
    points = {x.operands[1] for x in order if x.op in (Op.GATHER, Op.SCATTER)}
    points = {x for x in points if x.op == Op.CONCATENATE and len(x.operands) == x.shape[-1]}
    ragged = {x for x in order if is_ragged(x)}

    logits = _logits(order)

    def is_padded(use: _Use) -> bool:
        """Storing such a value would give each row the longest one's length."""
        return not use.repeats and any(x in ragged for x, _ in use.route)

    def crowds(x: Tensor, use: _Use) -> bool:
        """Return whether computing the value there could give the loop nest too many inputs."""
        return most_inputs is not None and len(needs[use.root]) + len(x.operands) > most_inputs

    def joins_users(x: Tensor) -> bool:
        (use, *others), multiplied = uses[x], any(use.multiplied for use in uses[x])
        if x.op in (LoweredOp.COPY, LoweredOp.ASSEMBLE, Op.SCATTER, Op.SORT, *graph.GIVEN):
            return False
        if x.op == Op.CONSTANT:
            return uniform_value(x) is not None and not multiplied
        if x in logits or "is_read_in_place" in x.attributes:
            return True
        if x.op in graph.VIEWS or (x in points and not multiplied):
            return depth[x] < _DEEPEST
        if x in cheap:
            return not multiplied
        if _is_widening(x) and not multiplied and depth[x] < _DEEPEST:
            return True
        if _is_centering(x, users) and not any(each.repeats for each in uses[x]):
            return True
        if ragged and x.op not in graph.DOMINANT and len(others) < _MOST_COPIES:
            others = others if not all(map(is_padded, uses[x])) else []
        if others or use.repeats or depth[x] >= _DEEPEST or crowds(x, use):
            return False
        if x.op == Op.SCAN and (depth[x] > 2 or use.root.op not in (Op.RESHAPE, *graph.CHEAP)):
            return False  # its epilogue may have to go one element at a time
        if x.op in graph.DOMINANT:
            return use.one_to_one and use.root not in dominant and use.root.op != Op.CHECK
        return True

    for x in reversed(order):
        if x in stored or not joins_users(x):
            stored.add(x)
            uses[x], depth[x] = {_Use(x, ())}, 0
        if x.op in graph.DOMINANT:
            (use,) = uses[x]
            dominant[use.root] = x, tuple(view for view, _ in reversed(use.route))
        keeps_index = x.op in ELEMENTWISE or x.op in (LoweredOp.COPY, Op.CHECK)
        for position, operand in enumerate(x.operands):
            is_fast_path = (x.op, position) == (LoweredOp.FALLBACK, 0)
            step = () if keeps_index or is_fast_path else ((x, position),)
            uses[operand].update(_Use(use.root, use.route + step) for use in uses[x])
            depth[operand] = max(depth[operand], depth[x] + 1)
        for use in uses[x] if most_inputs else ():
            needs[use.root].discard(x)
            needs[use.root].update(y for y in x.operands if y not in cheap)
        del uses[x]

    pieces = {
        piece: (x, origin)
        for x in order
        if x.op == LoweredOp.ASSEMBLE
        for piece, origin in zip(x.operands, x.attributes["origins"], strict=True)
    }
    nests: list[LoopNest | Tensor] = []
    for root in order:
        is_given = root.op in (Op.CONSTANT, LoweredOp.ASSEMBLE, *graph.GIVEN)
        if root.op in graph.CONTROL:
            nests.append(root)
        elif root in stored and not is_given and 0 not in root.shape:
            reached = ordered(root.operands, stop=stored.__contains__)
            body = (*(x for x in reached if x not in stored), root)
            inputs = tuple(x for x in reached if x in stored)
            lead, route = dominant.get(root, (None, ()))
            output, origin = pieces.get(root, (root, (0,) * root.ndim))
            nests.append(LoopNest(body, inputs, lead, route, output, origin))
    return nests


def _around_blas(
    order: Sequence[Tensor], users: Mapping[Tensor, int], stored: Container[Tensor]
) -> set[Tensor]:
    """Return the first operand and the result of each product that a vendor's library computes.

    It can do nothing else but reshape them, and round the result to the operands' type.
    """
    products = [x for x in order if "blas" in x.attributes]
    sole_user = {y: x for x in order for y in x.operands if users[y] == 1} if products else {}
    found: set[Tensor] = set()
    for result in products:
        operand = result.operands[0]
        while operand.op == Op.RESHAPE and operand not in found and operand not in stored:
            operand = operand.operands[0]
        while result not in stored and (user := sole_user.get(result)) is not None:
            if user.op != Op.RESHAPE and (user.op != Op.CONVERT or user.dtype != operand.dtype):
                break
            result = user
        found |= {operand, result}
    return found


def _logits(order: Sequence[Tensor]) -> set[Tensor]:
    """Return the values between an attention's two products."""
    found: set[Tensor] = set()
    for x in order:
        follows = found and x.op != LoweredOp.ATTENTION and not found.isdisjoint(x.operands)
        if follows or x.op == LoweredOp.SCORES:
            found.add(x)
    return found


def _is_widening(x: Tensor) -> bool:
    """Return whether it makes float32 of a float of 16 bits, which is better stored as it was."""
    return x.op == Op.CONVERT and x.dtype == float32 and x.operands[0].dtype in (float16, bfloat16)


def _is_centering(x: Tensor, users: Mapping[Tensor, int]) -> bool:
    """Return whether it subtracts a statistic from a value that is stored for its other users."""
    if x.op != Op.SUBTRACT or x.operands[1].op != Op.BROADCAST:
        return False
    values = x.operands[0]
    return users[values] > 1 and values.op not in (Op.SUBTRACT, Op.BROADCAST)


def _cheap(order: Sequence[Tensor]) -> set[Tensor]:
    """Return the values that follow cheaply from the index and from small ones."""
    cost: dict[Tensor, int] = {}
    for x in order:
        if x.op in (Op.IOTA, Op.SIZES) or (x.op == Op.CONSTANT and uniform_value(x) is not None):
            cost[x] = 0
        elif x.op == Op.BROADCAST and x.operands[0] not in cost and _is_square(x):
            cost[x] = 1
        elif (x.op in graph.CHEAP or x.op in graph.VIEWS) and all(y in cost for y in x.operands):
            total = (x.op in graph.CHEAP) + sum(cost[y] for y in x.operands)
            if total <= _CHEAPEST:
                cost[x] = total
    return set(cost)


def _is_square(broadcast: Tensor) -> bool:
    """Return whether it spreads a line over a square that may be large, as attention's masks do."""
    *_, rows, columns = 1, 1, *broadcast.shape
    is_line = 1 in (1, 1, *broadcast.operands[0].shape)[-2:]
    is_large = not is_static(rows, columns) or estimate(rows * columns) > _LARGE
    return is_line and is_large and (rows == columns or not (is_static(rows) or is_static(columns)))
