"""TorchScript's operations on containers and text, carried out while building."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from strop import mhlo_builder as hlo
from strop.converters.aten.numbers import Number, demanded
from strop.mhlo_builder.core.builder import current
from strop.mhlo_builder.core.errors import Raised
from strop.support.pytree import found, mapped

from ..ir.graph import Opaque, Operation
from .functionalize.heap import FunctionalTensor

UNINITIALIZED: Any = object()  # what the model is sure not to use


def _key(key: Any) -> Any:
    if isinstance(key, Number):
        return _key(demanded(key))
    return hlo.fixed(key) if isinstance(key, hlo.Size) else key


def _item(container: Any, key: Any) -> Any:
    try:
        return container[_key(key)]
    except LookupError:
        raise hlo.ShapeError(
            f"a {type(container).__name__} of {len(container)} has no item {key!r}"
        ) from None


def _set_item(items: list[Any], key: hlo.Dim, item: Any) -> list[Any]:
    _item(items, key)
    items[_key(key)] = item
    return items


def _pop(items: list[Any], key: hlo.Dim) -> Any:
    _item(items, key)
    return items.pop(_key(key))


def _append(items: list[Any], item: Any) -> list[Any]:
    items.append(item)
    return items


def _raise(message: str | Opaque, kind: str | None = None) -> None:
    text = message.value if isinstance(message, Opaque) else message
    raise Raised(f"the model raises {(kind or 'an error').removeprefix('builtins.')}: {text}")


def _same(a: Any, b: Any) -> bool:
    """Compare constants, or lists or tuples of them."""
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(_same, a, b))
    return hlo.same_size(a, b) if isinstance(a, hlo.Size) or isinstance(b, hlo.Size) else a == b


def _format(template: str, *values: Any) -> str | Opaque:
    is_late = current().facts.needs_data(*found(values, hlo.Size))
    if is_late or found(values, Number | FunctionalTensor):
        return Opaque(template.replace("{}", "?"), "it needs text that depends on data")
    for value in mapped(values, hlo.Size, hlo.fixed):
        template = template.replace("{}", str(value), 1)
    return template


# These keep the identity of the tensors that they hold, so they cannot be converters.
_CONTAINERS: dict[str, Callable[..., Any]] = {
    "prim::ListConstruct": lambda *items: list(items),
    "prim::TupleConstruct": lambda *items: items,
    "prim::DictConstruct": lambda *items: dict(
        zip(map(_key, items[::2]), items[1::2], strict=True)
    ),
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
    "aten::insert.t": lambda items, key, item: items.insert(_key(key), item),
    "aten::pop.t": _pop,
    "aten::reverse.t": list.reverse,
    "aten::add.t": operator.add,
    "aten::add_.t": operator.iadd,
    "aten::mul.left_t": lambda items, count: items * _key(count),
    "aten::dict.default": dict,
    "aten::keys.str": list,
    "aten::values.str": lambda items: list(items.values()),
    "aten::items.str": lambda items: list(items.items()),
    "aten::__contains__.str": operator.contains,
    "aten::len.Dict_str": len,
    "aten::list.t": list,
    "aten::slice.t": lambda items, *bounds: items[slice(*map(_key, bounds))],
    "aten::len.t": len,
    "aten::__is__": operator.is_,
    "aten::__isnot__": operator.is_not,
    "prim::unchecked_cast": lambda value: value,
    "prim::Uninitialized": lambda: UNINITIALIZED,
    "prim::RaiseException": _raise,
    "aten::format": _format,
    "aten::warn": lambda *message: None,
    "aten::eq.int_list": _same,
    "aten::ne.int_list": lambda a, b: not _same(a, b),
    "aten::__contains__.int_list": lambda items, item: any(_same(x, item) for x in items),
    "aten::_set_item.int": lambda items, key, item: items.__setitem__(_key(key), item),
    "aten::keys.int": list,
    "aten::values.int": lambda items: list(items.values()),
    "aten::items.int": lambda items: list(items.items()),
    "aten::__contains__.int": lambda items, key: _key(key) in items,
    "aten::len.Dict_int": len,
    "aten::get": lambda items, key, default=None: items.get(_key(key), default),
    "aten::update": dict.update,
    "aten::clear": lambda items: items.clear(),
    "aten::copy.t": list,
    "aten::copy.Dict_str": dict,
    "aten::Delete": lambda items, key: items.__delitem__(_key(key)),
    "aten::mul.right_": lambda count, items: items * _key(count),
    "prim::CreateObject": dict,
    "prim::GetAttr": _item,
    "prim::SetAttr": operator.setitem,
    "prim::unchecked_unwrap_optional": lambda value: value,
    "aten::_unwrap_optional": lambda value: value,
    "aten::is_grad_enabled": lambda: False,
    "aten::set_grad_enabled": lambda *mode: None,
    "aten::is_autocast_enabled": lambda *device: False,
    "aten::is_autocast_cpu_enabled": lambda: False,
}


def container_function(operation: Operation) -> Callable[..., Any] | None:
    if operation.kind.startswith("prim::") and operation.function:
        return operation.function
    key = f"{operation.kind}.{operation.overload or 'default'}"
    return _CONTAINERS.get(key) or _CONTAINERS.get(operation.kind)


def spread(operation: Operation, result: Any) -> Sequence[Any]:
    """Return what an operation's function gave as a value for each output."""
    count = len(operation.outputs)
    if count == 0 or (count == 1 and not operation.kind.endswith("Unpack")):
        return [result][:count]
    if len(result) != count:
        raise hlo.ShapeError(f"expected {count} values, but got {len(result)}")
    return result
