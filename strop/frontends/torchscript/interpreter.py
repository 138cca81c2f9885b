"""Run a TorchScript graph on symbolic tensors, calling a converter for each operator."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any

import torch

from strop import mhlo_builder as hlo
from strop.converters import registry
from strop.errors import InputError, UnsupportedError
from strop.mhlo_builder.builder import current
from strop.mhlo_builder.dtypes import supported

from ..source import NO_CONVERTER, UNKNOWN, Conversion, is_unknown
from . import plain
from .aliases import Reference, Storage, containers, is_view, mapped, references
from .graph import Block, Operation, Weight

_CONTROL_FLOW = ("prim::If", "prim::Loop")
_MOST_ITERATIONS = 10_000  # of a loop, which is unrolled


def find_converter(operation: Operation) -> registry.Converter | None:
    """An in-place operator without a converter of its own has that of its pure form."""
    overload = operation.schema.overload_name if operation.schema else ""
    found = registry.find(operation.kind, overload)
    if found is None and _writes_first(operation) and operation.kind.endswith("_"):
        # `transpose_` has one overload, which has a name in `transpose`.
        pure = "int" if operation.kind == "aten::transpose_" else overload
        found = registry.find(operation.kind[:-1], pure)
    # A bare name is about tensors: "aten::sqrt" does not mean the square root of an int.
    return None if found and found.overload is None and plain.is_arithmetic(operation) else found


def is_missing(operation: Operation) -> bool:
    return not (
        operation.kind in _CONTROL_FLOW
        or plain.container_function(operation)
        or find_converter(operation)
        or plain.is_arithmetic(operation)
    )


def _is_written(argument: Any) -> bool:
    return argument.alias_info is not None and argument.alias_info.is_write


def _writes_first(operation: Operation) -> bool:
    return bool(operation.schema) and any(map(_is_written, operation.schema.arguments[:1]))


@cache
def _may_return_argument(name: str) -> bool:
    """A composite such as dropout can, though its schema does not say so."""
    try:
        return torch._C._dispatch_has_kernel_for_dispatch_key(name, "CompositeImplicitAutograd")
    except RuntimeError:  # it exists only in TorchScript
        return True


class Interpreter:
    def __init__(self, known: Mapping[int, Any], conversion: Conversion) -> None:
        self._known, self._conversion = known, conversion
        self._values: dict[int, Any] = {}
        self._state: set[int] = set()  # the identities of the module's lists and dicts

    def run(self, block: Block, arguments: Sequence[Any]) -> list[Any]:
        self._values.update(zip(block.inputs, arguments, strict=True))
        for operation in block.operations:
            if (result := self._attempt(operation)) is UNKNOWN:
                result = [UNKNOWN] * len(operation.outputs)
                self._report_missing(operation)
            self._values.update(zip(operation.outputs, result, strict=True))
        return [self._value(number) for number in block.outputs]

    def _attempt(self, operation: Operation) -> Any:
        if is_missing(operation):
            return self._conversion.refuse(operation.node, NO_CONVERTER)
        try:
            return self._conversion.attempt(operation.node, partial(self._apply, operation))
        except InputError:
            if self._conversion.refusals:  # what was skipped may have filled a list or a tensor
                return UNKNOWN
            raise

    def _report_missing(self, skipped: Operation) -> None:
        for operation in (inner for block in skipped.blocks for inner in block.walk()):
            if is_missing(operation):
                self._conversion.refuse(operation.node, NO_CONVERTER)

    def _value(self, number: int) -> Any:
        if number not in self._values:
            self._values[number] = mapped(self._known[number], Weight, _reference)
            self._state.update(map(id, containers(self._values[number])))
        return self._values[number]

    def _apply(self, operation: Operation) -> Any:
        """Return a value for each of the operation's outputs."""
        arguments = [self._value(number) for number in operation.inputs]
        if is_unknown(arguments):
            return UNKNOWN
        if operation.kind == "prim::If":
            return self.run(operation.blocks[0 if arguments[0] else 1], [])
        if operation.kind == "prim::Loop":
            return self._unroll(operation.blocks[0], *arguments)
        if function := plain.container_function(operation):
            if _writes_first(operation) and id(arguments[0]) in self._state:
                raise UnsupportedError("it changes an attribute of the module")
            result = operation.fields(*arguments) if operation.fields else function(*arguments)
        elif converter := find_converter(operation):
            result = self._convert(operation, converter, arguments)
        else:
            result = plain.calculate(operation, arguments)
        count = len(operation.outputs)
        if count == 0 or (count == 1 and not operation.kind.endswith("Unpack")):
            return [result][:count]
        if len(result) != count:
            raise hlo.ShapeError(f"expected {count} values, but got {len(result)}")
        return result

    def _unroll(self, body: Block, limit: hlo.Dim, going: bool, *carried: Any) -> Any:
        values, step = list(carried), 0
        while going and step < limit:
            if step == _MOST_ITERATIONS:
                raise UnsupportedError(f"it runs more than {_MOST_ITERATIONS} times")
            going, *values = self.run(body, [step, *values])
            if going is UNKNOWN:
                return UNKNOWN
            step += 1
        return values

    def _convert(
        self, operation: Operation, converter: registry.Converter, arguments: list[Any]
    ) -> Any:
        schema = operation.schema
        declared = schema.arguments if schema else []
        if any(map(_is_written, declared[1:])) or (
            _writes_first(operation) and not isinstance(arguments[0], Reference)
        ):
            raise UnsupportedError("it changes an argument other than a first tensor")
        values = mapped(arguments, Reference, Reference.read)
        keywords = {
            a.name: value for a, value in zip(declared, values, strict=False) if a.kwarg_only
        }
        result = converter(operation.node, values[: len(values) - len(keywords)], keywords)
        returns_tensor = schema and [str(value.type) for value in schema.returns] == ["Tensor"]
        if (returns_tensor or _writes_first(operation)) and not isinstance(result, hlo.Tensor):
            raise TypeError(f"the converter must return a tensor, but returned {result!r}")
        if _writes_first(operation):
            arguments[0].write(_in_place(operation, values[0], result))
            return arguments[0]
        return mapped(result, hlo.Tensor, lambda x: Reference(x, _storage(operation, x, arguments)))


def _reference(weight: Weight) -> Reference:
    value = current().constant(weight.array, supported(weight.array.dtype), weight.name)
    return Reference(value, Storage("a weight"))


def _in_place(operation: Operation, old: hlo.Tensor, new: hlo.Tensor) -> hlo.Tensor:
    """Return what an in-place operator leaves in a tensor, whose shape and type it must keep."""
    if torch.Tag.inplace_view in getattr(plain.overload_of(operation), "tags", ()):
        return new
    if (hlo.is_float(new.dtype) and not hlo.is_float(old.dtype)) or (
        old.dtype == hlo.bool_ != new.dtype
    ):
        raise hlo.ShapeError(f"a result of {new.dtype} cannot be written to {old}")
    return hlo.broadcast_to(new.astype(old.dtype), old.shape)


def _storage(operation: Operation, result: hlo.Tensor, arguments: list[Any]) -> Storage:
    """Return the storage that a result may share with an argument, or else a new one."""
    schema = operation.schema
    if schema is None:
        return Storage()
    is_declared = any(argument.alias_info is not None for argument in schema.arguments[:1])
    name = f"{schema.name}.{schema.overload_name}".rstrip(".")
    if is_declared and schema.name != "aten::to":  # which copies when it changes the type
        return next((argument.storage for argument in references(arguments[:1])), Storage())
    for argument in references(arguments[:1] if is_declared else arguments):
        # Small constants fold, which hides that one is a view of another.
        is_folded = result.op in ("constant", "sizes") and result.dtype == argument.read().dtype
        if (is_folded or is_view(result, argument.read())) and (
            is_declared or _may_return_argument(name)
        ):
            return argument.storage
    return Storage()
