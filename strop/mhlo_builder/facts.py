"""What a program assumes of its symbolic sizes."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from strop.errors import UnsupportedError

from . import sizes
from .errors import NeedsExample
from .sizes import Atom, Dim, Size


@dataclass(frozen=True)
class Assumption:
    """`size == 0` if `exact`, else `size >= 0`. It is checked once its symbols have values."""

    size: Dim
    exact: bool
    place: str = field(default="", compare=False)


@dataclass
class Facts:
    """The assumptions so far. Each may rely on those before it."""

    assumptions: list[Assumption] = field(default_factory=list)
    place: str = ""  # the source node that is being built
    trusts_data: bool = False  # whatever is assumed of run-time sizes is known to hold
    # The places that took two run-time sizes to be equal where one might be 1, and that may not.
    guesses: set[str] = field(default_factory=set)
    cautious: Collection[str] = ()
    _solved: dict[Atom, Dim] = field(default_factory=dict)
    _run_time: dict[str, int] = field(default_factory=dict)  # symbols, numbered as they are set

    def copy(self) -> "Facts":
        return replace(self, assumptions=list(self.assumptions), _solved=dict(self._solved))

    def run_time_symbol(self, limit: Dim | None = None) -> Size:
        """Return a new symbol that the program sets as it runs. It has no example."""
        name = f"d{len(self._run_time)}"
        self._run_time[name] = len(self._run_time)
        return sizes.symbol(name, limit=limit)

    def run_time_symbols(self) -> set[str]:
        return set(self._run_time)

    def needs_data(self, *given: Dim) -> bool:
        """Return whether any of the sizes is unknown on entry."""
        return bool(self._run_time) and not self._run_time.keys().isdisjoint(sizes.symbols(*given))

    def must_stretch(self, a: Dim, b: Dim) -> bool:
        """Return whether it is left to the running program if one size broadcasts to the other."""
        if not self.needs_data(self.resolve(a - b)):
            return False
        self.guesses.add(self.place)
        return self.place in self.cautious

    @contextmanager
    def scope(self) -> Iterator[list[Assumption]]:
        """Collect what a branch or a loop assumes of run-time sizes, and forget it afterwards.

        What it assumes of the inputs' sizes stays, as a call that breaks it just compiles again.
        """
        count, solved, local = len(self.assumptions), set(self._solved), list[Assumption]()
        yield local
        local += [a for a in self.assumptions[count:] if self.needs_data(a.size)]
        self.assumptions[count:] = [a for a in self.assumptions[count:] if a not in local]
        for atom in self._solved.keys() - solved:
            if self.needs_data(sizes.polynomial([((atom,), 1)])):
                del self._solved[atom]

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
        if self.trusts_data and self.needs_data(size):
            return False  # the one question then is whether a divisor, an axis' size, is negative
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
            self._record(size, exact=False)
        return True

    def assume_equal(self, a: Dim, b: Dim) -> bool:
        """Assume `a == b`, unless the bounds or the example contradict it."""
        if a == b or (gap := self.resolve(a - b)) == 0:
            return True
        if self._holds(gap - 1) or self._holds(-gap - 1) or sizes.example(gap):
            return False
        if Assumption(gap, exact=True) not in self.assumptions:
            self._record(gap, exact=True)
        return True

    def _record(self, size: Dim, exact: bool) -> None:
        if not (self.trusts_data and self.needs_data(size)):
            self.assumptions.append(Assumption(size, exact, self.place))
            if exact:
                self._solve(size)

    def _holds(self, size: Dim) -> bool:
        if isinstance(size, int):
            return size >= 0
        margins = (size - a.size for a in self.assumptions if not a.exact)
        return sizes.nonnegative(size) or any(isinstance(m, int) and m >= 0 for m in margins)

    def _example(self, size: Dim) -> int:
        if self.needs_data(size):
            raise UnsupportedError("it needs to know a size that depends on data")
        if (value := sizes.example(size)) is None:
            raise NeedsExample
        return value

    def _solve(self, gap: Dim) -> None:
        """Express one atom of `gap == 0` by the others: the longest, so that sizes get simpler."""
        alone = [(term[0], factor) for term, factor in sizes.terms(gap).items() if len(term) == 1]
        if late := sizes.symbols(gap) & self._run_time.keys():  # else it would be used too early
            last = max(late, key=self._run_time.__getitem__)
            alone = [(atom, factor) for atom, factor in alone if last in atom.symbols]
        for atom, factor in sorted(alone, key=lambda item: (len(item[0]), item[0]), reverse=True):
            rest = gap - sizes.polynomial([((atom,), factor)])
            if abs(factor) == 1 and sizes.substitute(rest, {atom: 0}) == rest:
                self._solved[atom] = rest * -factor
                return
