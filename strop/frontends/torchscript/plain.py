"""TorchScript's operations on containers, text and numbers, carried out while building."""

import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch

from strop import mhlo_builder as hlo

from .aliases import mapped
from .graph import Operation


def _item(container: Any, key: Any) -> Any:
    try:
        return container[hlo.fixed(key) if isinstance(key, hlo.Size) else key]
    except LookupError:
        raise hlo.ShapeError(
            f"a {type(container).__name__} of {len(container)} has no item {key!r}"
        ) from None


def _set_item(items: list[Any], key: hlo.Dim, item: Any) -> list[Any]:
    _item(items, key)
    items[hlo.fixed(key)] = item
    return items


def _pop(items: list[Any], key: hlo.Dim) -> Any:
    _item(items, key)
    return items.pop(hlo.fixed(key))


def _append(items: list[Any], item: Any) -> list[Any]:
    items.append(item)
    return items


def _raise(message: str, kind: str | None = None) -> None:
    raise hlo.ShapeError(
        f"the model raises {(kind or 'an error').removeprefix('builtins.')}: {message}"
    )


def _format(template: str, *values: Any) -> str:
    for value in mapped(values, hlo.Size, hlo.fixed):
        template = template.replace("{}", str(value), 1)
    return template


# These keep the identity of the tensors that they hold, so they cannot be converters.
_CONTAINERS: dict[str, Callable[..., Any]] = {
    "prim::ListConstruct": lambda *items: list(items),
    "prim::TupleConstruct": lambda *items: items,
    "prim::DictConstruct": lambda *items: dict(zip(items[::2], items[1::2], strict=True)),
    "prim::ListUnpack": tuple,
    "prim::TupleUnpack": tuple,
    "prim::TupleIndex": _item,
    "aten::__getitem__.t": _item,
    "aten::__getitem__.Dict_str": _item,
    "aten::__getitem__.Dict_int": _item,
    "aten::_set_item.t": _set_item,
    "aten::_set_item.str": operator.setitem,
    "aten::append.t": _append,
    "aten::extend.t": list.extend,
    "aten::insert.t": lambda items, key, item: items.insert(hlo.fixed(key), item),
    "aten::pop.t": _pop,
    "aten::reverse.t": list.reverse,
    "aten::add.t": operator.add,
    "aten::add_.t": operator.iadd,
    "aten::mul.left_t": lambda items, count: items * hlo.fixed(count),
    "aten::dict.default": dict,
    "aten::keys.str": list,
    "aten::values.str": lambda items: list(items.values()),
    "aten::items.str": lambda items: list(items.items()),
    "aten::__contains__.str": operator.contains,
    "aten::len.Dict_str": len,
    "aten::list.t": list,
    "aten::slice.t": lambda items, *bounds: items[slice(*mapped(bounds, hlo.Size, hlo.fixed))],
    "aten::len.t": len,
    "aten::__is__": operator.is_,
    "aten::__isnot__": operator.is_not,
    "prim::unchecked_cast": lambda value: value,
    "prim::Uninitialized": lambda: None,
    "prim::RaiseException": _raise,
    "aten::format": _format,
    "aten::warn": lambda *message: None,
}


def container_function(operation: Operation) -> Callable[..., Any] | None:
    overload = operation.schema.overload_name if operation.schema else ""
    return _CONTAINERS.get(f"{operation.kind}.{overload or 'default'}") or _CONTAINERS.get(
        operation.kind
    )


def is_arithmetic(operation: Operation) -> bool:
    """Return whether it is one of TorchScript's pure functions of numbers, text and their lists."""
    schema = operation.schema
    if schema is None or schema.is_mutable or not operation.kind.startswith(("aten::", "prim::")):
        return False
    types = [str(value.type) for value in (*schema.arguments, *schema.returns)]
    plain = {"int", "float", "bool", "str", "number"}
    return bool(schema.arguments and schema.returns) and all(
        set(re.findall(r"\w+", name)) - {"List", "Optional"} <= plain for name in types
    )


def overload_of(operation: Operation) -> Any:
    """Return PyTorch's own function for an operation with a schema."""
    namespace, name = operation.kind.split("::")
    overloads = getattr(getattr(torch.ops, namespace), name)
    return getattr(overloads, operation.schema.overload_name or "default")


def calculate(operation: Operation, arguments: Sequence[Any]) -> Any:
    """Have PyTorch carry it out. The program is then specialized on the sizes that took part."""
    try:
        return overload_of(operation)(*mapped(arguments, hlo.Size, hlo.fixed))
    except RuntimeError as error:
        raise hlo.ShapeError(str(error)) from None
