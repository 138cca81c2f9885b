"""The attributes that a finished graph has read of its module, such as TorchScript's."""

from collections.abc import Callable, Hashable
from functools import partial
from operator import call, is_
from typing import Any

import torch
from torch._C._dynamo.guards import dict_version
from torch.utils._pytree import tree_flatten, tree_map_only

from .objects import ABSENT, kind_of
from .snapshot import atom
from .watch import layouts_hold
from .writes import TensorWeight, is_ordinary

GLOBAL_HOOKS = [
    getattr(torch.nn.modules.module, f"_global_{kind}_hooks")
    for kind in ("forward_pre", "forward", "backward_pre", "backward")
]


class Attributes:
    def __init__(self) -> None:
        self._read: dict[tuple[Any, str], Any] = {}  # with weights for the tensors
        self._getters: list[Callable[[], Any]] = [torch.get_default_dtype]
        self._descriptions: list[Hashable] = [_described(torch.get_default_dtype())]
        self._weights: list[list[TensorWeight]] = [[]]
        self.is_same: Callable[[], bool] = lambda: False  # as `hold` last found them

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
            if not isinstance(value, torch._C.ScriptModule):  # `Children` watches those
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
        return tree_map_only(torch.Tensor, weight_of, value)

    def hold(self) -> bool:
        """Return whether all are as they were, but for tensors that the weights can follow."""
        if self.is_same():
            return True
        values = [*map(call, self._getters)]
        if [*map(_described, values)] != self._descriptions:
            return False
        for value, weights in zip(values, self._weights, strict=True):
            for weight, x in zip(weights, _tensors(value), strict=True):
                weight.follow(x)
        self.is_same = _quick_check(self._getters, values)
        return True


def _quick_check(getters: list[Callable[[], Any]], values: list[Any]) -> Callable[[], bool]:
    """TorchScript makes a number or a list anew each time that it is asked."""
    lasting = (torch.Tensor, torch.dtype, torch.nn.Module, bool, type(None))
    pairs = list(zip(getters, values, strict=True))
    same_getters, same_values = zip(
        *(pair for pair in pairs if isinstance(pair[1], lasting)), strict=True
    )
    others = [(get, _described(x), _tensors(x)) for get, x in pairs if not isinstance(x, lasting)]
    layouts = layouts_hold([*filter(is_ordinary, _tensors(values))])

    def is_alike(get: Callable[[], Any], description: Hashable, tensors: list[Any]) -> bool:
        return _described(now := get()) == description and (
            not tensors or all(map(is_, _tensors(now), tensors))
        )

    return lambda: (
        all(map(is_, map(call, same_getters), same_values))
        and layouts()
        and (not others or all(is_alike(*each) for each in others))
    )


def _tensors(value: Any) -> list[torch.Tensor]:
    return [x for x in tree_flatten(value)[0] if isinstance(x, torch.Tensor)]


def _described(value: Any) -> Hashable:
    if isinstance(value, torch.Tensor):
        return kind_of(value).detail(value)
    if isinstance(value, dict):
        return dict, *map(_described, value.items())
    if isinstance(value, list | tuple):
        return type(value), *map(_described, value)
    return atom(value)


class Children:
    """Notices that a submodule of a TorchScript module was replaced."""

    def __init__(self, script: Any) -> None:
        modules = script.modules() if isinstance(script, torch.nn.Module) else ()
        tables = (
            getattr(module._modules, "_python_modules", module._modules) for module in modules
        )
        self._tables = [table for table in tables if table]
        self._versions = [*map(dict_version, self._tables)]

    def hold(self) -> bool:
        return [*map(dict_version, self._tables)] == self._versions


def has_hooks(source: Any, own: tuple[int, int] = (0, 0)) -> bool:
    """Return whether a call runs hooks, beyond so many before and after `forward`."""
    if not isinstance(source, torch.nn.Module):
        return False
    if (len(source._forward_pre_hooks), len(source._forward_hooks)) != own:
        return True
    return bool(source._backward_hooks or source._backward_pre_hooks or any(GLOBAL_HOOKS))
