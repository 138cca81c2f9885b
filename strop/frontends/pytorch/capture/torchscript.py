"""A TorchScript module or function as a model to compile."""

import inspect
import re
from collections.abc import Mapping, Sequence
from itertools import repeat
from pathlib import Path
from typing import Any

import torch

from strop import mhlo_builder as hlo
from strop.converters.aten.numbers import Number
from strop.errors import InputError, ModelError, warn
from strop.frontends.axes import parse_dynamic
from strop.frontends.source import Parameter
from strop.support.calls import returned

from ..importers import torchscript
from ..interpret.functionalize.heap import FunctionalTensor, read_all
from ..ir import modes
from ..ir.graph import Graph, Opaque
from ..ir.state import Constants
from .static import StaticCapture, loaded

_Python = inspect.Parameter
_TRAINS = re.compile("dropout|batch_norm|rrelu")


class ScriptCapture(StaticCapture):
    def __init__(self, source: Any, dynamic: Any, trainable: bool) -> None:
        super().__init__(loaded(_load(source), trainable) if isinstance(source, Path) else source)
        self._dynamic, self._trainable = dynamic, trainable
        if isinstance(self.original, torch.jit.ScriptFunction):
            arguments = self.original.schema.arguments  # type: ignore[attr-defined]
        elif self.original._c._has_method("forward"):
            arguments = self.original._c._get_method("forward").schema.arguments[1:]
        else:
            raise ModelError("the TorchScript module has no forward method")
        names = _distinct([argument.name for argument in arguments])
        self.parameters = [Parameter(name) for name in names]
        self.signature = inspect.Signature(list(map(_python_parameter, names, arguments)))
        self._arguments, self._axes = arguments, parse_dynamic(dynamic, self.parameters)
        body = self.graph.body
        is_affected = isinstance(source, Path) or any(_TRAINS.search(op.kind) for op in body.walk())
        if is_affected and not trainable and getattr(self.original, "training", False):
            warn(
                "the model is in training mode, and is compiled as it would run: dropout is random "
                "and batch norm uses each batch's statistics. Call .eval() for inference"
            )

    def like(self, model: Any, trainable: bool) -> "ScriptCapture":
        with modes.quiet():
            return ScriptCapture(model, self._dynamic, trainable)

    def read(self, constants: Constants) -> Graph:
        arguments = self._arguments
        return Graph(
            *torchscript.read(self.original, constants, self._trainable),
            self.parameters,
            lambda values: [
                _as_declared(x, a.type, a.name) for x, a in zip(values, arguments, strict=True)
            ],
            returned,
            self._axes,
            is_whole_model=True,
        )

    def values(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Sequence[Any]:
        if keywords or len(arguments) != len(self.parameters):
            try:
                bound = self.signature.bind(*arguments, **keywords)
            except TypeError as error:
                raise InputError(f"the model takes {self.signature}: {error}") from None
            bound.apply_defaults()
            arguments = list(bound.arguments.values())
        return arguments


def _load(path: Path) -> Any:
    try:
        return torch.jit.load(path, map_location="cpu")
    except (RuntimeError, ValueError) as error:
        raise ModelError(f"cannot read {str(path)!r} as TorchScript: {error}") from error


def _distinct(names: Sequence[str]) -> list[str]:
    """A trace names its inputs by chance where the function takes `*args`."""
    chosen: list[str] = []
    for n, given in enumerate(names):
        name = given if given.isidentifier() and given not in chosen else f"argument_{n}"
        while name in chosen:
            name += "_"
        chosen.append(name)
    return chosen


def _python_parameter(name: str, argument: Any) -> inspect.Parameter:
    kind = _Python.KEYWORD_ONLY if argument.kwarg_only else _Python.POSITIONAL_OR_KEYWORD
    default = argument.default_value if argument.has_default_value() else _Python.empty
    return _Python(name, kind, default=default)


def _as_declared(value: Any, declared: Any, name: str) -> Any:
    """Check an argument against its TorchScript type, and convert it as a call would."""
    inner = declared.containedTypes()
    match declared.kind(), value:
        case "OptionalType", _:
            return None if value is None else _as_declared(value, inner[0], name)
        case "ListType", list() | tuple():
            return [_as_declared(item, inner[0], name) for item in value]
        case "TupleType", list() | tuple() if len(value) == len(inner):
            return tuple(map(_as_declared, value, inner, repeat(name)))
        case "DictType", dict():
            return {key: _as_declared(item, inner[1], name) for key, item in value.items()}
        case "FloatType", int() | float() | hlo.Size():
            return value if isinstance(value, float) else float(hlo.fixed(value))
        case "BoolType", int() | hlo.Size():
            return bool(value)
        case ("FloatType" | "NumberType", Number()) | ("IntType" | "NumberType", hlo.Size()):
            return value
        case "IntType", int():
            return int(value)
        case (
            ("TensorType", FunctionalTensor() | torch.Tensor() | Opaque(torch.Tensor))
            | ("StringType" | "DeviceObjType", str())
            | ("NumberType", int() | float())
            | ("NoneType", None)
        ):
            return value
        case "AnyType" | "UnionType" | "ClassType" | "EnumType", _:
            return value
    raise InputError(f"the input {name!r} must be {declared.annotation_str}, but is {_kind(value)}")


def _kind(value: Any) -> str:
    if isinstance(value, Opaque):
        return f"a {value.value.__name__}"
    if type(value) in (FunctionalTensor, torch.Tensor):
        return "a tensor"
    names = {Number: "a float", hlo.Size: "an int"}
    return names.get(type(value)) or repr(read_all(value))
