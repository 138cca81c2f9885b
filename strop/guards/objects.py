"""Take one Python object apart, and make another like it of other parts."""

import enum
import functools
import logging
import threading
import types
import weakref
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from .writes import is_ordinary

ABSENT = "<no such attribute>"
ATOMS = (
    *(type(None), types.EllipsisType, bool, int, float, complex, str, bytes, range, enum.Enum),
    *(np.generic, torch.Size, torch.dtype, torch.device, torch.layout, torch.memory_format),
)
is_atom: Callable[[type], bool] = functools.lru_cache(1024)(lambda cls: issubclass(cls, ATOMS))
CONTAINERS = (OrderedDict, defaultdict, dict, list, set, deque)
CACHED_FUNCTION = type(functools.cache(len))
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8
_MODEL_PACKAGES = ("torch.nn.", "torch.ao.", "torch.distributions.", "torch.masked.")
_undying: list[Any] = []


class Wrapper:
    """A compiled model. It gives what its source gives, so its parent's trace goes there."""

    @property
    def _source(self) -> Any:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Binding:
    """A name in a Python module or in a class."""

    namespace: Mapping[str, Any]
    name: str


class Kind(NamedTuple):
    """How to treat the objects of a class. With neither `build` nor `base` they are not copied."""

    parts: Callable[[Any], Sequence[Any]] = lambda _: ()  # beside the attributes
    detail: Callable[[Any], Hashable] = id  # all else that tells it from another
    build: Callable[[Any, Sequence[Any]], Any] | None = None  # one like it, of these parts
    base: type | None = None  # the built-in class that makes an empty one, to be filled later
    has_fields: bool = False
    is_mutable: bool = False  # in its parts


OPAQUE = Kind()


@functools.lru_cache(1024)
def is_pytorchs_own(name: str | None) -> bool:
    """Return whether a Python module is a part of PyTorch's machinery, and of no model."""
    return f"{name}.".startswith("torch.") and not f"{name}.".startswith(_MODEL_PACKAGES)


def kind_of(value: Any) -> Kind:
    if type(value) is types.FunctionType and (value.__module__ or "").startswith("torch."):
        return OPAQUE
    if type(value) is types.BuiltinFunctionType and isinstance(value.__self__, types.ModuleType):
        return OPAQUE
    cls: Any = type(value)
    return _kind(cls)


@functools.lru_cache(1024)
def _kind(cls: type) -> Kind:
    if kind := next((kind for base, kind in _KINDS.items() if issubclass(cls, base)), None):
        return kind
    base = next(
        (base for base in (*CONTAINERS, types.SimpleNamespace) if issubclass(cls, base)), object
    )
    added = [each for each in cls.__mro__ if each not in base.__mro__]
    is_machinery = is_pytorchs_own(cls.__module__) and not issubclass(cls, torch.nn.Module)
    if cls is object or not all(map(_is_python, added)) or (base is object and is_machinery):
        return OPAQUE
    if base not in CONTAINERS:
        return Kind(detail=_nothing, base=base, has_fields=True)
    parts = _pairs if issubclass(base, dict) else lambda items: [*base.__iter__(items)]  # type: ignore[attr-defined]
    return Kind(parts, _settings, None, base, bool(added), is_mutable=True)


def _is_python(cls: type) -> bool:
    """Return whether the class adds nothing to an object that Python cannot see."""
    is_native = isinstance(vars(cls).get("__new__"), types.BuiltinFunctionType)
    return cls.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE and not is_native


def slots_of(value: Any) -> dict[str, Any]:
    """Return the descriptors of the attributes that are in no `__dict__`."""
    cls: Any = type(value)
    return _slots(cls)


@functools.lru_cache(1024)
def _slots(cls: type) -> dict[str, Any]:
    own = (vars(each) for each in cls.__mro__ if "__slots__" in vars(each))
    members = (item for each in own for item in each.items())
    return {name: x for name, x in members if isinstance(x, types.MemberDescriptorType)}


def dict_of(value: Any) -> dict[str, Any]:
    """Like `vars`, without running the object's own code."""
    try:
        return object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}


def slot_values(value: Any) -> list[Any]:
    def read(slot: Any) -> Any:
        try:
            return slot.__get__(value)
        except AttributeError:
            return ABSENT

    return [*map(read, slots_of(value).values())]


def empty_like(value: Any, base: Any) -> Any:
    if base is types.CellType:
        return types.CellType()
    made = base.__new__(type(value))
    if base is defaultdict:
        made.default_factory = value.default_factory
    elif base is deque:
        deque.__init__(made, (), value.maxlen)
    if hasattr(type(value), "__del__"):  # which would release what the original still uses
        _undying.append(made)
    return made


def fill(value: Any, parts: Sequence[Any]) -> None:
    """Give a container or a cell these parts in the place of its own."""
    base: Any = kind_of(value).base
    if base is types.CellType:
        value.cell_contents = parts[0]
        if parts[0] is ABSENT:
            del value.cell_contents
    elif base in CONTAINERS:
        base.clear(value)
        if issubclass(base, dict):
            for key, item in zip(parts[::2], parts[1::2], strict=True):
                base.__setitem__(value, key, item)
        else:
            (base.update if base is set else base.extend)(value, parts)


def set_field(value: Any, name: str, item: Any) -> None:
    if slot := slots_of(value).get(name):
        slot.__set__(value, item)
    elif item is ABSENT:
        del dict_of(value)[name]
    else:
        dict_of(value)[name] = item


def _nothing(_: Any) -> None:
    return None


def _pairs(table: dict[Any, Any]) -> list[Any]:
    items = (OrderedDict if isinstance(table, OrderedDict) else dict).items(table)
    return [x for pair in [*items] for x in pair]


def _settings(container: Any) -> Hashable:
    return container.maxlen if isinstance(container, deque) else None


def _cell(cell: types.CellType) -> list[Any]:
    try:
        return [cell.cell_contents]
    except ValueError:
        return [ABSENT]


def _function(old: Any, parts: Sequence[Any]) -> Any:
    _, defaults, keyword_defaults, *cells = parts
    if not old.__closure__ and defaults is old.__defaults__ and keyword_defaults is None:
        return old
    closure = tuple(cells) or None
    new = types.FunctionType(old.__code__, old.__globals__, old.__name__, defaults, closure)
    new.__kwdefaults__ = keyword_defaults
    new.__module__, new.__qualname__ = old.__module__, old.__qualname__
    return new


def _partial(old: Any, parts: Sequence[Any]) -> Any:
    """The constructor would copy the keywords, which are filled in later."""
    made = functools.partial.__new__(type(old), parts[0])
    made.__setstate__((*parts, None))
    return made


def _tensor_parts(x: Any) -> list[Any]:
    """A subclass such as a quantized weight is made of plain tensors."""
    is_wrapper = is_traceable_wrapper_subclass(x)
    return [getattr(x, name) for name in x.__tensor_flatten__()[0]] if is_wrapper else []


def _tensor_detail(x: Any) -> Hashable:
    if torch.nn.parameter.is_lazy(x) or not (is_ordinary(x) or is_traceable_wrapper_subclass(x)):
        return id(x)
    return x.dtype, x.shape, x.stride(), x.device, x.requires_grad


def _wrapper_tensor(old: Any, parts: Sequence[Any]) -> Any:
    names, context = old.__tensor_flatten__()
    inner = dict(zip(names, parts, strict=True))
    return type(old).__tensor_unflatten__(inner, context, old.shape, old.stride())


def _array_detail(x: np.ndarray) -> Hashable:
    return x.dtype, x.shape, x.tobytes()


_KINDS: dict[Any, Kind] = {
    Wrapper: Kind(lambda wrapper: [wrapper._source], _nothing, lambda _, parts: parts[0]),
    Binding: Kind(lambda b: [b.namespace.get(b.name, ABSENT)], is_mutable=True),
    torch.Tensor: Kind(_tensor_parts, _tensor_detail, _wrapper_tensor, has_fields=True),
    np.ndarray: Kind(detail=_array_detail, build=lambda old, _: old.copy(order="K")),
    tuple: Kind(
        lambda items: [*tuple.__iter__(items)],
        _nothing,
        lambda old, parts: (
            tuple.__new__(type(old), parts) if _is_python(type(old)) else type(old)(parts)
        ),
    ),
    types.CellType: Kind(_cell, _nothing, base=types.CellType, is_mutable=True),
    types.FunctionType: Kind(
        lambda f: [f.__code__, f.__defaults__, f.__kwdefaults__, *(f.__closure__ or ())],
        lambda f: id(f.__globals__),
        _function,
        has_fields=True,
        is_mutable=True,
    ),
    types.MethodType: Kind(
        lambda method: [method.__func__, method.__self__],
        _nothing,
        lambda _, parts: types.MethodType(*parts),
    ),
    types.BuiltinMethodType: Kind(
        lambda method: [method.__self__],
        lambda method: method.__qualname__,
        lambda old, parts: old if parts[0] is old.__self__ else getattr(parts[0], old.__name__),
    ),
    functools.partial: Kind(
        lambda f: [f.func, f.args, f.keywords], _nothing, _partial, has_fields=True
    ),
    weakref.ref: Kind(
        lambda reference: [reference()],
        _nothing,
        lambda old, parts: old if parts[0] is old() else weakref.ref(parts[0]),
    ),
    (staticmethod, classmethod, CACHED_FUNCTION): Kind(lambda f: [f.__wrapped__]),
    property: Kind(lambda each: [each.fget]),
    ContextVar: Kind(lambda variable: [variable.get(ABSENT)], is_mutable=True),
    threading.local: Kind(lambda local: _pairs(local.__dict__), is_mutable=True),
    (type, types.ModuleType, logging.Logger, torch.jit.ScriptModule): OPAQUE,
}
