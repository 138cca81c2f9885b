"""What a program assumes of its symbolic sizes."""

from dataclasses import dataclass, field

from strop.errors import StropError

from . import sizes
from .sizes import Dim


class ShapeError(StropError):
    """An operation's operands do not fit together."""


class NeedsExample(Exception):
    """The model cannot be built before a call shows its sizes or values."""


@dataclass(frozen=True)
class Assumption:
    """`size == 0` if `exact`, else `size >= 0`. It is checked on entry."""

    size: Dim
    exact: bool


@dataclass
class Facts:
    """The assumptions so far. Each may rely on those before it."""

    assumptions: list[Assumption] = field(default_factory=list)
    _solved: dict[str, Dim] = field(default_factory=dict)

    def copy(self) -> "Facts":
        return Facts(list(self.assumptions), dict(self._solved))

    def resolve(self, size: Dim) -> Dim:
        """Return the one spelling that all sizes assumed equal to this one share."""
        for _ in self._solved:  # no more rounds than that, as equalities may lead in a circle
            size, before = sizes.substitute(size, self._solved), size
            if size == before:
                break
        return size

    def decide(self, size: Dim) -> bool:
        """Return `size >= 0`, assuming the example's answer if there is no proof."""
        size = self.resolve(size)
        for answer, claim in ((True, size), (False, -1 - size)):
            if self._holds(claim):
                return answer
        answer = self._example(size) >= 0
        self.assumptions.append(Assumption(size if answer else -1 - size, exact=False))
        return answer

    def decide_equal(self, a: Dim, b: Dim) -> bool:
        gap = self.resolve(a - b)
        if self._holds(gap - 1) or self._holds(-gap - 1):
            return False
        if self._example(gap) == 0:
            return self.assume_equal(a, b)
        return not self.decide(sizes.max_size(gap, -gap) - 1)

    def fix(self, size: Dim) -> int:
        """Assume that the size is the example's, and return that."""
        value = self._example(self.resolve(size))
        self.assume_equal(size, value)
        return value

    def assume(self, size: Dim) -> bool:
        """Assume `size >= 0`, unless the bounds or the example contradict it."""
        size = self.resolve(size)
        if not self._holds(size):
            if self._holds(-1 - size) or (sizes.example(size) or 0) < 0:
                return False
            self.assumptions.append(Assumption(size, exact=False))
        return True

    def assume_equal(self, a: Dim, b: Dim) -> bool:
        """Assume `a == b`, unless the bounds or the example contradict it."""
        if a == b or (gap := self.resolve(a - b)) == 0:
            return True
        if self._holds(gap - 1) or self._holds(-gap - 1) or sizes.example(gap):
            return False
        if Assumption(gap, exact=True) not in self.assumptions:
            self.assumptions.append(Assumption(gap, exact=True))
            self._solve(gap)
        return True

    def _holds(self, size: Dim) -> bool:
        if isinstance(size, int):
            return size >= 0
        return sizes.nonnegative(size) or Assumption(size, exact=False) in self.assumptions

    @staticmethod
    def _example(size: Dim) -> int:
        if (value := sizes.example(size)) is None:
            raise NeedsExample
        return value

    def _solve(self, gap: Dim) -> None:
        """Express one atom of `gap == 0` by the others: the longest, so that sizes get simpler."""
        alone = [(term[0], factor) for term, factor in sizes.terms(gap).items() if len(term) == 1]
        for atom, factor in sorted(alone, key=lambda item: (len(item[0]), item[0]), reverse=True):
            rest = gap - sizes.polynomial([((atom,), factor)])
            if abs(factor) == 1 and sizes.substitute(rest, {atom: 0}) == rest:
                self._solved[atom] = rest * -factor
                return
