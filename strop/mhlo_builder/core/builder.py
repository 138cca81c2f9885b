"""The graph under construction, and the finished function."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np

from strop.support import limits
from strop.support.weights import Bounds, Weight

from . import dtypes, folding, memo, sizes
from .dtypes import DType
from .errors import Raised
from .facts import Assumption, Facts
from .opcodes import Op, Opcode
from .sizes import Dim, Size
from .tensor import Tensor, ordered

_current: ContextVar[Builder] = ContextVar("builder")
_varies = attrgetter("varies")


@dataclass(frozen=True)
class Function:
    """A whole model, a branch or a loop's body: what it takes and gives, and its conditions."""

    parameters: tuple[Tensor, ...]
    results: tuple[Tensor, ...]
    effects: tuple[Tensor, ...]  # checks, and all that may set a size; their order matters
    assumptions: tuple[Assumption, ...]

    def nodes(self) -> Sequence[Tensor]:
        """Return all that it computes, operands first and effects before their users."""
        return self._nodes

    def all_nodes(self) -> Sequence[Tensor]:
        """Like `nodes`, with those of each branch and loop ahead of it."""
        return self._all_nodes

    @cached_property
    def ops(self) -> Set[Opcode]:
        """The operations among `all_nodes`."""
        own = {x.op for x in self.nodes()}
        control = () if own.isdisjoint((Op.BRANCH, Op.LOOP)) else self.nodes()
        return own.union(*(f.ops for x in control for f in x.attributes.get("regions", ())))

    @cached_property
    def _nodes(self) -> Sequence[Tensor]:
        return ordered([*self.effects, *self.results])

    @cached_property
    def _all_nodes(self) -> Sequence[Tensor]:
        if self.ops.isdisjoint((Op.BRANCH, Op.LOOP)):
            return self.nodes()
        found: dict[Tensor, None] = {}
        for x in self.nodes():
            for region in x.attributes.get("regions", ()):
                found |= dict.fromkeys(region.all_nodes())
            found[x] = None
        return list(found)


class Builder:
    """Collects one function. Tensors are pure, so only effects and facts need keeping here."""

    def __init__(self, *, is_limited: bool = True) -> None:
        """Lowering is not held to `limits`, as its views are larger than the model's tensors."""
        self.facts, self._is_limited = Facts(), is_limited
        self.parameters: list[Tensor] = []
        self.effects: dict[Tensor, None] = {}
        self.depth = 0
        self.iterations: list[Size] = []  # the counters of the loops that are being built
        self.seed: Tensor | None = None  # the last parameter, once random numbers are asked for
        self.draws = 0
        self.differentiates = False  # whether `hooks` leave marks
        self.askers: dict[Tensor, set[str]] = {}  # then, the places that share each value
        self.examples: dict[Tensor, np.ndarray] = {}
        self.specialized: set[Tensor] = set()  # parameters whose example value was demanded
        self.overwritten: set[Tensor] = (
            set()
        )  # parameters in whose memory the caller wants a result
        self.guards: list[Callable[[], bool]] = []  # whether the source is still as it was built
        self.relied_on: list[np.ndarray] = []  # of the weights that need no such guard
        self.inputs_behind: tuple[int, dict[Tensor, Any]] = 0, {}  # `evaluation`'s, by version
        self.origins: dict[Tensor, Any] = {}  # what a frontend has found each to be made of
        self._builds, self._most_builds = Counter[str](), 0  # of deep bodies, by place
        self._made: dict[Any, Tensor] = {}
        self._constants: dict[Any, Tensor] = {}

    @property
    def place(self) -> str:
        return self.facts.place

    @place.setter
    def place(self, place: str) -> None:
        self.facts.place = place

    @contextmanager
    def active(self) -> Iterator[Builder]:
        """Send the operations of this thread here."""
        current, oracle = _current.set(self), sizes.oracle.set(self.facts.decide)
        try:
            with memo.remembering():
                yield self
        finally:
            _current.reset(current)
            sizes.oracle.reset(oracle)
            if not self.differentiates:  # else a backward pass may be built on it later
                self._made.clear()
                self._constants.clear()

    def checkpoint(self) -> Callable[[], None]:
        """Return a function that undoes all that is built from now on."""
        assumed, effects, made = len(self.facts.assumptions), len(self.effects), len(self._made)
        place = self.place

        def undo() -> None:
            self.place = place
            self.facts.truncate(assumed)
            _truncate(self.effects, effects)
            _truncate(self._made, made)

        return undo

    @contextmanager
    def attempt(self, place: str) -> Iterator[None]:
        """Locate new operations at `place`, and undo their effects if the block raises."""
        before, undo = self.place, self.checkpoint()
        self.place = place
        try:
            yield
        except Raised:  # the way here stays part of the program
            raise
        except BaseException:
            undo()
            raise
        finally:
            self.place = before

    @contextmanager
    def nested(self) -> Iterator[None]:
        """Give a branch or a loop's body effects of its own, and keep its values inside."""
        self._check_nesting()
        effects, made = self.effects, len(self._made)
        self.effects, self.depth = {}, self.depth + 1
        try:
            yield
        finally:
            self.effects, self.depth = effects, self.depth - 1
            _truncate(self._made, made)

    def parameter(
        self, name: str, shape: Sequence[Dim], dtype: DType, example: np.ndarray | None = None
    ) -> Tensor:
        """Add an argument. Each of its sizes is an `int` or a symbol."""
        attributes = {"name": name, "position": len(self.parameters)}
        x = replace(
            self.opaque(Op.PARAMETER, (), shape, dtypes.supported(dtype), **attributes),
            depth=0,
            place=name,
        )
        self.parameters.append(x)
        if example is not None:
            self.examples[x] = example
        return x

    def opaque(
        self,
        op: Opcode,
        operands: Sequence[Tensor],
        shape: Sequence[Dim],
        dtype: DType,
        **attributes: Any,
    ) -> Tensor:
        """Return a new value that nothing is known of before the call."""
        self._check(shape, dtype)
        return Tensor(
            op, tuple(operands), attributes, dtype, tuple(shape), self.place, self, self.depth, True
        )

    def effect(self, x: Tensor) -> None:
        """Have it happen whether or not its value is used, unless it has in an outer scope."""
        if x.depth == self.depth:
            self.effects[x] = None

    def emit(
        self,
        op: Opcode,
        operands: Sequence[Tensor],
        shape: Sequence[Dim],
        dtype: DType,
        **attributes: Any,
    ) -> Tensor:
        """Return a primitive's result: folded if it is shape arithmetic, and never made twice."""
        key = (op, *map(id, operands), tuple(shape), dtype, *attributes.items())
        if (made := self._made.get(key)) is None:
            self._check(shape, dtype)
            where = self.place, self, self.depth, any(map(_varies, operands))
            made = Tensor(op, tuple(operands), attributes, dtype, tuple(shape), *where)
            if (values := folding.fold(made)) is not None:
                return self.constant(values, dtype)
            self._made[key] = made
        elif self.differentiates:
            self.askers.setdefault(made, {made.place}).add(self.place)
        return made

    def once(self, op: Op, operand: Tensor, make: Callable[[], Tensor]) -> Tensor:
        """Return what `make` gave for this operation, which it is asked for only once."""
        if (key := (op, id(operand))) not in self._made:
            self._made[key] = make()
        return self._made[key]

    def _check(self, shape: Sequence[Dim], dtype: DType) -> None:
        if self._is_limited:
            limits.require(len(shape), limits.RANK, "a tensor of rank {}")
            limits.require(len(self._made), limits.PRIMITIVES, "a graph of {} operations")
            self._check_sizes([size for size in shape if isinstance(size, Size)])
            # An empty tensor's strides must fit too.
            known = math.prod([size for size in shape if isinstance(size, int) and size])
            limits.require(known * dtype.itemsize, limits.TENSOR_BYTES, "a tensor of {} bytes")

    def _check_nesting(self) -> None:
        """A loop of the source takes up to three levels here, and may build its body repeatedly."""
        limits.require(self.depth // 3 + 1, limits.NESTING, "a branch or a loop that is {} deep")
        if self.depth == 0:
            self._builds, self._most_builds = Counter(), 0
        elif self.depth > 3 and self._is_limited:
            self._builds[self.place] += 1
            self._most_builds = max(self._most_builds, self._builds[self.place])
        what = "building a body {} times for the loops around it"
        limits.require(self._most_builds, limits.REBUILDS, what)  # and so for those loops too

    def _check_sizes(self, given: Sequence[Dim]) -> None:
        if given and self._is_limited:
            what = "a free size that is {} roundings and clamps deep"
            limits.require(sizes.depth(*given), limits.SIZE_DEPTH, what)

    def constant(self, values: np.ndarray, dtype: DType, name: str = "") -> Tensor:
        """Return a tensor of numbers, or of sizes if the array holds any."""
        if values.dtype == object and any(isinstance(value, Size) for value in values.flat):
            self._check_sizes([*values.flat])
            return self.emit(Op.SIZES, (), values.shape, dtype, sizes=tuple(values.flat))
        values = np.asarray(values, dtype)
        key = (
            dtype,
            values.shape,
            values.tobytes() if values.size <= folding.SMALL else id(values),
        )
        if (made := self._constants.get(key)) is None:
            attributes = {"value": values, "name": name}
            made = Tensor(Op.CONSTANT, (), attributes, dtype, values.shape, self.place, self)
            self._constants[key] = made
        return made

    def weight(self, weight: Weight, bounds: Bounds | None = None) -> Tensor:
        """Return a constant whose elements nothing may rely on, but to be within the bounds."""
        if (made := self._constants.get(weight)) is None:
            values = weight.array
            attributes = {"value": values, "name": weight.name, "weight": weight, "bounds": bounds}
            made = Tensor(Op.CONSTANT, (), attributes, values.dtype, values.shape, self.place, self)
            self._constants[weight] = made
        return made

    def specialize(self, weight: Weight) -> np.ndarray:
        """Return a weight's elements, and make the program one for those alone."""
        if not weight.is_replaceable:
            self.relied_on.append(weight.array)
            return weight.array
        seen, values = weight.array, weight.array.copy()
        self.guards.append(
            lambda: weight.array is seen or weight.array.tobytes() == values.tobytes()
        )
        return values

    def finish(self, results: Sequence[Tensor]) -> Function:
        return Function(
            tuple(self.parameters),
            tuple(results),
            tuple(self.effects),
            tuple(self.facts.assumptions),
        )


def _truncate(entries: dict[Any, Any], count: int) -> None:
    while len(entries) > count:
        entries.popitem()


def current() -> Builder:
    try:
        return _current.get()
    except LookupError:
        raise RuntimeError("mhlo_builder's functions work only inside a converter") from None


def active_builder() -> Builder | None:
    return _current.get(None)


def is_differentiating() -> bool:
    return getattr(_current.get(None), "differentiates", False)


def emit(
    op: Opcode, operands: Sequence[Tensor], shape: Sequence[Dim], dtype: DType, **attributes: Any
) -> Tensor:
    return current().emit(op, operands, shape, dtype, **attributes)
