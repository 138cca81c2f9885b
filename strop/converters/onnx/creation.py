"""Constants, shapes, ranges and changes of type."""

from typing import Any

import numpy as np

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.errors import ModelError, UnsupportedError
from strop.mhlo_builder import Tensor

from .conventions import element_type, listed, scalar

_EXACT = 2**24  # float32 holds every integer below this


@converter("onnx::Constant")
def constant(**attributes: Any) -> Tensor:
    if len(attributes) != 1:
        raise ModelError(f"a constant needs exactly one attribute, but has {list(attributes)}")
    ((name, value),) = attributes.items()
    if name.startswith("value_string"):
        raise UnsupportedError("strings are not supported")
    return hlo.constant(value, hlo.int64 if name.startswith("value_int") else None)


@converter("onnx::ConstantOfShape", since=9)
def constant_of_shape(shape: Tensor, *, value: np.ndarray | None = None) -> Tensor:
    fill = hlo.constant(0.0 if value is None else value)
    return hlo.broadcast_to(hlo.reshape(fill, []), listed(shape))


@converter("onnx::Shape")
def shape(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return hlo.constant(x.shape[start:end], hlo.int64)


@converter("onnx::Size")
def size(x: Tensor) -> Tensor:
    return hlo.constant(x.size, hlo.int64)


@converter("onnx::Range", since=11)
def range_(start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: int = 1) -> Tensor:
    """The elements are computed in 64 bits, which is as precise as any `stash_type` asks for."""
    first, step = scalar(start), scalar(delta)
    # A float range up to a size is counted in integers, so that the size stays free.
    is_whole = limit.op == "convert" and limit.operands[0].dtype == hlo.int64
    if is_whole and limit.dtype in (hlo.float32, hlo.float64) and first % 1 == step % 1 == 0:
        last = scalar(limit.operands[0])
        if isinstance(last, hlo.Size) and not hlo.is_zero(
            hlo.max_size(_EXACT - hlo.max_size(last, -last), 0)
        ):
            return hlo.arange(int(first), last, int(step), start.dtype)
    return hlo.arange(first, scalar(limit), step, start.dtype)


@converter("onnx::Cast", since=6)
def cast(x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    """`saturate` and `round_mode` concern only 8-bit floats, which are refused."""
    return x.astype(element_type(to))


@converter("onnx::CastLike", since=15)
def cast_like(x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return x.astype(like.dtype)


@converter("onnx::Identity")
def identity(x: Tensor) -> Tensor:
    return x
