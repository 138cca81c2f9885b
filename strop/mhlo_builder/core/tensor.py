"""The tensor: one immutable value of the graph, with Python's operators."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from .dtypes import DType
from .sizes import Dim, Shape, Size, product

if TYPE_CHECKING:
    from .builder import Builder


def _unary(name: str) -> Callable[[Tensor], Tensor]:
    return lambda x: _function(name)(x)


def _binary(name: str) -> Callable[[Tensor, Operand], Tensor]:
    return lambda x, y: _function(name)(x, y)


def _reflected(name: str) -> Callable[[Tensor, Operand], Tensor]:
    return lambda x, y: _function(name)(y, x)


def _function(name: str) -> Any:
    from strop import mhlo_builder  # its functions are written in terms of Tensor

    return getattr(mhlo_builder, name)


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Tensor:
    """The result of one primitive.

    Operators broadcast, take Python scalars as weakly typed, and need equal element types.
    `/` on integers truncates, `//` floors, and `%` takes the divisor's sign.

    Public are the operators, `shape`, `ndim`, `size`, `dtype` and `astype`. The other fields are
    the compiler's, and may change.
    """

    op: str
    operands: tuple[Tensor, ...]
    attributes: Mapping[str, Any]
    dtype: DType
    stated_shape: Shape
    place: str
    builder: Builder
    depth: int = 0  # how many branches and loops it was made in
    varies: bool = False  # whether it depends on more than constants and sizes

    __array_ufunc__ = None  # so that numpy scalars defer to the reflected operators

    @property
    def shape(self) -> Shape:
        """The size of each axis: an `int`, or a `Size` that the call decides."""
        facts = self.builder.facts
        if not facts.assumptions:
            return self.stated_shape
        return tuple(s if isinstance(s, int) else facts.resolve(s) for s in self.stated_shape)

    @property
    def ndim(self) -> int:
        return len(self.stated_shape)

    @property
    def size(self) -> Dim:
        """The number of elements."""
        return product(self.shape)

    def astype(self, dtype: DType) -> Tensor:
        """Change the element type. Floats truncate to integers, and integers wrap."""
        return _function("convert")(self, dtype)

    __neg__, __abs__, __invert__ = _unary("negate"), _unary("abs"), _unary("invert")
    __add__, __radd__ = _binary("add"), _reflected("add")
    __sub__, __rsub__ = _binary("subtract"), _reflected("subtract")
    __mul__, __rmul__ = _binary("multiply"), _reflected("multiply")
    __truediv__, __rtruediv__ = _binary("divide"), _reflected("divide")
    __floordiv__, __rfloordiv__ = _binary("floor_divide"), _reflected("floor_divide")
    __mod__, __rmod__ = _binary("mod"), _reflected("mod")
    __pow__, __rpow__ = _binary("power"), _reflected("power")
    __and__, __rand__ = _binary("bitwise_and"), _reflected("bitwise_and")
    __or__, __ror__ = _binary("bitwise_or"), _reflected("bitwise_or")
    __xor__, __rxor__ = _binary("bitwise_xor"), _reflected("bitwise_xor")
    __lt__, __gt__ = _binary("less"), _reflected("less")
    __le__, __ge__ = _binary("less_equal"), _reflected("less_equal")
    __matmul__ = _binary("matmul")

    def __eq__(self, other: Operand) -> Tensor:  # type: ignore[override]
        return _function("equal")(self, other)

    def __ne__(self, other: Operand) -> Tensor:  # type: ignore[override]
        return _function("not_equal")(self, other)

    def __hash__(self) -> int:
        return id(self)

    def __bool__(self) -> bool:
        raise TypeError("a tensor has no value while the model is built; use hlo.where")

    def __repr__(self) -> str:
        return f"{self.dtype}[{', '.join(map(str, self.shape))}]"


Scalar: TypeAlias = bool | int | float | Size
Operand: TypeAlias = Tensor | Scalar


def ordered(roots: Iterable[Tensor], stop: Callable[[Tensor], bool] | None = None) -> list[Tensor]:
    """Return what the roots depend on, operands first, not looking behind `stop`."""
    order: list[Tensor] = []
    seen: set[Tensor] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        x, finished = stack.pop()
        if finished:
            order.append(x)
        elif x not in seen:
            seen.add(x)
            stack.append((x, True))
            if stop is None or not stop(x):
                stack.extend((operand, False) for operand in reversed(x.operands))
    return order
