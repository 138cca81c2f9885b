"""Comparisons, logic and selection."""

import math
import operator
from collections.abc import Callable

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.mhlo_builder import Tensor


def _binary(function: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda a, b: function(a, b)


for _name, _since, _function in (
    ("Equal", 7, operator.eq),
    ("Less", 7, operator.lt),
    ("Greater", 7, operator.gt),
    ("LessOrEqual", 12, operator.le),
    ("GreaterOrEqual", 12, operator.ge),
    ("And", 7, operator.and_),
    ("Or", 7, operator.or_),
    ("Xor", 7, operator.xor),
    ("BitwiseAnd", 18, operator.and_),
    ("BitwiseOr", 18, operator.or_),
    ("BitwiseXor", 18, operator.xor),
):
    converter(f"onnx::{_name}", since=_since)(_binary(_function))


@converter("onnx::Not")
@converter("onnx::BitwiseNot", since=18)
def invert(x: Tensor) -> Tensor:
    return ~x


@converter("onnx::IsNaN", since=9)
def is_nan(x: Tensor) -> Tensor:
    return hlo.is_nan(x)


@converter("onnx::IsInf", since=10)
def is_inf(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    return ((x == -math.inf) & bool(detect_negative)) | ((x == math.inf) & bool(detect_positive))


@converter("onnx::Where", since=9)
def where(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return hlo.where(condition, x, y)


@converter("onnx::Trilu", since=14)
def trilu(x: Tensor, k: Tensor | None, *, upper: int = 1) -> Tensor:
    hlo.require_at_least(x.ndim, 2, "the rank of the input")
    above = hlo.iota(x.shape[-2:], 1) - hlo.iota(x.shape[-2:], 0)
    diagonal = 0 if k is None else hlo.reshape(k, [])
    return hlo.where(above >= diagonal if upper else above <= diagonal, x, 0)
