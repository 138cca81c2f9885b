"""The TorchScript frontend, for traced and scripted modules and functions."""

import inspect
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

import strop.converters.aten  # noqa: F401
from strop import mhlo_builder as hlo
from strop.converters.registry import Node
from strop.errors import InputError, ModelError, Refusal, UnsupportedError

from ..source import NO_CONVERTER, Borrow, Built, Call, Conversion, Parameter
from . import graph, plain
from .aliases import Reference, Storage, mapped
from .arrays import to_array, to_tensor
from .interpreter import Interpreter, is_missing


class TorchScriptSource:
    framework = "torch"
    parameters: Sequence[Parameter]

    def __init__(self, source: Any) -> None:
        self.script: Any = _load(source) if isinstance(source, Path) else source
        if isinstance(self.script, torch.jit.ScriptFunction):
            arguments = self.script.schema.arguments  # type: ignore[attr-defined]
        elif not isinstance(self.script, torch.jit.ScriptModule):
            raise UnsupportedError(
                "a plain nn.Module must go through torch.jit.trace or torch.jit.script first"
            )
        elif self.script._c._has_method("forward"):
            arguments = self.script._c._get_method("forward").schema.arguments[1:]
        else:
            raise ModelError("the TorchScript module has no forward method")
        self.parameters = [Parameter(argument.name) for argument in arguments]
        self.signature = inspect.Signature(
            [_python_parameter(n, a) for n, a in enumerate(arguments)]
        )
        self._types = [argument.type for argument in arguments]
        # Nobody else holds a module that came from a file, so its weights need no copy.
        self._body, self._known = graph.read(self.script, copy=not isinstance(source, Path))

    def bind(self, arguments: Sequence[Any], keywords: Mapping[str, Any], borrow: Borrow) -> Call:
        if keywords or len(arguments) != len(self.parameters):
            try:
                bound = self.signature.bind(*arguments, **keywords)
            except TypeError as error:
                raise InputError(f"the model takes {self.signature}: {error}") from None
            bound.apply_defaults()
            arguments = list(bound.arguments.values())
        arrays: list[np.ndarray] = []
        owners: list[int] = []
        structure = []
        for position, value in enumerate(arguments):
            structure.append(_take_apart(value, arrays, self.parameters[position].name, borrow))
            owners += [position] * (len(arrays) - len(owners))
        return Call(arrays, owners, tuple(structure))

    def build(self, inputs: Sequence[hlo.Tensor], structure: Any) -> Built:
        tensors = (Reference(x, Storage("an input")) for x in inputs)
        arguments = [
            _as_declared(_put_together(part, tensors), declared, parameter.name)
            for part, declared, parameter in zip(
                structure, self._types, self.parameters, strict=True
            )
        ]
        conversion, results = Conversion(), list[hlo.Tensor]()
        returned = Interpreter(self._known, conversion).run(self._body, arguments)

        def output(value: Reference | hlo.Size) -> _Output:
            is_tensor = isinstance(value, Reference)
            results.append(value.read() if isinstance(value, Reference) else hlo.constant(value))
            return _Output(len(results) - 1, is_tensor)

        end = Node("prim::Return", "the model's result", 0)
        template = conversion.attempt(end, lambda: mapped(returned, Reference | hlo.Size, output))
        conversion.finish()
        template = template[0] if len(template) == 1 else tuple(template)
        return Built(
            results, lambda arrays: mapped(template, _Output, lambda slot: slot.pick(arrays))
        )

    def census(self) -> tuple[Counter[str], list[Refusal]]:
        conversion = Conversion()
        operations = [op for op in self._body.walk() if not plain.container_function(op)]
        for operation in filter(is_missing, operations):
            conversion.refuse(operation.node, NO_CONVERTER)
        return Counter(operation.node.schema for operation in operations), conversion.refusals


class _Output:
    """Stands for one of the program's results in what the model returns."""

    def __init__(self, position: int, is_tensor: bool) -> None:
        self.position, self.is_tensor = position, is_tensor

    def pick(self, arrays: Sequence[Any]) -> Any:
        result = arrays[self.position]
        if isinstance(result, hlo.Tensor):  # the model is a part of a composed one
            return result if self.is_tensor else hlo.value(result)
        return to_tensor(result) if self.is_tensor else np.asarray(result).item()


def _load(path: Path) -> Any:
    try:
        return torch.jit.load(path, map_location="cpu")
    except (RuntimeError, ValueError) as error:
        raise ModelError(f"cannot read {str(path)!r} as TorchScript: {error}") from error


def _python_parameter(position: int, argument: Any) -> inspect.Parameter:
    kind = (
        inspect.Parameter.KEYWORD_ONLY
        if argument.kwarg_only
        else inspect.Parameter.POSITIONAL_OR_KEYWORD
    )
    default = argument.default_value if argument.has_default_value() else inspect.Parameter.empty
    name = argument.name if argument.name.isidentifier() else f"argument_{position}"
    return inspect.Parameter(name, kind, default=default)


def _take_apart(value: Any, arrays: list[np.ndarray], name: str, borrow: Borrow) -> Hashable:
    """Move the tensors to `arrays`, and return the rest in a form that can be compared."""
    if (borrowed := borrow(value)) is not None:
        arrays.append(borrowed)
        return ("tensor",)
    if isinstance(value, torch.Tensor):
        if not value.is_cpu:
            raise InputError(f"the input {name!r} is on {value.device}, which is not the target")
        try:
            arrays.append(to_array(value))
        except TypeError as error:
            raise InputError(f"cannot take the input {name!r}: {error}") from None
        return ("tensor",)
    if isinstance(value, Mapping):
        return "dict", tuple(
            (key, _take_apart(item, arrays, name, borrow)) for key, item in value.items()
        )
    if isinstance(value, list | tuple):
        return "list" if isinstance(value, list) else "tuple", tuple(
            _take_apart(item, arrays, name, borrow) for item in value
        )
    if isinstance(value, float):
        return "float", value.hex()  # tells -0.0 from 0.0, and makes NaN equal to itself
    if value is None or isinstance(value, int | str):
        return type(value).__name__, value
    raise InputError(
        f"the input {name!r} holds a {type(value).__name__}, which TorchScript does not take"
    )


def _put_together(part: Any, tensors: Iterator[Reference]) -> Any:
    match part:
        case ("tensor",):
            return next(tensors)
        case "dict", items:
            return {key: _put_together(item, tensors) for key, item in items}
        case "list" | "tuple" as kind, items:
            return (list if kind == "list" else tuple)(
                _put_together(item, tensors) for item in items
            )
    return float.fromhex(part[1]) if part[0] == "float" else part[1]


def _as_declared(value: Any, declared: Any, name: str) -> Any:
    """Check an argument against its TorchScript type, and convert it as a call would."""
    inner = declared.containedTypes()
    match declared.kind(), value:
        case "OptionalType", _:
            return None if value is None else _as_declared(value, inner[0], name)
        case "ListType", list() | tuple():
            return [_as_declared(item, inner[0], name) for item in value]
        case "TupleType", list() | tuple() if len(value) == len(inner):
            return tuple(
                _as_declared(item, kind, name) for item, kind in zip(value, inner, strict=True)
            )
        case "DictType", dict():
            return {key: _as_declared(item, inner[1], name) for key, item in value.items()}
        case "FloatType", int() | float():
            return float(value)
        case "BoolType", int():
            return bool(value)
        case "IntType", int():
            return int(value)
        case ("TensorType", Reference()) | ("StringType", str()) | ("NoneType", None):
            return value
        case ("NumberType", int() | float()) | ("AnyType" | "UnionType", _):
            return value
    given = (
        "a tensor"
        if isinstance(value, Reference)
        else repr(mapped(value, Reference, Reference.read))
    )
    raise InputError(f"the input {name!r} must be {declared.annotation_str}, but is {given}")
