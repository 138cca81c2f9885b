"""Keep float32 values between float16 operators, as ONNX Runtime does on a CPU."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from strop.converters.registry import Converter
from strop.mhlo_builder import Tensor, float16, widen

# What exporters spell normalizations and activations with.
_OPERATORS = re.compile(
    r"onnx::(Add|Sub|Mul|Div|Pow|Neg|Sqrt|Reciprocal|Exp|Log|Tanh|Erf|Sigmoid|Reduce(Sum|Mean|Max))"
)


class Unrounded:
    def __init__(self) -> None:
        self._wide: dict[Tensor, Tensor] = {}

    def call(
        self,
        converter: Converter,
        convert: Callable[[Sequence[Any]], list[Any]],
        arguments: Sequence[Any],
    ) -> list[Any]:
        is_half = any(isinstance(x, Tensor) and x.dtype == float16 for x in arguments[:1])
        if not (is_half and converter.built_in and _OPERATORS.fullmatch(converter.name)):
            return convert(arguments)
        (result,) = convert([x if x is None else self._wide.get(x, widen(x)) for x in arguments])
        self._wide[rounded := result.astype(float16)] = result
        return [rounded]
