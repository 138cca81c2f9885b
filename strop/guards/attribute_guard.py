"""Guard the attributes that a finished graph, such as TorchScript's, has read of its module."""

from collections.abc import Callable, Hashable
from functools import partial
from operator import call, is_
from typing import Any

import torch
from torch._C._dynamo.guards import dict_version

from strop.support.pytree import found, mapped

from .objects import ABSENT, kind_of
from .snapshot import atom
from .snapshot_guard import layout_guard
from .writes import TensorWeight, is_ordinary

GLOBAL_HOOKS = [
    getattr(torch.nn.modules.module, f"_global_{kind}_hooks")
    for kind in ("forward_pre", "forward", "backward_pre", "backward")
]


class AttributeGuard:
    def __init__(self, model: Any = None) -> None:
        """It guards the model's submodules from the start, and attributes as they are added."""
        self.has_same_submodules = _submodule_guard(model)
        self._read: dict[tuple[Any, str], Any] = {}  # with weights for the tensors
        self._getters: list[Callable[[], Any]] = [torch.get_default_dtype]
        self._descriptions: list[Hashable] = [_described(torch.get_default_dtype())]
        self._weights: list[list[TensorWeight]] = [[]]
        self.is_same: Callable[[], bool] = lambda: False  # as `holds` last found them

    @property
    def weights(self) -> list[TensorWeight]:
        return [weight for each in self._weights for weight in each]

    def add(self, owner: Any, name: str) -> Any:
        """Return the attribute's value, with a weight for each tensor."""
        if (owner, name) not in self._read:
            is_script = isinstance(owner, torch._C.ScriptModule)
            getter = (
                partial(owner.getattr, name) if is_script else partial(getattr, owner, name, ABSENT)
            )
            value = getter()
            if not isinstance(value, torch._C.ScriptModule):  # those are guarded already
                value = self._add(getter, value, name, is_literal=False)
            self._read[owner, name] = value
        return self._read[owner, name]

    def add_literal(self, x: torch.Tensor, name: str) -> TensorWeight:
        return self._add(lambda: x, x, name, is_literal=True)

    def _add(self, getter: Callable[[], Any], value: Any, name: str, is_literal: bool) -> Any:
        weights: list[TensorWeight] = []

        def weight_of(x: torch.Tensor) -> TensorWeight:
            weights.append(TensorWeight(name, x, is_literal))
            return weights[-1]

        self._getters.append(getter)
        self._descriptions.append(_described(value))
        self._weights.append(weights)
        return mapped(value, torch.Tensor, weight_of)

    def holds(self) -> bool:
        """Return whether all are as they were, but for tensors that the weights can follow."""
        if self.is_same():
            return True
        if not self.has_same_submodules():
            return False
        values = [*map(call, self._getters)]
        if [*map(_described, values)] != self._descriptions:
            return False
        for value, weights in zip(values, self._weights, strict=True):
            for weight, x in zip(weights, found(value, torch.Tensor), strict=True):
                weight.follow(x)
        self.is_same = _quick_check(self._getters, values, self.has_same_submodules)
        return True


def _quick_check(
    getters: list[Callable[[], Any]], values: list[Any], has_same_submodules: Callable[[], bool]
) -> Callable[[], bool]:
    """TorchScript makes a number or a list anew each time that it is asked."""
    lasting = (torch.Tensor, torch.dtype, torch.nn.Module, bool, type(None))
    pairs = list(zip(getters, values, strict=True))
    same_getters, same_values = zip(
        *(pair for pair in pairs if isinstance(pair[1], lasting)), strict=True
    )
    others = [
        (get, _described(x), found(x, torch.Tensor))
        for get, x in pairs
        if not isinstance(x, lasting)
    ]
    layouts = layout_guard([*filter(is_ordinary, found(values, torch.Tensor))])

    def is_alike(get: Callable[[], Any], description: Hashable, tensors: list[Any]) -> bool:
        return _described(now := get()) == description and (
            not tensors or all(map(is_, found(now, torch.Tensor), tensors))
        )

    return lambda: (
        all(map(is_, map(call, same_getters), same_values))
        and layouts()
        and has_same_submodules()
        and (not others or all(is_alike(*each) for each in others))
    )


def _described(value: Any) -> Hashable:
    if isinstance(value, torch.Tensor):
        return kind_of(value).detail(value)
    if isinstance(value, dict):
        return dict, *map(_described, value.items())
    if isinstance(value, list | tuple):
        return type(value), *map(_described, value)
    return atom(value)


def _submodule_guard(model: Any) -> Callable[[], bool]:
    """Return a check that no submodule has been replaced."""
    modules = model.modules() if isinstance(model, torch.nn.Module) else ()
    every = (getattr(module._modules, "_python_modules", module._modules) for module in modules)
    tables = [table for table in every if table]
    versions = [*map(dict_version, tables)]
    return lambda: [*map(dict_version, tables)] == versions


def has_hooks(source: Any, own: tuple[int, int] = (0, 0)) -> bool:
    """Return whether a call runs hooks, beyond so many before and after `forward`."""
    if not isinstance(source, torch.nn.Module):
        return False
    if (len(source._forward_pre_hooks), len(source._forward_hooks)) != own:
        return True
    return bool(source._backward_hooks or source._backward_pre_hooks or any(GLOBAL_HOOKS))
