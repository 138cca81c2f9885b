"""Symbolic sizes: integer polynomials over symbols, floor division, remainder, min and max.

A constant is always a plain `int`. Lowering uses the same algebra for indices, where a loop
variable is a symbol with a `limit`.

While a builder is active, each distinct size is made once, and each operation on it is done once.
"""

from __future__ import annotations

import hashlib
import math
import operator
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from functools import reduce, wraps
from typing import Any, TypeAlias

from .memo import F, cached, keep, recall

LARGEST_AXIS = 2**31 - 1  # StableHLO's get_dimension_size gives an i32
_PROOF_STEPS = 24  # the search is exponential, and a failed proof costs only a simplification
_LONGEST_TEXT = 400  # an atom that names another twice doubles its text, so a digest takes over
_LIKELY_AXIS = 64
_MOST_KEPT_TERMS = 32  # keeping each step of a longer sum would take quadratic memory


class Atom(str):
    """A factor that is not itself a polynomial. It is its own text, so it sorts and hashes fast."""

    kind: str  # "symbol", or a key of OPERATIONS
    operands: tuple[Dim, ...] = ()
    low: int
    high: int
    example: int | None = None
    likely: int = _LIKELY_AXIS  # without an example
    limit: Dim | None = None
    symbols: frozenset[str]
    depth: int = 0

    @property
    def size(self) -> Size:
        return _size({(self,): 1})


Monomial: TypeAlias = tuple[Atom, ...]

# Answers `size >= 0` where the bounds cannot. The builder in use sets it.
oracle: ContextVar[Callable[[Dim], bool]] = ContextVar("oracle")


def key_of(size: Dim | None) -> Hashable:
    """Return a key for a size. Equal sizes may differ in their symbols' limits, and so in this."""
    return size.key if isinstance(size, Size) else size


def by_sizes(function: F) -> F:
    """Remember the results of a function of tuples of sizes."""

    @wraps(function)
    def lookup(*groups: Sequence[Dim]) -> Any:
        keys = [x.key if isinstance(x, Size) else x for group in groups for x in (*group, None)]
        result = recall(key := (function, *keys))
        return keep(key, function(*groups)) if result is None else result

    return lookup  # type: ignore[return-value]


def _operator(operation: Callable[[Size, Dim], Dim]) -> Callable[[Size, Dim], Dim]:
    """Have a method take only sizes, and remember its results."""

    def apply(size: Size, other: Dim) -> Dim:
        if isinstance(other, Size):
            key = operation, size.key, other.key
        elif isinstance(other, int):
            key = operation, size.key, (other := int(other))
        else:
            return NotImplemented
        if (result := recall(key)) is not None:
            return result
        result = operation(size, other)
        return keep(key, result) if len(size.terms) <= _MOST_KEPT_TERMS else result

    return apply


class Size:
    """A size that is not known until the call.

    `==` asks whether two sizes are the same expression. `<`, `<=`, `>` and `>=` are answered for
    the example's sizes where the bounds do not decide, and the program assumes that answer.
    """

    def __init__(self, terms: dict[Monomial, int]) -> None:
        self.terms, self.key = terms, object()

    @_operator
    def __add__(self, other: Dim) -> Dim:
        if not (added := terms(other)):
            return self
        if self.terms.keys().isdisjoint(added):
            return _size(self.terms | added)
        return polynomial([*self.terms.items(), *added.items()])

    @_operator
    def __mul__(self, other: Dim) -> Dim:
        if isinstance(other, int):
            if other in (0, 1):
                return self if other else 0
            return _size({monomial: factor * other for monomial, factor in self.terms.items()})
        return polynomial(
            (tuple(sorted(left + right)), a * b)
            for left, a in self.terms.items()
            for right, b in other.terms.items()
        )

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    @_operator
    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    @_operator
    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return _floor_divide(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return _floor_divide(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return _remainder(self, other)

    def __rmod__(self, other: Dim) -> Dim:
        return _remainder(other, self)

    def __ge__(self, other: Dim) -> bool:
        return oracle.get()(self - other) if isinstance(other, _DIMS) else NotImplemented

    def __le__(self, other: Dim) -> bool:
        return oracle.get()(other - self) if isinstance(other, _DIMS) else NotImplemented

    def __gt__(self, other: Dim) -> bool:
        return (self - 1) >= other

    def __lt__(self, other: Dim) -> bool:
        return (self + 1) <= other

    def __bool__(self) -> bool:
        return self > 0 or self < 0

    def __eq__(self, other: object) -> bool:
        return self.terms == other.terms if isinstance(other, Size) else NotImplemented

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        return self._text

    @cached
    def atoms(self) -> frozenset[str]:
        """All that it is made of, at any depth."""
        own = {atom for monomial in self.terms for atom in monomial}
        inner = (x.atoms for atom in own for x in atom.operands if isinstance(x, Size))
        return frozenset(own).union(*inner)

    @cached
    def symbols(self) -> frozenset[str]:
        return frozenset().union(*(atom.symbols for monomial in self.terms for atom in monomial))

    @cached
    def depth(self) -> int:
        return max(atom.depth for monomial in self.terms for atom in monomial)

    @cached
    def sorted_terms(self) -> Sequence[tuple[Monomial, int]]:
        return sorted(self.terms.items())

    @cached
    def bounds(self) -> tuple[int, int]:
        low = high = 0
        for monomial, factor in self.terms.items():
            least = most = factor
            for atom in monomial:
                corners = least * atom.low, least * atom.high, most * atom.low, most * atom.high
                least, most = min(corners), max(corners)
            low, high = low + least, high + most
        return low, high

    @cached
    def is_nonnegative(self) -> bool:
        claims: list[Dim] = [self]  # any of them implies it
        for _ in range(_PROOF_STEPS):
            low, high = bounds(claim := claims.pop())
            if low >= 0:
                return True
            claims += _lower_bounds(claim) if high >= 0 else []
            if not claims:
                break
        return False

    @cached
    def example(self) -> int | None:
        value = rewrite(self, lambda atom: atom.example)
        return value if isinstance(value, int) else None

    @cached
    def likely(self) -> int:
        value = rewrite(self, lambda atom: None if atom.operands else atom.example or atom.likely)
        assert isinstance(value, int)
        return value

    @cached
    def _hash(self) -> int:
        return hash(frozenset(self.terms.items()))

    @cached
    def _text(self) -> str:
        parts = (
            "*".join([str(factor)] * (factor != 1 or not monomial) + list(monomial))
            for monomial, factor in reversed(self.sorted_terms)
        )
        return " + ".join(parts).replace("+ -1*", "- ").replace("+ -", "- ")


_DIMS, _MAPPED = (int, Size), (tuple, Size)
Dim: TypeAlias = int | Size
"""The size of an axis: an `int`, or a `Size` that the call decides."""
Shape: TypeAlias = tuple[Dim, ...]


def symbol(
    name: str, *, example: int | None = None, limit: Dim | None = None, likely: int = _LIKELY_AXIS
) -> Size:
    """Return an unknown in `range(limit)`, or else an axis' size. Its name is its identity."""
    if (made := recall(key := (symbol, name, example, key_of(limit), likely))) is not None:
        return made
    atom = Atom(name)
    atom.likely = likely
    atom.kind, atom.example, atom.limit, atom.symbols = "symbol", example, limit, frozenset([name])
    atom.low, atom.high = 0, LARGEST_AXIS if limit is None else max(bounds(limit)[1] - 1, 0)
    return keep(key, atom.size)


def _size(terms: dict[Monomial, int]) -> Size:
    if len(terms) > _MOST_KEPT_TERMS:
        return Size(terms)
    # The size that is kept holds on to the atoms, so their ids stay theirs.
    key = tuple([(factor, *map(id, monomial)) for monomial, factor in terms.items()])
    return keep(key, Size(terms)) if (made := recall(key)) is None else made


def terms(size: Dim) -> dict[Monomial, int]:
    """Return each product of atoms with its coefficient."""
    return size.terms if isinstance(size, Size) else {(): size} if size else {}


def polynomial(items: Iterable[tuple[Monomial, int]]) -> Dim:
    """Return the sum of terms."""
    result: dict[Monomial, int] = {}
    for monomial, factor in items:
        result[monomial] = result.get(monomial, 0) + factor
    if 0 in result.values():
        result = {monomial: factor for monomial, factor in result.items() if factor}
    return _size(result) if any(result) else result.get((), 0)


def symbols(*sizes: Dim) -> frozenset[str]:
    """Return the names of the symbols that the sizes depend on."""
    return frozenset().union(*[size.symbols for size in sizes if isinstance(size, Size)])


def atoms_within(size: Dim) -> list[Atom]:
    """Return the atoms at any depth, each after those that it is made of."""
    found: dict[Atom, None] = {}

    def visit(part: Dim) -> None:
        for atom in (atom for monomial in terms(part) for atom in monomial if atom not in found):
            for operand in atom.operands:
                visit(operand)
            found[atom] = None

    visit(size)
    return [*found]


def depth(*sizes: Dim) -> int:
    """Return how many operations other than + and * the sizes have in one another."""
    return max([size.depth for size in sizes if isinstance(size, Size)], default=0)


def total(sizes: Iterable[Dim]) -> Dim:
    """Like `sum`, in linear time."""
    return polynomial(term for size in sizes for term in terms(size).items())


def product(sizes: Iterable[Dim]) -> Dim:
    return math.prod(sizes)


def is_static(*sizes: Dim) -> bool:
    return all(map(int.__instancecheck__, sizes))


def ceil_divide(size: Dim, divisor: Dim) -> Dim:
    """Divide one size by another that is positive, and round up."""
    return (size + divisor - 1) // divisor


def min_size(a: Dim, b: Dim) -> Dim:
    """Return the smaller size, assuming nothing."""
    if nonnegative(b - a):
        return a
    if nonnegative(a - b):
        return b
    return _extreme(min, a, b)


def max_size(a: Dim, b: Dim) -> Dim:
    """Return the larger size, assuming nothing."""
    if nonnegative(a - b):
        return a
    if nonnegative(b - a):
        return b
    for size, floor in ((a, b), (b, a)):  # a floor under a higher one has no effect
        if (atom := _only_atom(size)) and atom.kind == "max":
            shift, (x, y) = size - atom.size, atom.operands
            if isinstance(x, int) and nonnegative(floor - x - shift):
                return max_size(y + shift, floor)
    return _extreme(max, a, b)


def largest(sizes: Sequence[Dim]) -> Dim:
    """Many sizes make a tree, as a chain would be too deep to walk."""
    if len(sizes) <= 8:
        return reduce(max_size, sizes)
    middle = len(sizes) // 2
    return max_size(largest(sizes[:middle]), largest(sizes[middle:]))


def _only_atom(size: Dim) -> Atom | None:
    """Return the atom, if the size is one plus a constant."""
    match [term for term in terms(size).items() if term[0]]:
        case [((atom,), 1)]:
            return atom
    return None


OPERATIONS: dict[str, Callable[[Dim, Dim], Dim]] = {
    # A divisor is never negative. It is 0 only where the result is of no use, and then counts as 1.
    "div": lambda a, b: a if b == 0 else a // b,
    "mod": lambda a, b: 0 if b == 0 else a % b,
    "min": min_size,
    "max": max_size,
}


def interpret(size: Dim, value_of: Callable[[Atom], Any]) -> Any:
    """Evaluate the polynomial over any values that have `+` and `*`, in a repeatable order."""
    if not isinstance(size, Size):
        return size
    result = None
    for monomial, factor in size.sorted_terms:
        factors = [*map(value_of, monomial), *[factor] * (factor != 1 or not monomial)]
        term = reduce(operator.mul, factors)
        result = term if result is None else term + result
    return result


def rewrite(size: Dim, replacement: Callable[[Atom], Dim | None]) -> Dim:
    """Replace the atoms for which `replacement` has an answer, and simplify again."""
    return _rewrite(size, replacement, {})


def _rewrite(size: Dim, replacement: Callable[[Atom], Dim | None], done: dict[Atom, Dim]) -> Dim:
    def value_of(atom: Atom) -> Dim:
        if (found := replacement(atom)) is not None or (found := done.get(atom)) is not None:
            return found
        operands = tuple([_rewrite(operand, replacement, done) for operand in atom.operands])
        done[atom] = atom.size if operands == atom.operands else OPERATIONS[atom.kind](*operands)
        return done[atom]

    return size if isinstance(size, int) else interpret(size, value_of)


def substitute(size: Dim, values: Mapping[Any, Dim]) -> Dim:
    if isinstance(size, int) or values.keys().isdisjoint(size.atoms):
        return size
    key = substitute, size.key, *map(key_of, map(values.get, size.atoms))
    return keep(key, rewrite(size, values.get)) if (result := recall(key)) is None else result


def map_sizes(item: Any, function: Callable[[Size], Dim]) -> Any:
    """Apply the function to each symbolic size in an attribute or a shape."""
    if isinstance(item, tuple):
        return tuple([map_sizes(x, function) if isinstance(x, _MAPPED) else x for x in item])
    return function(item) if isinstance(item, Size) else item


def example(size: Dim) -> int | None:
    """Return the size's value in the example call, if there was one."""
    return size.example if isinstance(size, Size) else size


def estimate(size: Dim) -> int:
    """Return a likely value, for tuning only."""
    return size if isinstance(size, int) else size.likely


def bounds(size: Dim) -> tuple[int, int]:
    """Return an interval that holds every value of the size."""
    return size.bounds if isinstance(size, Size) else (size, size)


def nonnegative(size: Dim) -> bool:
    """Return whether `size >= 0` can be proved."""
    return size.is_nonnegative if isinstance(size, Size) else size >= 0


def _lower_bounds(size: Dim) -> list[Dim]:
    """Intervals forget that `i < n` and `min(n, 8) <= n`: put such a bound in an atom's place."""
    for monomial, factor in terms(size).items():
        for position, atom in enumerate(monomial):
            others = monomial[:position] + monomial[position + 1 :]
            ends = _above(atom) if factor < 0 else atom.operands if atom.kind == "max" else ()
            if ends and all(other.low >= 0 for other in others):
                rest, scale = size - _size({monomial: factor}), polynomial([(others, factor)])
                return [rest + scale * end for end in ends]
    return []


def _above(atom: Atom) -> tuple[Dim, ...]:
    """Return expressions that the atom never exceeds."""
    if atom.limit is not None:
        return (atom.limit - 1,)
    return atom.operands if atom.kind == "min" else ()


def _extreme(pick: Callable[[int, int], int], a: Dim, b: Dim) -> Dim:
    a, b = sorted((a, b), key=str)
    low, high = map(pick, bounds(a), bounds(b))
    return _atom(pick.__name__, a, b, low, high)


def _atom(kind: str, a: Dim, b: Dim, low: int, high: int) -> Dim:
    if low == high:
        return low
    if (made := recall(key := (kind, key_of(a), key_of(b)))) is not None:
        return made
    text = f"{a}, {b}"
    if len(text) > _LONGEST_TEXT:
        text = f"#{hashlib.sha256(text.encode()).hexdigest()[:32]}"
    atom = Atom(f"{kind}({text})")
    atom.kind, atom.operands, atom.low, atom.high = kind, (a, b), low, high
    atom.symbols = symbols(a, b)
    atom.depth = 1 + depth(a, b)
    return keep(key, atom.size)


def _long_divide(size: Dim, divisor: Dim) -> tuple[Dim, Dim]:
    """Return polynomials with `size == quotient * divisor + rest`."""

    def degree(term: tuple[Monomial, int]) -> tuple[int, Monomial]:
        return len(term[0]), term[0]

    if isinstance(divisor, int):  # most are
        parts = [
            (monomial, factor // divisor if not monomial or factor % divisor == 0 else 0, factor)
            for monomial, factor in sorted(terms(size).items(), key=degree, reverse=True)
        ]
        whole = polynomial((monomial, times) for monomial, times, _ in parts)
        return whole, polynomial((m, factor - times * divisor) for m, times, factor in parts)
    lead, scale = max(terms(divisor).items(), key=degree)
    quotient, rest = [], []
    while size != 0:
        monomial, factor = max(terms(size).items(), key=degree)
        left = list(monomial)
        for atom in lead:
            if atom in left:
                left.remove(atom)
        if len(left) == len(monomial) - len(lead) and factor % scale == 0:
            quotient.append((tuple(left), factor // scale))
            size -= polynomial(quotient[-1:]) * divisor
        else:
            rest.append((monomial, factor))
            size -= polynomial(rest[-1:])
    return polynomial(quotient), polynomial(rest)


def _is_negative(divisor: Dim) -> bool:
    return not nonnegative(divisor) and divisor < 0


def _floor_divide(size: Dim, divisor: Dim) -> Dim:
    if divisor == 0:
        raise ZeroDivisionError(f"{size} // 0")
    if divisor == 1:
        return size
    if _is_negative(divisor):
        return -size // -divisor
    key = _floor_divide, key_of(size), key_of(divisor)
    return keep(key, _quotient(size, divisor)) if (result := recall(key)) is None else result


def _quotient(size: Dim, divisor: Dim) -> Dim:
    quotient, rest = _long_divide(size, divisor)
    if rest == 0 or (nonnegative(rest) and nonnegative(divisor - 1 - rest)):
        return quotient
    if len(terms(divisor)) > 1:
        quotient, rest = 0, size
    match list(terms(rest).items()):
        case [((atom,), 1)] if atom.kind == "div":
            return quotient + atom.operands[0] // (atom.operands[1] * divisor)
    common = math.gcd(*terms(rest).values(), *terms(divisor).values())
    if common > 1:
        return quotient + (rest // common) // (divisor // common)
    corners = [n // max(d, 1) for n in bounds(rest) for d in bounds(divisor)]
    low = max(min(corners), 0) if nonnegative(rest) else min(corners)
    return quotient + _atom("div", rest, divisor, low, max(corners))


def _remainder(size: Dim, divisor: Dim) -> Dim:
    if divisor == 0:
        raise ZeroDivisionError(f"{size} % 0")
    if _is_negative(divisor):
        return -(-size % -divisor)
    key = _remainder, key_of(size), key_of(divisor)
    return keep(key, _rest(size, divisor)) if (result := recall(key)) is None else result


def _rest(size: Dim, divisor: Dim) -> Dim:
    _, rest = _long_divide(size, divisor)
    if rest == 0 or (nonnegative(rest) and nonnegative(divisor - 1 - rest)):
        return rest
    return _atom("mod", rest, divisor, 0, bounds(divisor)[1] - 1)
