"""How a plain module's arguments and results are taken apart: its rule for `pytree.flatten`."""

import enum
import logging
import types
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils._pytree import SUPPORTED_NODES, is_namedtuple_instance

from strop import mhlo_builder as hlo
from strop.support import limits, pytree
from strop.support.pytree import CONTAINER, TOO_DEEP, Branch, Constant, Leaf, Rule, Spec

_TENSOR = torch.Tensor | hlo.Tensor  # the latter while the model is a part of a composed one
_CONSTANTS = (
    *(type(None), types.EllipsisType, bool, float, complex, str, bytes, range, enum.Enum, type),
    *(torch.dtype, torch.device, torch.layout, torch.memory_format),
    *(types.FunctionType, types.BuiltinFunctionType),
)
_HEAP_TYPE = 1 << 9
_DEEPEST = limits.NESTING + 2  # a call is a pair that holds a dict of its arguments


@dataclass(frozen=True)
class _Registered:
    """Makes an object of a class that PyTorch knows how to take apart."""

    cls: type
    context: Any = field(hash=False)

    def __call__(self, items: list[Any]) -> Any:
        return SUPPORTED_NODES[self.cls].unflatten_fn(items, self.context)


@dataclass(frozen=True)
class _Plain:
    """Makes an object that is all in its `__dict__`."""

    cls: Any

    def __call__(self, fields: Iterable[tuple[str, Any]]) -> Any:
        vars(record := self.cls.__new__(self.cls)).update(fields)
        return record


def rule(value: Any) -> Spec:
    """The leaves are the tensors, the integers and whatever cannot be looked into."""
    kind: Any = type(value)
    if isinstance(value, _TENSOR) or kind is int:
        return pytree.TENSOR
    if kind in (tuple, list, torch.Size) or is_namedtuple_instance(value):
        return Branch(kind, None, value)
    if kind is dict:
        return Branch(dict, tuple(value), value.values())
    if isinstance(value, _CONSTANTS):
        return Constant.of(value)
    if kind in SUPPORTED_NODES:
        items, context = SUPPORTED_NODES[kind].flatten_fn(value)
        return Branch(_Registered(kind, context), None, items)
    if is_record(value):
        return Branch(_Plain(kind), tuple(vars(value)), vars(value).values())
    return pytree.TENSOR


def flatten(value: Any, leaves: list[Any], rule: Rule = rule) -> Any:
    return pytree.flatten(value, leaves, rule, _DEEPEST)


def members(value: Any) -> list[Any]:
    """Return the value and all its parts, in an order that depends only on its spec."""
    found = list[Any]()

    def noting(part: Any) -> Spec:
        found.append(part)
        return rule(part)

    flatten(value, [], noting)
    return found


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
        and type(value).__new__ is object.__new__  # type: ignore[comparison-overlap]
        and not isinstance(value, active)
        and all(
            kind.__flags__ & _HEAP_TYPE and not vars(kind).get("__slots__")
            for kind in type(value).__mro__[:-1]
        )
    )


def is_builtin(spec: Spec) -> bool:
    """Return whether it has only lists, tuples, dicts and the constants that a graph can hold."""
    kinds = (tuple, list, dict, type(None), bool, float, str)
    return all(isinstance(part, Leaf) or part.kind in kinds for _, part in pytree.walk(spec))
