"""Sizes, and arithmetic that keeps them symbolic."""

import math
import operator
from collections.abc import Callable
from typing import Any

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.errors import UnsupportedError
from strop.mhlo_builder import Dim, Operand, Scalar, Tensor
from strop.mhlo_builder.tensor import ordered

from .conventions import SCALAR_TYPES


@converter("aten::size.default", "aten::size.int", "prim::shape")
def size(x: Tensor, dim: int | None = None) -> Dim | list[Dim]:
    return list(x.shape) if dim is None else x.shape[hlo.normalize_axis(dim, x.ndim)]


@converter("aten::len.Tensor")
def length(x: Tensor) -> Dim | list[Dim]:
    return size(x, 0)


@converter("aten::dim")
def dim(x: Tensor) -> int:
    return x.ndim


@converter("aten::numel")
def numel(x: Tensor) -> Dim:
    return x.size


@converter("prim::dtype")
def dtype(x: Tensor) -> int:
    return next(code for code, known in SCALAR_TYPES.items() if known == x.dtype)


@converter("aten::is_floating_point")
def is_floating_point(x: Tensor) -> bool:
    return hlo.is_float(x.dtype)


@converter("prim::is_nested", "prim::is_cuda", "prim::is_sparse", "prim::is_quantized")
def is_not_dense_cpu(x: Tensor) -> bool:
    return False


@converter("prim::device")
def device(x: Tensor) -> str:
    return "cpu"


@converter("prim::NumToTensor")
def number_to_tensor(number: Scalar) -> Tensor:
    return hlo.constant(number, hlo.float64 if isinstance(number, float) else None)


@converter("aten::ScalarImplicit", "aten::item")
def item(x: Operand) -> Any:
    if not isinstance(x, Tensor):
        return x
    # An integer input may be a size. Floats are data, and would compile anew on every call.
    for source in ordered([x]):
        if source.op == "parameter" and hlo.is_float(source.dtype):
            name = source.attributes["name"]
            raise UnsupportedError(f"the number depends on the data in the input {name!r}")
    return hlo.value(hlo.reshape(x, []))


@converter("aten::Int.Tensor", "aten::IntImplicit")
def to_int(x: Operand) -> Dim:
    if isinstance(number := item(x), float) and not math.isfinite(number):
        raise hlo.ShapeError(f"{number} is not an integer")
    return number if isinstance(number, hlo.Size) else int(number)


@converter("aten::Float.Tensor", "aten::FloatImplicit")
def to_float(x: Operand) -> float:
    return float(hlo.fixed(number) if isinstance(number := item(x), hlo.Size) else number)


@converter("aten::Bool.Tensor")
def to_bool(x: Operand) -> bool:
    return bool(item(x))


def _on_sizes(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *sizes: function(*sizes)


def _divisor(size: Dim) -> Dim:
    if hlo.is_zero(size):
        raise hlo.ShapeError("integer division by zero")
    return size


_SIZE_FUNCTIONS = {
    **{
        name: getattr(operator, name)
        for name in ("add", "sub", "mul", "neg", "lt", "le", "gt", "ge")
    },
    "floordiv": lambda a, b: a // _divisor(b),
    "remainder": lambda a, b: a % _divisor(b),
    "eq": hlo.same_size,
    "ne": lambda a, b: not hlo.same_size(a, b),
}
for _name, _function in _SIZE_FUNCTIONS.items():
    converter(f"aten::{_name}.int")(_on_sizes(_function))
converter("prim::min.int")(_on_sizes(hlo.min_size))
converter("prim::max.int")(_on_sizes(hlo.max_size))
