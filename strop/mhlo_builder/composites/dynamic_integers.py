"""Integers that may depend on data, where a question about their sign has no answer yet."""

from collections.abc import Sequence
from typing import TypeGuard

from ..core import dtypes
from ..core.builder import current
from ..core.folding import known
from ..core.sizes import Dim, Size, nonnegative, symbols, terms
from ..core.tensor import Tensor
from ..ops.creation import constant
from ..ops.elementwise import maximum
from ..ops.evaluation import elements, needs_data, size_from, value
from ..ops.movement import ravel


def entries(given: Tensor | Sequence[int]) -> list[Dim | Tensor]:
    """Return each integer as a size if its sign can be asked for, or else as an int64 scalar."""
    if not isinstance(given, Tensor):
        return list(given)
    flat = ravel(given)
    return [*map(_askable, elements(flat) if needs_data(flat) else value(flat))]


def _askable(entry: Dim | Tensor) -> Dim | Tensor:
    if isinstance(entry, Tensor):
        return entry.astype(dtypes.int64)
    has_sign = nonnegative(entry) or nonnegative(-1 - entry)
    return constant(entry) if current().facts.needs_data(entry) and not has_sign else entry


def signed_size(entry: Dim | Tensor) -> Dim:
    """Like `size_from`, for a number that may be negative."""
    if not isinstance(entry, Tensor):
        return entry
    if (values := known(entry)) is not None:
        return values.item()
    return size_from(maximum(entry, 0)) - size_from(maximum(-entry, 0))


def follows_counter(entry: Dim | Tensor) -> TypeGuard[Size]:
    """Return whether it is a position that moves with the iterations of a loop being built."""
    if not isinstance(entry, Size) or not nonnegative(entry):
        return False
    return not symbols(entry).isdisjoint(symbols(*current().iterations))


def guess_at_least(size: Dim, least: Dim) -> bool:
    """Assume it of sizes that data decides, unless a call has shown that guess to be wrong here."""
    facts = current().facts
    if nonnegative(facts.resolve(size - least)):
        return True
    facts.guesses.add(facts.place)
    return facts.place not in facts.cautious and facts.assume(size - least)


def vanish_together(a: Dim, b: Dim) -> bool:
    """Return whether two sizes are known to be 0 in the same calls."""
    if not current().facts.needs_data(a):
        return a == b
    left, right = terms(a), terms(b)
    return a == b or (len(left) == 1 and left.keys() == right.keys())
