"""Let kernels share their code if they are the same, or differ only in a few numbers.

The parts of a long concatenation differ in where they write, and the layers of a quantized model in
their scales. Such kernels have one *template*, which takes those numbers as arguments. Many simple
kernels may differ in their sizes too.
"""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from strop.mhlo_builder.core import dtypes, sizes
from strop.mhlo_builder.core.opcodes import Op
from strop.mhlo_builder.core.sizes import Dim, Size
from strop.mhlo_builder.core.tensor import Tensor
from strop.mhlo_builder.ops.elementwise import uniform_value
from strop.support.limits import TENSOR_BYTES

from ..ir.graph import DOMINANT, VIEWS, LoweredOp
from ..ir.index_maps import Index
from .fingerprint import fingerprint
from .layout import Layout
from .loop_nest import LoopNest
from .stitching import FusedKernel

_MANY_VERSIONS = 16  # of a kernel, which then give up even the numbers that make code faster
_SHORT = 16  # elements of an axis that the emitters may have a special way for
_PLAIN_USES = {Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.DIVIDE, Op.COMPARE, Op.SELECT}


class Instance(NamedTuple):
    template: FusedKernel  # the kernel to emit. Its buffers count by their positions
    arguments: dict[str, Dim]  # the values of the symbols that only the template has


class _Number(NamedTuple):
    """A literal, a slice's start on an axis, a loop nest's origin on one, or a size."""

    owner: Tensor | LoopNest | None  # a size has none, as it counts wherever it occurs
    place: int  # the axis, or the size itself
    value: Dim  # a literal's is the bits of an int64 or a float64

    @property
    def is_literal(self) -> bool:
        return isinstance(self.owner, Tensor) and self.owner.op == Op.CONSTANT


def instances(
    kernels: Mapping[FusedKernel, Sequence[Size]], most_operands: int | None
) -> dict[FusedKernel, Instance]:
    """Each kernel comes with its symbols. A template has those of its first instance."""
    first: dict[Hashable, FusedKernel] = {}
    version = {k: first.setdefault(fingerprint(k, symbols), k) for k, symbols in kernels.items()}
    versions: dict[FusedKernel, list[FusedKernel]] = {kernel: [] for kernel in first.values()}
    for kernel, original in version.items():
        versions[original].append(kernel)
    found = {kernel: Instance(original, {}) for kernel, original in version.items()}
    for numbers_of, fewest in ((_all_numbers, _MANY_VERSIONS), (_plain_numbers, 2)):
        families: dict[Hashable, list[FusedKernel]] = {}
        for kernel in versions if len(versions) >= fewest else ():
            if numbers := numbers_of(kernel):
                unknown = {number: _argument(n) for n, number in enumerate(numbers)}
                key = fingerprint(_with(kernel, unknown), [*kernels[kernel], *unknown.values()])
                families.setdefault(key, []).append(kernel)
        for family in (each for each in families.values() if len(each) >= fewest):
            members = [kernel for original in family for kernel in versions[original]]
            shared = [*_of_one_template(members, numbers_of)]
            operands = len(shared[0].arguments) + len(members[0].buffers)
            if most_operands is None or operands <= most_operands:
                found.update(zip(members, shared, strict=True))
                for original in family:
                    del versions[original]
    return found


def _of_one_template(
    family: Sequence[FusedKernel], numbers_of: Callable[[FusedKernel], Sequence[_Number]]
) -> Iterator[Instance]:
    unknown: dict[_Number, Dim] = {}
    columns: dict[str, list[Dim]] = {}
    for numbers in zip(*map(numbers_of, family), strict=True):
        values = [number.value for number in numbers]
        if len(set(values)) > 1 or not sizes.is_static(*values):
            # A common divisor stays in the code, where it tells that vectors are whole and aligned.
            factors = (factor for value in values for factor in sizes.terms(value).values())
            unit = 1 if numbers[0].is_literal else math.gcd(*factors)
            argument = _argument(len(columns), max(map(sizes.estimate, values)) // unit)
            unknown[numbers[0]] = argument * unit
            columns[str(argument)] = [value // unit for value in values]
    template = _with(family[0], unknown)
    for position in range(len(family)):
        yield Instance(template, {name: column[position] for name, column in columns.items()})


def _argument(position: int, likely: int = 1) -> Size:
    """No bound matters for a literal, which takes no part in the algebra."""
    return sizes.symbol(f"argument{position}", limit=TENSOR_BYTES + 1, likely=likely)


def _all_numbers(kernel: FusedKernel) -> list[_Number]:
    tensors = (x for nest in kernel.nests for x in (*nest.inputs, *nest.body, nest.output))
    lengths = dict.fromkeys(n for x in tensors for n in x.shape) if _is_simple(kernel) else ()
    long = [_Number(None, n, n) for n in lengths if isinstance(n, int) and n > _SHORT]
    return _numbers(kernel) + long


def _is_simple(kernel: FusedKernel) -> bool:
    """Return whether its code would need no tiles, memory or divisions that depend on its sizes."""

    def fits(x: Tensor) -> bool:
        if x.op == Op.RESHAPE:
            return [n for n in x.shape if n != 1] == [n for n in x.operands[0].shape if n != 1]
        return x.op == Op.REDUCE or x.op not in (*DOMINANT, LoweredOp.RANKS, LoweredOp.FALLBACK)

    return not kernel.local and all(fits(x) for nest in kernel.nests for x in nest.body)


def _numbers(kernel: FusedKernel) -> list[_Number]:
    found: list[_Number] = []
    for nest in kernel.nests:
        if nest.output is not nest.root:
            found += _offsets(nest, nest.origin, nest.root, nest.output)
        for x in nest.body:
            if x.op == Op.SLICE:
                found += _offsets(x, x.attributes["starts"], x, x.operands[0])
            elif x.op == Op.CONSTANT and x.dtype != dtypes.bool_:
                wide = dtypes.float64 if dtypes.is_float(x.dtype) else dtypes.int64
                word = np.array(uniform_value(x)).astype(wide).view(dtypes.int64)
                found.append(_Number(x, 0, word.item()))
    return [*dict.fromkeys(found)]


def _plain_numbers(kernel: FusedKernel) -> list[_Number]:
    """Return those that the code is no better for knowing."""
    stored = {x for nest in kernel.nests for x in nest.inputs}
    literal: dict[Tensor, Tensor] = {}  # that a value only repeats or converts
    helpful: set[Tensor] = set()
    for x in (x for nest in kernel.nests for x in nest.body):
        if x.op == Op.CONSTANT:
            literal[x] = x
        elif x.op == Op.SLICE and x.operands[0] not in stored:
            helpful.add(x)
        used = [literal[y] for y in x.operands if y in literal]
        if used and (x.op in VIEWS or x.op == Op.CONVERT):
            literal[x] = used[0]
        else:
            helpful.update(y for y in used if not _is_plain(uniform_value(y), x))
    return [number for number in _numbers(kernel) if number.owner not in helpful]


def _is_plain(value: Any, user: Tensor) -> bool:
    """LLVM leaves out an operation by 0 or 1, multiplies to divide by 8, and simplifies indices."""
    is_power_of_two = abs(math.frexp(value)[0]) == 0.5
    if value in (0, 1, -1) or not math.isfinite(value) or user.op not in _PLAIN_USES:
        return False
    if not dtypes.is_float(user.operands[-1].dtype):
        return user.op in (Op.ADD, Op.SUBTRACT) and user.dtype != dtypes.int64
    return not (user.op == Op.DIVIDE and is_power_of_two)


def _offsets(
    owner: Tensor | LoopNest, offsets: Index, part: Tensor, whole: Tensor
) -> list[_Number]:
    return [
        _Number(owner, axis, offsets[axis])
        for axis, size in enumerate(whole.shape)
        if part.shape[axis] != size
    ]


def _with(kernel: FusedKernel, replacements: Mapping[_Number, Dim]) -> FusedKernel:
    """Return the kernel with other values for some of its numbers."""
    given: dict[Hashable, Dim] = {
        (number.owner, number.place): value for number, value in replacements.items()
    }
    new: dict[Tensor, Tensor] = {}

    def renewed(xs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return tuple([new[x] for x in xs])

    def moved(owner: Tensor | LoopNest, offsets: Index) -> Index:
        return tuple(given.get((owner, axis), old) for axis, old in enumerate(offsets))

    def resized(x: Tensor) -> Tensor:
        shape = tuple([given.get((None, n), n) for n in x.shape])
        return x if shape == x.shape else replace(x, stated_shape=shape)

    def computed(x: Tensor) -> Tensor:
        y = resized(x).with_operands(renewed(x.operands))
        if x.op == Op.CONSTANT and (x, 0) in given:
            return replace(y, op=LoweredOp.SCALAR, attributes={"word": given[x, 0]})
        if x.op == Op.SLICE:
            starts, strides = moved(x, x.attributes["starts"]), x.attributes["strides"]
            return replace(y, attributes={"starts": starts, "strides": strides})
        return y

    layout = Layout()
    for nest in kernel.nests:
        new |= {x: resized(x) for x in nest.inputs if x not in new}
        for x in nest.body:
            new[x] = new[x] if x in new else computed(x)
        new.setdefault(nest.output, resized(nest.output))
        own = LoopNest(
            renewed(nest.body),
            renewed(nest.inputs),
            None if nest.dominant is None else new[nest.dominant],
            renewed(nest.route),
            new[nest.output],
            moved(nest, nest.origin),
        )
        layout.loops[own] = kernel.layout.loops[nest]
        for x in (*nest.inputs, nest.output):
            layout.orders[new[x]] = kernel.layout.order(x)
    local = frozenset(renewed([*kernel.local]))
    return FusedKernel(tuple(layout.loops), kernel.row_axes, local, layout)
