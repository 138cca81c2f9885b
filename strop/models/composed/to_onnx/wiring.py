"""Call a composed function with wires for tensors, to learn how it connects its parts."""

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import onnx
from onnx import helper

from strop.errors import StropError, UnsupportedError
from strop.frontends.onnx import OnnxSource
from strop.frontends.onnx.inputs import to_arrays
from strop.frontends.onnx.protos import tensor_type
from strop.jit.variants import Variants
from strop.mhlo_builder import DType
from strop.runtime.forms import named_outputs
from strop.runtime.model import calls_redirected
from strop.support import pytree
from strop.support.calls import Structure, flat_call, returned

from ..source import ComposedSource, required_shapes
from .merge import Use, merge

_ONLY_WIRING = "to_onnx() needs a function that only passes tensors between ONNX models"


class _Wire:
    """A tensor that can only be passed on. It has no shape, so the wiring holds for all shapes."""

    def __init__(self, name: str) -> None:
        self.name = name

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError("a wire has no value")

    __bool__ = __eq__ = __ne__ = __array__ = _refuse


def to_onnx(source: ComposedSource, structure: Structure) -> onnx.ModelProto:
    input_types, output_types = source.seen[structure]
    bound = source.arguments([_Wire("") for _ in input_types], structure)
    inputs = {}
    for (name, wire), (dtype, rank) in zip(_leaves(bound.arguments), input_types, strict=True):
        wire.name, inputs[name] = name, _described(name, dtype, rank)
    uses: list[Use] = []

    def connect(part: Variants, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        if isinstance(part.source, ComposedSource):
            return part.source.function(*arguments, **keywords)
        use = _use(f"part_{len(uses)}", part, arguments, keywords)
        uses.append(use)
        for given, shape in zip(use.inputs.values(), required_shapes(part), strict=True):
            if isinstance(given, str) and given in inputs:
                dims = inputs[given].type.tensor_type.shape.dim
                for dim, size in zip(dims, shape or (), strict=False):
                    if size is not None:
                        dim.dim_value = size
        return returned([_Wire(f"{use.name}/{name}") for name in use.source.graph.outputs])

    try:
        with calls_redirected(connect):
            results = _leaves(named_outputs(source.function(*bound.args, **bound.kwargs)))
    except StropError:
        raise
    except Exception as error:  # it has run on tensors, so it is the wires that it cannot use
        raise UnsupportedError(
            f"{_ONLY_WIRING}, but {source.name} also computes with them or looks at them"
        ) from error
    if len(results) != len(output_types) or not all(isinstance(x, _Wire) for _, x in results):
        raise UnsupportedError(f"{_ONLY_WIRING}, but {source.name} returns more than their tensors")
    outputs = [
        (wire.name, _described(name, *kind))
        for (name, wire), kind in zip(results, output_types, strict=True)
    ]
    return merge(source.name, uses, list(inputs.values()), outputs)


def _use(name: str, part: Variants, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Use:
    source = part.source
    if not isinstance(source, OnnxSource):
        raise UnsupportedError(
            f"{_ONLY_WIRING}, but one part comes from PyTorch and has no ONNX graph; "
            "export that part to ONNX first"
        )
    inputs = {}
    for number, each in enumerate(source.parameters):
        given: Any = arguments[number] if number < len(arguments) else keywords.get(each.name)
        is_wire = isinstance(given, _Wire)
        if each.is_optional or (each.is_sequence and not is_wire):
            raise UnsupportedError(f"{_ONLY_WIRING}, but the input {each.name!r} is not a tensor")
        inputs[each.name] = given.name if is_wire else to_arrays(each, given, lambda _: None)
    return Use(name, source, inputs)


def _described(name: str, dtype: DType, rank: int) -> onnx.ValueInfoProto:
    return helper.make_value_info(name, tensor_type(dtype, [None] * rank))


def _leaves(values: Mapping[str, Any]) -> list[tuple[str, Any]]:
    call = flat_call(values.values())
    names = pytree.names(dict(zip(values, call.structure, strict=True)))
    return [(names[n], x) for n, x in enumerate(call.arrays)]
