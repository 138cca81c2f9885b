"""What stands in for a PyTorch model, and has all of its parameters, modes and methods."""

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

import torch

from strop.guards.objects import Wrapper

_OWN = ("_call_impl", "_wrapped_call_impl", "_slow_forward", "forward", "_get_name")
_ITEMS = ("getitem", "setitem", "delitem", "iter", "len", "contains", "dir")


class Forwarding(Wrapper, torch.nn.Module):
    """A module with no state of its own. The names in `_fields` are all that it keeps itself."""

    _fields: tuple[str, ...] = ()

    @property
    def _module(self) -> torch.nn.Module:
        """The source, or an empty module if that is a function."""
        raise NotImplementedError

    @property
    def __dict__(self) -> dict[str, Any]:  # type: ignore[override]
        return self._module.__dict__

    def __getattr__(self, name: str) -> Any:
        if hasattr(type(self), name):  # a property has raised `AttributeError`, so let that show
            return object.__getattribute__(self, name)
        if name in self._fields or (name.startswith("__") and name.endswith("__")):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        module = self._module
        value = getattr(module if hasattr(module, name) else self._source, name)
        if isinstance(value, types.MethodType) and value.__self__ is module:
            return self._method(value)
        return value

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._fields:
            object.__setattr__(self, name, value)
        else:
            setattr(self._module, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._module, name)

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"strop.compile({self._source!r})"

    def _method(self, method: Any) -> Callable[..., Any]:
        """Return a method of the source, such as `generate`, in which `self(x)` calls this."""
        module = method.__self__
        if isinstance(module, torch.jit.ScriptModule):
            return method

        @functools.wraps(method)
        def call(*arguments: Any, **keywords: Any) -> Any:
            cls: Any = type(module)
            view: Any = object.__new__(_view_class(cls))
            object.__setattr__(view, "__dict__", module.__dict__)
            object.__setattr__(view, "_compiled", self)
            result = method.__func__(view, *arguments, **keywords)
            return self if result is view else result

        return call


class _Unregistered:
    """Hides a subclass from the registries that its bases may keep."""

    __slots__ = ()

    def __init_subclass__(cls) -> None:
        pass


@functools.lru_cache(256)
def _view_class(cls: type) -> type:
    """Return a class whose objects share all attributes with a module, and call another."""
    members = {
        "__slots__": ("_compiled",),
        "__module__": cls.__module__,
        "__qualname__": cls.__qualname__,
        "__class__": property(lambda _: cls),
        "__new__": lambda _, *arguments, **keywords: cls(*arguments, **keywords),
        "__del__": lambda _: None,
        "__reduce_ex__": lambda view, protocol: view._compiled._module.__reduce_ex__(protocol),
        "__call__": property(lambda view: view._compiled.__call__),
        "forward": property(
            lambda view: view._compiled.forward,
            lambda view, value: setattr(view._compiled, "forward", value),
        ),
    }
    return type(cls)(cls.__name__, (_Unregistered, cls), members)


def _forwarded(name: str) -> Callable[..., Any]:
    def method(self: Forwarding, /, *arguments: Any, **keywords: Any) -> Any:
        if not hasattr(module := self._module, name):
            raise TypeError(f"a {type(module).__name__} has no {name}")
        result = getattr(module, name)(*arguments, **keywords)
        return self if result is module else result

    method.__name__, method.__doc__ = name, getattr(torch.nn.Module, name, method).__doc__
    return method


for _name, _ in inspect.getmembers(torch.nn.Module, inspect.isfunction):
    if not _name.startswith("__") and _name not in _OWN:
        setattr(Forwarding, _name, _forwarded(_name))
for _name in _ITEMS:
    setattr(Forwarding, f"__{_name}__", _forwarded(f"__{_name}__"))
