"""Tell which kernels do the same to their buffers, so that their code is emitted once."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import Any

from strop.mhlo_builder.core.builder import current
from strop.mhlo_builder.core.memo import remembered
from strop.mhlo_builder.core.opcodes import Op
from strop.mhlo_builder.core.sizes import Atom, Size, atoms_within, by_sizes, map_sizes
from strop.mhlo_builder.core.tensor import Tensor
from strop.mhlo_builder.ops.elementwise import uniform_value

from .stitching import FusedKernel


def fingerprint(kernel: FusedKernel, symbols: Sequence[Size]) -> Hashable:
    """Return all that the kernel's code depends on. Its symbols count by their positions."""
    anonymous = _anonymizer(tuple(map(str, symbols)))
    return _described(kernel, anonymous), anonymous(_traits(symbols))


@by_sizes
def _traits(symbols: Sequence[Size]) -> Hashable:
    atoms, facts = (atom for size in symbols for atom in atoms_within(size)), current().facts
    return tuple((a.example, a.likely, a.high, a.limit, facts.needs_data(a.size)) for a in atoms)


@remembered
def _anonymizer(symbols: Sequence[str]) -> Callable[[Any], Hashable]:
    """Return a function that takes these names out of the sizes in a shape or an attribute."""
    names = {name: f"#{n}" for n, name in enumerate(symbols)}

    def factor(atom: Atom) -> Hashable:
        return (atom.kind, anonymous(atom.operands)) if atom.operands else names.get(atom, atom)

    @cache
    def size(given: Size) -> Any:
        """A monomial's factors are sorted by their names, so they count here as a multiset."""
        terms = ((Counter(map(factor, monomial)), n) for monomial, n in given.terms.items())
        return frozenset((frozenset(factors.items()), n) for factors, n in terms)

    @cache
    def anonymous(item: Any) -> Hashable:
        return map_sizes(item, size)

    return anonymous


def _described(kernel: FusedKernel, anonymous: Callable[[Any], Hashable]) -> Hashable:
    buffers = {x: number for number, x in enumerate(kernel.buffers)}
    numbers: dict[Tensor, int] = {}

    def number(x: Tensor) -> int:
        return numbers.setdefault(x, len(numbers))

    def stored(x: Tensor) -> Hashable:
        return number(x), buffers.get(x), anonymous(x.shape), x.dtype, kernel.layout.order(x)

    def detail(x: Tensor) -> Hashable:
        if x.op == Op.CONSTANT:  # by its text, because -0.0 equals 0.0 and NaN equals nothing
            return repr(uniform_value(x))
        return anonymous(tuple(x.attributes.items()))

    def computed(x: Tensor) -> Hashable:
        operands = tuple(map(number, x.operands))
        return number(x), x.op, operands, anonymous(x.shape), x.dtype, detail(x)

    return kernel.row_axes, tuple(
        (
            tuple(map(stored, nest.inputs)),
            tuple(map(computed, nest.body)),
            stored(nest.output),
            anonymous(nest.origin),
            kernel.layout.loops[nest],
        )
        for nest in kernel.nests
    )
