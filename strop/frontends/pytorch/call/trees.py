"""Take nested values apart into leaves and a form that compares, and put them together again."""

import enum
import logging
import types
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import torch
from torch.utils import _pytree as pytree

from strop import mhlo_builder as hlo
from strop.support import limits

from ..ir.nested import CONTAINER, TOO_DEEP

Form: TypeAlias = Any  # None for a leaf, else a type, what else describes the node, and its parts

TENSOR = torch.Tensor | hlo.Tensor  # the latter while the model is a part of a composed one
_CONSTANTS = (
    *(type(None), types.EllipsisType, bool, float, complex, str, bytes, range, enum.Enum, type),
    *(torch.dtype, torch.device, torch.layout, torch.memory_format),
    *(types.FunctionType, types.BuiltinFunctionType),
)
_HEAP_TYPE = 1 << 9
_DEEPEST = limits.NESTING + 2  # a call is a pair that holds a dict of its arguments


@dataclass(frozen=True)
class _Unhashed:
    value: Any = field(hash=False)


class Given(NamedTuple):
    """Stands for one of the objects in a call's arguments, by its position in `members`."""

    position: int


def flatten(
    value: Any,
    leaves: list[Any],
    visit: Callable[[Any], Any] | None = None,
    within: tuple[int, ...] = (),
) -> Form:
    """Add the tensors, the integers and whatever cannot be looked into to `leaves`.

    `visit` gets each part, and may return a constant to take its place.
    """
    if visit and (replacement := visit(value)) is not None:
        return type(replacement), replacement, None
    kind: Any = type(value)
    context: Any = None
    if isinstance(value, TENSOR) or kind is int or id(value) in within:
        return leaves.append(value)
    if kind in (tuple, list, torch.Size) or pytree.is_namedtuple_instance(value):
        parts = value
    elif kind is dict:
        parts, context = value.values(), tuple(value)
    elif isinstance(value, _CONSTANTS):
        # By its text, so that NaN equals itself and -0.0 differs from 0.0.
        return kind, repr(value) if kind is float else value, None
    elif kind in pytree.SUPPORTED_NODES:
        parts, context = pytree.SUPPORTED_NODES[kind].flatten_fn(value)
        context = _Unhashed(context)
    elif is_record(value):
        parts, context = vars(value).values(), tuple(vars(value))
    else:
        return leaves.append(value)
    if len(within) >= _DEEPEST:
        return leaves.append(value)
    within = (*within, id(value))
    return kind, context, tuple([flatten(part, leaves, visit, within) for part in parts])


def members(value: Any) -> list[Any]:
    """Return the value and all its parts, in an order that depends only on its form."""
    flatten(value, [], (found := list[Any]()).append)
    return found


def unflatten(form: Form, leaves: Iterator[Any], given: Sequence[Any] = ()) -> Any:
    if form is None:
        return next(leaves)
    kind, context, inner = form
    if inner is None:
        return float(context) if kind is float else given[context[0]] if kind is Given else context
    parts = [unflatten(part, leaves, given) for part in inner]
    if context is None:
        return getattr(kind, "_make", kind)(parts)
    if isinstance(context, _Unhashed):
        return pytree.SUPPORTED_NODES[kind].unflatten_fn(parts, context.value)
    fields = dict(zip(context, parts, strict=True))
    if kind is dict:
        return fields
    vars(record := kind.__new__(kind)).update(fields)
    return record


def parts_of(form: Form) -> tuple[Form, ...]:
    return form[2]


def by_key(form: Form) -> dict[Any, Form]:
    """Return the forms of a dict's items."""
    _, keys, parts = form
    return dict(zip(keys, parts, strict=True))


def described(leaf: Any) -> str:
    """Name a leaf that no graph can hold."""
    return f"a {type(leaf).__name__}" + f" that {TOO_DEEP}" * (type(leaf) in CONTAINER)


def is_record(value: Any) -> bool:
    """Return whether an object is data, and all of it is in its `__dict__`."""
    if isinstance(value, types.SimpleNamespace):
        return True
    active = (torch.nn.Module, torch.SymInt, torch.SymFloat, torch.SymBool, logging.Logger)
    return (
        hasattr(value, "__dict__")
        and type(value).__new__ is object.__new__
        and not isinstance(value, active)
        and all(
            kind.__flags__ & _HEAP_TYPE and not vars(kind).get("__slots__")
            for kind in type(value).__mro__[:-1]
        )
    )


def is_builtin(form: Form) -> bool:
    """Return whether it has only lists, tuples, dicts and the constants that a graph can hold."""
    if form is None:
        return True
    kind, _, parts = form
    return kind in (tuple, list, dict, type(None), bool, float, str) and all(
        map(is_builtin, parts or ())
    )


def constants(form: Form, kind: type) -> Iterator[Any]:
    if form is not None:
        yield from [form[1]] if form[0] is kind else ()
        yield from (x for part in form[2] or () for x in constants(part, kind))


def paths(form: Form) -> Iterator[tuple[Any, ...]]:
    """Yield the indices and keys that lead to each leaf."""
    if form is None:
        yield ()
        return
    _, keys, parts = form
    for n, part in enumerate(parts or ()):
        yield from ((keys[n] if isinstance(keys, tuple) else n, *rest) for rest in paths(part))
