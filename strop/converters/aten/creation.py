"""New tensors, copies and changes of type."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.errors import UnsupportedError
from strop.mhlo_builder import Dim, Operand, Scalar, Tensor
from strop.mhlo_builder.core.shapes import require_rank

from .conventions import DEFAULT_FLOAT, cast, element_type, factory_type, fitting, result_type


def _filled(shape: Sequence[Dim], value: Operand, dtype: hlo.DType) -> Tensor:
    return hlo.full(shape, fitting(value, dtype), dtype)


@converter("aten::full.default")
def full(size: Sequence[Dim], value: Scalar, **options: Any) -> Tensor:
    return _filled(size, value, factory_type(result_type(value), **options))


@converter("aten::full_like")
def full_like(x: Tensor, value: Scalar, **options: Any) -> Tensor:
    return new_full(x, x.shape, value, **options)


@converter("aten::new_full")
def new_full(x: Tensor, size: Sequence[Dim], value: Scalar, **options: Any) -> Tensor:
    return _filled(size, value, factory_type(x.dtype, **options))


def _fills(value: int) -> tuple[Callable[..., Tensor], ...]:
    return (
        lambda size, **options: full(size, float(value), **options),
        lambda x, **options: full_like(x, value, **options),
        lambda x, size, **options: new_full(x, size, value, **options),
    )


for _value, _keys in (
    (0, ("zeros.default", "zeros_like", "new_zeros")),
    (1, ("ones.default", "ones_like", "new_ones")),
    (0, ("empty.memory_format", "empty_like", "new_empty")),
):
    for _key, _function in zip(_keys, _fills(_value), strict=True):
        converter(f"aten::{_key}")(_function)


@converter("aten::scalar_tensor")
def scalar_tensor(value: Scalar, **options: Any) -> Tensor:
    return _filled([], value, factory_type(DEFAULT_FLOAT.get(), **options))


@converter(
    "aten::tensor", *(f"aten::as_tensor.{kind}" for kind in ("bool", "int", "float", "list"))
)
def tensor(data: Any, *, requires_grad: bool = False, **options: Any) -> Tensor:
    """The scripted `torch.tensor`, of a number or of nested lists."""
    items = np.array(data, object)
    if any(isinstance(item, list) for item in items.flat):
        raise hlo.ShapeError(f"the lists in {data} differ in length")
    if items.size == 0 and options.get("dtype") is None:
        raise UnsupportedError("a tensor of an empty list needs a dtype")
    dtype = factory_type(result_type(False, *items.flat), **options)
    if not any(isinstance(item, Tensor) for item in items.flat):
        return hlo.constant(data, dtype)
    return hlo.reshape(hlo.stack([cast(item, dtype) for item in items.flat], 0), items.shape)


@converter("aten::eye")
def eye(rows: Dim, columns: Dim | None = None, **options: Any) -> Tensor:
    dtype = factory_type(DEFAULT_FLOAT.get(), **options)
    return identity(rows, rows if columns is None else columns, dtype)


def identity(rows: Dim, columns: Dim, dtype: hlo.DType) -> Tensor:
    return (hlo.iota([rows, 1]) == hlo.iota([columns])).astype(dtype)


@converter("aten::empty_strided", "aten::empty_permuted")
def empty_in_order(size: Sequence[Dim], order: Sequence[Dim], **options: Any) -> Tensor:
    return full(size, 0.0, **options)


@converter("aten::fill")
def fill(x: Tensor, value: Operand) -> Tensor:
    if isinstance(value, Tensor):
        require_rank(value, 0, "the value to fill with")
    return _filled(x.shape, value, x.dtype)


@converter("aten::zero")
def zero(x: Tensor) -> Tensor:
    return fill(x, 0)


@converter("aten::copy")
def copy(x: Tensor, source: Operand, non_blocking: bool = False) -> Tensor:
    return hlo.full(x.shape, source, x.dtype)


@converter("aten::to.dtype", "aten::to.prim_dtype")
def to_dtype(x: Tensor, dtype: int | None, *unobservable: Any) -> Tensor:
    return x.astype(element_type(dtype, x.dtype))


@converter("aten::to.device")
def to_device(
    x: Tensor, device: str, dtype: int, non_blocking: bool, copy: bool, memory_format: int | None
) -> Tensor:
    return x.astype(factory_type(x.dtype, dtype, device=device))


@converter("aten::to.dtype_layout", "aten::_to_copy")
def to_layout(x: Tensor, *, non_blocking: bool, copy: bool = True, **options: Any) -> Tensor:
    return x.astype(factory_type(x.dtype, **options))


@converter("aten::to.prim_Device")
def to_scripted_device(
    x: Tensor, device: str | None, dtype: int | None, non_blocking: bool, copy: bool
) -> Tensor:
    return x.astype(factory_type(x.dtype, dtype, device=device))


@converter("aten::type_as", "aten::to.other")
def type_as(x: Tensor, other: Tensor, *unobservable: Any) -> Tensor:
    return cast(x, other.dtype)


@converter(
    "aten::contiguous",
    "aten::clone",
    "aten::alias",
    "aten::alias_copy",
    "aten::lift_fresh",
    "aten::lift_fresh_copy",
    "aten::cpu",
)
def same_values(x: Tensor, *, memory_format: int | None = None) -> Tensor:
    return x


@converter("aten::detach", "aten::detach_copy", "prim::data")
def detach(x: Tensor) -> Tensor:
    return hlo.stop_gradient(x)
