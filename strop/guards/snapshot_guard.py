"""Tell quickly that nothing in a snapshot has changed. It may raise a false alarm."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from operator import call, is_
from types import CellType, FunctionType
from typing import Any

import numpy as np
import torch
from torch._C._dynamo.guards import TensorGuards, dict_version

from . import objects
from .objects import ABSENT, Binding
from .snapshot import ObjectState, Snapshot, same
from .writes import is_ordinary

_Column = tuple[list[Any], list[Any]]  # objects, and what each has
_MEMBERS = {  # the first of their kinds' parts, which are all that can change
    FunctionType: [vars(FunctionType)[n] for n in ("__code__", "__defaults__", "__kwdefaults__")],
    CellType: [vars(CellType)["cell_contents"]],
}


class SnapshotGuard:
    def __init__(self, snapshot: Snapshot, state: Mapping[int, Collection[str]] = {}) -> None:
        """`state` has, by the id of a dict, the keys whose values change with every call."""
        self._empty: list[Any] = []
        self._dicts: list[dict[Any, Any]] = []
        self._versions: list[int] = []
        self._getters: list[Callable[[], Any]] = []
        self._values: list[Any] = []
        self._checks: list[Callable[[], bool]] = []
        self._members = defaultdict[Any, _Column](lambda: ([], []))  # by their descriptors
        for node in snapshot.nodes.values():
            self._add(node, state)
        self._modules = snapshot.instances(torch.nn.Module)
        self._classes = [*map(type, self._modules)]
        self._layouts = layout_guard([*filter(is_ordinary, snapshot.instances(torch.Tensor))])

    def _add(self, node: ObjectState, state: Mapping[int, Collection[str]]) -> None:
        value, kind, detail, parts, fields, versions = node
        if type(value) is Binding:
            self._getters.append(partial(value.namespace.get, value.name, ABSENT))
            self._values += parts
        elif isinstance(value, dict) and id(value) in state:
            self._add_items(value, node.items(), state[id(value)])
        elif type(value) in objects.CONTAINERS and not parts:
            self._empty.append(value)
        elif type(value) is dict:  # an `OrderedDict` keeps its version when it changes its order
            self._dicts.append(value)
            self._versions.append(versions[0])
        elif parts and parts[0] is not ABSENT and (members := _MEMBERS.get(type(value))):
            self._add_members(value, members, parts)
        elif kind.is_mutable:
            self._checks.append(lambda: same(parts, kind.parts(value)))
        elif isinstance(value, np.ndarray):
            self._checks.append(lambda: kind.detail(value) == detail)
        if not kind.has_fields:
            return
        if id(own := objects.dict_of(value)) in state:
            self._add_items(own, fields, state[id(own)])
        elif hasattr(value, "__dict__") and not (own or fields):
            self._empty.append(own)
        elif hasattr(value, "__dict__"):
            self._dicts.append(own)
            self._versions.append(versions[1])
        slots = objects.slot_values(value)
        if any(x is ABSENT for x in slots):
            self._checks.append(lambda: same(slots, objects.slot_values(value)))
        else:
            self._add_members(value, objects.slots_of(value).values(), slots)

    def _add_members(self, owner: Any, members: Iterable[Any], values: Sequence[Any]) -> None:
        for member, value in zip(members, values, strict=False):
            self._members[member][0].append(owner)
            self._members[member][1].append(value)

    def _add_items(self, table: Any, kept: Mapping[str, Any], state: Collection[str]) -> None:
        self._getters += [partial(table.get, name, ABSENT) for name in kept]
        self._values += kept.values()
        names = table.keys() | state
        self._checks.append(lambda: table.keys() <= names)

    def holds(self) -> bool:
        return (
            [*map(dict_version, self._dicts)] == self._versions
            and not any(self._empty)
            and all(map(is_, map(call, self._getters), self._values))
            and all(map(call, self._checks))
            and (not self._members or self._members_hold())
            and [*map(type, self._modules)] == self._classes
            and self._layouts()
        )

    def _members_hold(self) -> bool:
        with suppress(AttributeError, ValueError):  # one has been deleted
            return all(
                all(map(is_, map(member.__get__, owners), values))
                for member, (owners, values) in self._members.items()
            )
        return False


def layout_guard(tensors: Sequence[torch.Tensor]) -> Callable[[], bool]:
    """Return a check of the tensors' types, devices, shapes, strides and `requires_grad`."""

    def described() -> list[Any]:
        return [(type(x), objects.kind_of(x).detail(x)) for x in tensors]

    def guard() -> Any:
        return TensorGuards(*tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None).check

    check, before = guard(), described()

    def hold() -> bool:
        nonlocal check
        if check(*tensors):
            return True
        renewed = guard()  # PyTorch's also fails once the thread enters or leaves `inference_mode`
        if is_same := described() == before:
            check = renewed
        return is_same

    return hold
