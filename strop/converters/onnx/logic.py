"""Comparisons, logic and selection."""

import math

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.mhlo_builder import Tensor
from strop.mhlo_builder.ops.creation import above_diagonal
from strop.mhlo_builder.ops.elementwise import guarding_where

for _name, _since, _function in (
    ("Equal", 7, hlo.equal),
    ("Less", 7, hlo.less),
    ("Greater", 7, hlo.greater),
    ("LessOrEqual", 12, hlo.less_equal),
    ("GreaterOrEqual", 12, hlo.greater_equal),
    ("And", 7, hlo.bitwise_and),
    ("Or", 7, hlo.bitwise_or),
    ("Xor", 7, hlo.bitwise_xor),
    ("Not", None, hlo.invert),
    ("BitwiseNot", 18, hlo.invert),
    ("BitwiseAnd", 18, hlo.bitwise_and),
    ("BitwiseOr", 18, hlo.bitwise_or),
    ("BitwiseXor", 18, hlo.bitwise_xor),
    ("IsNaN", 9, hlo.is_nan),
    ("Where", 9, guarding_where),
):
    converter(f"onnx::{_name}", since=_since)(_function)


@converter("onnx::IsInf", since=10)
def is_inf(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    return ((x == -math.inf) & bool(detect_negative)) | ((x == math.inf) & bool(detect_positive))


@converter("onnx::Trilu", since=14)
def trilu(x: Tensor, k: Tensor | None, *, upper: int = 1) -> Tensor:
    above = above_diagonal(x.shape)
    diagonal = 0 if k is None else hlo.reshape(k, [])
    return hlo.where(above >= diagonal if upper else above <= diagonal, x, 0)
