"""Apply a tensor operator: call its converter, and carry out its views and writes."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import torch

import strop.converters.aten  # noqa: F401
from strop import mhlo_builder as hlo
from strop.converters import registry
from strop.converters.aten.numbers import Number, as_tensor, demanded
from strop.errors import UnsupportedError
from strop.mhlo_builder import Tensor
from strop.mhlo_builder.builder import current
from strop.mhlo_builder.hooks import straight_through
from strop.mhlo_builder.run_time import signed_size
from strop.mhlo_builder.shapes import is_zero
from strop.mhlo_builder.sizes import LARGEST_AXIS

from . import schemas
from .ir import Operation
from .memory import Contiguous, Memory, Reference, Storage
from .nested import found, mapped

Pure: TypeAlias = Callable[[Sequence[Any]], Any]  # from a value per argument to the result


def find_converter(operation: Operation) -> registry.Converter | None:
    found = registry.find(operation.kind, operation.overload)
    # A bare name is about tensors: "aten::sqrt" does not mean the square root of an int.
    return None if found and found.overload is None and schemas.is_arithmetic(operation) else found


def pure_form(operation: Operation) -> Operation | None:
    """Return the operator that gives what an in-place one writes, if PyTorch has one."""
    if schemas.written(operation) != [0] or not operation.kind.endswith("_"):
        return None
    kind = (
        re.sub(r"::__i(\w+__)$", r"::__\1", operation.kind)
        if operation.kind.endswith("__")
        else operation.kind[:-1]
    )
    if schema := schemas.overload_taking(
        kind, tuple(str(each.type) for each in operation.schema.arguments)
    ):
        return replace(operation, kind=schema.name, overload=schema.overload_name, schema=schema)
    return replace(operation, kind=kind) if registry.find(kind, operation.overload) else None


def converting(operation: Operation, converter: registry.Converter) -> Pure:
    return lambda values: converter(
        operation.node, *schemas.split_arguments(operation.schema, values)
    )


def apply(operation: Operation, function: Pure, arguments: Sequence[Any], memory: Memory) -> Any:
    schema, written = operation.schema, schemas.written(operation)
    if written and (written != [0] or not isinstance(arguments[0], Reference)):
        raise UnsupportedError("it changes an argument other than a first tensor")
    if operation.is_detached and not written and current().differentiates:
        function = partial(_detached, operation, function)
    values = _with_sizes(schema, mapped(arguments, Reference, Reference.read))
    result = _call(function, values)
    returns = [str(value.type) for value in schema.returns] if schema else []
    if (written or returns == ["Tensor"]) and not isinstance(result, Tensor):
        raise TypeError(f"the converter must return a tensor, but returned {result!r}")
    if returns and all("Tensor" in name for name in returns):
        result = mapped(result, Number, as_tensor)
    if written:
        _write(operation, arguments[0], result, partial(_view, function, values, 0), memory)
        return arguments[0]
    _track(operation, arguments, values, memory)
    counter = iter(range(len(found(result, Tensor))))

    def wrap(x: Tensor) -> Any:
        view = partial(_view, function, values, next(counter))
        return x if isinstance(x, Number) else _reference(operation, x, view, arguments)

    return mapped(result, Tensor, wrap)


def _detached(operation: Operation, function: Pure, values: Sequence[Any]) -> Any:
    """A conversion that has nothing to do returns the tensor itself, with its history."""
    result = function(values)
    if operation.kind in schemas.MAY_PASS_ON and result is values[0]:
        copy = schemas.position(operation, "copy")
        if copy is None or not values[copy]:
            return result
    return mapped(result, Tensor, hlo.stop_gradient)


def _with_sizes(schema: Any, values: list[Any]) -> list[Any]:
    """Turn run-time numbers into sizes where the schema asks for integers."""
    for n, argument in enumerate(schema.arguments if schema and found(values, Number) else []):
        match str(argument.type).removeprefix("Optional[").rstrip("]"):
            case "int" if schema.name == "aten::slice":  # its ends may lie anywhere
                values[n] = mapped(
                    values[n],
                    Number,
                    lambda x: signed_size(hlo.clamp(x, -LARGEST_AXIS, LARGEST_AXIS)),
                )
            case "List[int" if re.search("size|shape|repeats", argument.name):
                values[n] = mapped(values[n], Number, hlo.size_from)
            case "int" | "List[int":
                values[n] = mapped(values[n], Number, signed_size)
            case "bool":
                values[n] = mapped(values[n], Number, demanded)
    return values


def _call(function: Pure, values: Sequence[Any]) -> Any:
    """A converter that cannot take a run-time number gets its value, if that can be demanded."""
    if not found(values, Number):
        return function(values)
    try:
        with current().attempt(current().place):
            return function(values)
    except (TypeError, UnsupportedError, hlo.ShapeError):
        return function(mapped(values, Number, demanded))


def _view(function: Pure, values: Sequence[Any], number: int, base: Tensor) -> Tensor:
    return found(_call(function, [base, *values[1:]]), Tensor)[number]


def _write(
    operation: Operation,
    target: Reference,
    new: Tensor,
    view: Callable[[Tensor], Tensor],
    memory: Memory,
) -> None:
    old = target.read()
    if torch.Tag.inplace_view in schemas.tags(operation):
        if new is not old and target.depth < current().depth:
            raise UnsupportedError(
                "it changes the shape of a tensor from outside a branch or a loop"
            )
        vars(target).update(
            vars(target.viewed(view, new, Contiguous.UNKNOWN)) if new is not old else {}
        )
        return
    if (
        hlo.is_float(new.dtype) and not hlo.is_float(old.dtype)
    ) or old.dtype == hlo.bool_ != new.dtype:
        raise hlo.ShapeError(f"a result of {new.dtype} cannot be written to {old}")
    new = hlo.broadcast_to(new.astype(old.dtype), old.shape)
    memory.write(target, straight_through(new, old) if operation.is_detached else new)


def _track(
    operation: Operation, arguments: Sequence[Any], values: Sequence[Any], memory: Memory
) -> None:
    """Update the running statistics of a normalization in training, which its schema hides."""
    if not (places := schemas.statistics(operation)) or arguments[places[0]] is None:
        return
    if not values[places[1] + 1] or (
        operation.kind == "aten::batch_norm" and is_zero(values[0].size)
    ):
        return
    x, momentum = hlo.widen(hlo.stop_gradient(values[0])), values[places[1] + 2]
    axes = [*range(2, x.ndim), *[0] * (operation.kind != "aten::instance_norm")]
    for place, now in zip(
        places, (hlo.mean(x, axes, True), hlo.variance(x, axes, True, 1)), strict=True
    ):
        old, now = values[place], hlo.mean(now, [0, *range(2, x.ndim)])
        share = as_tensor(momentum).astype(x.dtype)
        memory.write(
            arguments[place], (old.astype(x.dtype) * (1 - share) + now * share).astype(old.dtype)
        )


def _reference(
    operation: Operation, x: Tensor, view: Callable[[Tensor], Tensor], arguments: Sequence[Any]
) -> Reference:
    """Return a result as a view of the first argument, as a new tensor, or as perhaps either."""
    kind, schema, tensors = operation.kind, operation.schema, found(arguments, Reference)
    if schema is None:
        return Reference(Storage(x))
    options = dict(zip((argument.name for argument in schema.arguments), arguments, strict=False))
    keeps_order = options.get("memory_format") in (None, 1)  # torch.preserve_format
    first = arguments[0] if arguments and isinstance(arguments[0], Reference) else None
    if first is None or not schemas.returns_alias(operation):
        new = Reference(
            Storage(x), _new_order(operation, tensors) if keeps_order else Contiguous.UNKNOWN
        )
        for argument in tensors if schemas.is_composite(kind, operation.overload) else ():
            if _may_be_view(x, argument.read()):
                new.storage.may_be(argument.storage)
        return new
    old = first.read()
    if kind in schemas.MAY_PASS_ON:
        if x is not old or options.get("copy"):
            return Reference(Storage(x), first.contiguous if keeps_order else Contiguous.UNKNOWN)
        is_sure = keeps_order
    elif kind in schemas.NEEDS_CONTIGUOUS:
        is_trivial = kind not in ("aten::contiguous", "aten::ravel") and _extents(x) == _extents(
            old
        )
        is_sure = is_trivial or bool(first.contiguous and not options.get("memory_format"))
        if is_sure and not is_trivial and first.contiguous == Contiguous.IF_INPUTS_ARE:
            first.storage.assumes_contiguous_inputs = True
    else:
        is_sure = True
    if not is_sure:
        new = Reference(Storage(x))
        new.storage.may_be(first.storage)
        return new
    is_reshape = x is old or (x.op == "reshape" and _unreshaped(x) is _unreshaped(old))
    return first.viewed(view, x, first.contiguous if is_reshape else Contiguous.UNKNOWN)


def _new_order(operation: Operation, tensors: Sequence[Reference]) -> Contiguous:
    name = operation.kind.partition("::")[2]
    follows = (
        name == "clone" or name.endswith("_like") or torch.Tag.pointwise in schemas.tags(operation)
    )
    if follows or (not tensors and "strided" not in name and "permuted" not in name):
        return min((x.contiguous for x in tensors), default=Contiguous.SURELY)
    return Contiguous.UNKNOWN


def _extents(x: Tensor) -> list[hlo.Dim]:
    return [size for size in x.shape if size != 1]


def _unreshaped(x: Tensor) -> Tensor:
    return x.operands[0] if x.op == "reshape" else x


def _may_be_view(x: Tensor, of: Tensor) -> bool:
    """Small constants fold, which hides that one is a view of another."""
    is_folded = {x.op, of.op} <= {"constant", "sizes"} and x.dtype == of.dtype
    return is_folded or _origin(x) is _origin(of)


def _origin(x: Tensor) -> Tensor:
    while x.op in ("reshape", "transpose", "slice", "broadcast"):
        x = x.operands[0]
    return x
