"""New tensors, copies and changes of type."""

from collections.abc import Callable, Sequence
from typing import Any

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.mhlo_builder import Dim, Operand, Scalar, Tensor

from .conventions import cast, element_type, require_dense_cpu, result_type


def _type(default: hlo.DType, dtype: int | None = None, **options: Any) -> hlo.DType:
    require_dense_cpu(**options)
    return element_type(dtype, default)


@converter("aten::arange.default", "aten::arange.start", "aten::arange.start_step")
def arange(*bounds: Scalar, **options: Any) -> Tensor:
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    return hlo.arange(start, stop, step, _type(result_type(0, *bounds), **options))


@converter("aten::full.default")
def full(size: Sequence[Dim], value: Scalar, **options: Any) -> Tensor:
    return hlo.full(size, value, _type(result_type(value), **options))


@converter("aten::full_like")
def full_like(x: Tensor, value: Scalar, **options: Any) -> Tensor:
    return new_full(x, x.shape, value, **options)


@converter("aten::new_full")
def new_full(x: Tensor, size: Sequence[Dim], value: Scalar, **options: Any) -> Tensor:
    return hlo.full(size, value, _type(x.dtype, **options))


def _fills(value: int) -> tuple[Callable[..., Tensor], ...]:
    return (
        lambda size, **options: full(size, float(value), **options),
        lambda x, **options: full_like(x, value, **options),
        lambda x, size, **options: new_full(x, size, value, **options),
    )


for _name, _value in (("zeros", 0), ("ones", 1)):
    for _key, _function in zip(
        (f"{_name}.default", f"{_name}_like", f"new_{_name}"), _fills(_value), strict=True
    ):
        converter(f"aten::{_key}")(_function)


@converter("aten::fill")
def fill(x: Tensor, value: Operand) -> Tensor:
    return hlo.full(x.shape, value, x.dtype)


@converter("aten::to.dtype")
def to_dtype(
    x: Tensor, dtype: int, non_blocking: bool, copy: bool, memory_format: int | None
) -> Tensor:
    return x.astype(element_type(dtype, x.dtype))


@converter("aten::to.device")
def to_device(
    x: Tensor, device: str, dtype: int, non_blocking: bool, copy: bool, memory_format: int | None
) -> Tensor:
    return x.astype(_type(x.dtype, dtype, device=device))


@converter("aten::to.dtype_layout")
def to_layout(x: Tensor, *, non_blocking: bool, copy: bool, **options: Any) -> Tensor:
    return x.astype(_type(x.dtype, **options))


@converter("aten::to.prim_Device")
def to_scripted_device(
    x: Tensor, device: str | None, dtype: int | None, non_blocking: bool, copy: bool
) -> Tensor:
    return x.astype(_type(x.dtype, dtype, device=device))


@converter("aten::type_as", "aten::to.other")
def type_as(x: Tensor, other: Tensor, *unobservable: Any) -> Tensor:
    return cast(x, other.dtype)


@converter("aten::contiguous", "aten::clone", "aten::detach", "aten::alias", "aten::lift_fresh")
def same_values(x: Tensor, *, memory_format: int | None = None) -> Tensor:
    return x
