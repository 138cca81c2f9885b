"""The tensor: one immutable value of the graph, with Python's operators."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from .dtypes import DType
from .opcodes import Opcode
from .sizes import Dim, Shape, Size, product

if TYPE_CHECKING:
    from .builder import Builder

    def _unary(x: Tensor) -> Tensor: ...
    def _binary(x: Tensor, y: Operand) -> Tensor: ...


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Tensor:
    """The result of one primitive.

    Operators broadcast, take Python scalars as weakly typed, and need equal element types.
    `/` on integers truncates, `//` floors, and `%` takes the divisor's sign.

    Public are the operators, `shape`, `ndim`, `size`, `dtype` and `astype`. The other fields are
    the compiler's, and may change.
    """

    op: Opcode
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
        return self.builder.facts.resolved(self.stated_shape)

    @property
    def ndim(self) -> int:
        return len(self.stated_shape)

    @property
    def size(self) -> Dim:
        """The number of elements."""
        return product(self.shape)

    def astype(self, dtype: DType) -> Tensor:
        """Change the element type. Floats truncate to integers, and integers wrap."""
        return self._convert(dtype)

    def with_operands(self, operands: tuple[Tensor, ...]) -> Tensor:
        """Like `dataclasses.replace`, which is slow for what every pass does to most nodes."""
        where = self.place, self.builder, self.depth, self.varies
        return Tensor(self.op, operands, self.attributes, self.dtype, self.stated_shape, *where)

    if TYPE_CHECKING:  # they emit primitives, so the package `ops` gives them to this class
        __neg__ = __abs__ = __invert__ = _unary
        __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = _binary
        __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = _binary
        __rpow__ = __and__ = __or__ = __xor__ = __rand__ = __ror__ = __rxor__ = _binary
        __lt__ = __le__ = __gt__ = __ge__ = __matmul__ = _binary

        def __eq__(self, other: Operand) -> Tensor: ...  # type: ignore[override]
        def __ne__(self, other: Operand) -> Tensor: ...  # type: ignore[override]
        def _convert(self, dtype: DType) -> Tensor: ...

    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        raise TypeError("a tensor has no value while the model is built; use hlo.where")

    def __repr__(self) -> str:
        return f"{self.dtype}[{', '.join(map(str, self.shape))}]"


Scalar: TypeAlias = bool | int | float | Size
"""A Python number or a size. It takes the element type of the tensor that it meets."""
Operand: TypeAlias = Tensor | Scalar
"""What an element-wise function takes: a tensor or a `Scalar`."""


def ordered(roots: Iterable[Tensor], stop: Callable[[Tensor], bool] | None = None) -> list[Tensor]:
    """Return what the roots depend on, operands first, not looking behind `stop`."""
    order: list[Tensor] = []
    seen: set[Tensor] = set()
    path, pending = list[Tensor](), [iter(roots)]
    while pending:
        for x in pending[-1]:
            if x not in seen:
                seen.add(x)
                if (stop and stop(x)) or not x.operands:
                    order.append(x)
                    continue
                path.append(x)
                pending.append(iter(x.operands))
                break
        else:
            pending.pop()
            if path:
                order.append(path.pop())
    return order
