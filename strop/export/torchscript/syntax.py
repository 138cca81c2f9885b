"""Types and constants as TorchScript's source text, and the names that the text refers to."""

import copy
import inspect
import keyword
import math
import typing
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from types import SimpleNamespace
from typing import Any, TypeAlias

import torch

from strop.errors import UnsupportedError
from strop.frontends.pytorch.importers.torchscript import named_tuple
from strop.frontends.pytorch.ir.graph import Attribute
from strop.runtime.archive import Entry
from strop.support.pytree import mapped

Type: TypeAlias = Any  # one of torch._C's
TENSOR: Type = torch._C.TensorType.get()
_PLAIN = {
    "TensorType": torch.Tensor,
    "IntType": int,
    "FloatType": float,
    "BoolType": bool,
    "StringType": str,
    "DeviceObjType": torch.device,
    "NoneType": type(None),
}
_GENERIC: dict[str, Any] = {
    "ListType": typing.List,  # noqa: UP006 (TorchScript knows these by name)
    "DictType": typing.Dict,  # noqa: UP006
    "TupleType": typing.Tuple,  # noqa: UP006
    "OptionalType": typing.Optional,
}
UNUSED = torch.empty(0)
_scopes = count()


def refusal(reason: str) -> UnsupportedError:
    return UnsupportedError(f"the model cannot be written as TorchScript: {reason}")


def type_of(value: Any) -> Type:
    inferred = torch._C._jit_try_infer_type(value)
    if not inferred.success():
        raise refusal(inferred.reason())
    return inferred.type()


def unified(a: Type, b: Type) -> Type:
    try:
        return torch._C.unify_type_list([a, b])
    except RuntimeError:
        raise refusal(
            f"a value is {a.annotation_str} in one call, and {b.annotation_str} in another"
        ) from None


def identifier(name: str, position: int) -> str:
    is_free = name.isidentifier() and not keyword.iskeyword(name) and name not in ("self", "torch")
    return name if is_free else f"argument_{position}"


def placeholder(kind: Type) -> Any:
    """Return a value of the type, for where the model is sure not to use one."""
    inner, name = kind.containedTypes(), kind.kind()
    if name in ("TupleType", "UnionType"):
        return tuple(map(placeholder, inner)) if name == "TupleType" else placeholder(inner[0])
    values = {"TensorType": UNUSED, "ListType": [], "DictType": {}, "DeviceObjType": "cpu"}
    return (values | {"StringType": "", "OptionalType": None, "NoneType": None}).get(name, 0)


def as_tuple(items: Sequence[str]) -> str:
    return f"({''.join(f'{item}, ' for item in items)})"


class ModuleScope:
    """What the module that is being written holds."""

    def __init__(self) -> None:
        self.names: dict[str, Any] = {"torch": torch, "math": math, "RuntimeError": RuntimeError}
        self.segments: list[list[Entry]] = []
        self.state: dict[Attribute, tuple[str, Type]] = {}  # the spelling of each, and its type
        self.attributes: dict[str, tuple[Type, Any]] = {}
        # TorchScript knows a class by its name for as long as the process lives.
        self._module = f"strop_{next(_scopes)}"
        self._named_tuples: dict[str, str] = {}
        self._held: dict[Any, str] = {}

    def resolver(self) -> Any:
        names: Any = SimpleNamespace(**self.names)
        return torch._jit_internal.createResolutionCallbackFromEnv(names)

    def name(self, value: Any) -> str:
        self.names[name := f"_Class{len(self.names)}"] = value
        return name

    def head(self, parameters: Iterable[tuple[str, Type, inspect.Parameter]]) -> str:
        parts = ["self"]
        for name, kind, declared in parameters:
            parts += ["*"] * (declared.kind == declared.KEYWORD_ONLY and "*" not in parts)
            parts.append(f"{name}: {self.type(kind)}")
            if declared.default is not declared.empty:
                parts[-1] += f" = {self.constant(declared.default, kind)}"
        return f"def forward({', '.join(parts)})"

    def keep_state(self, types: Mapping[Attribute, Type]) -> None:
        """Copy it all at once, so that what shares memory still does."""
        values = copy.deepcopy(mapped([a.get() for a in types], torch.Tensor, torch.Tensor.detach))
        for (attribute, kind), value in zip(types.items(), values, strict=True):
            if value is None and kind.kind() not in ("OptionalType", "NoneType"):  # it is only set
                kind = torch._C.OptionalType(kind)
            self.type(kind)
            name = attribute.name if attribute.name.isidentifier() else "_state"
            self.state[attribute] = self._attribute(name, kind, value), kind

    def unwrapped(self, text: str, optional: Type) -> str:
        return f"torch.jit._unwrap_optional({self.annotated(text, optional)})"

    def _attribute(self, name: str, kind: Type, value: Any) -> str:
        while name in self.attributes or hasattr(torch.jit.RecursiveScriptModule, name):
            name = f"{name}_{len(self.attributes)}"
        self.attributes[name] = kind, value
        return f"self.{name}"

    def type(self, kind: Type) -> str:
        name = kind.kind().removesuffix("Type")
        if name == "Tuple" and named_tuple(kind):
            return self._named_tuple(kind)
        if kind.kind() in _GENERIC:
            return f"{name}[{', '.join(map(self.type, kind.containedTypes())) or '()'}]"
        if name == "Union":
            return f"Union[{', '.join(map(self.type, kind.containedTypes()))}]"
        if kind.kind() not in _PLAIN and name not in ("Number", "Any"):
            raise refusal(f"a value of the type {kind.annotation_str} is outside its segments")
        return kind.annotation_str

    def annotated(self, text: str, kind: Type | None) -> str:
        return text if kind is None else f"torch.jit.annotate({self.type(kind)}, {text})"

    def tuple_of(self, items: Sequence[str], kind: Type | None) -> str:
        is_named = kind is not None and kind.kind() == "TupleType" and named_tuple(kind)
        return self.type(kind) + as_tuple(items) if is_named else as_tuple(items)

    def constant(self, value: Any, kind: Type | None) -> str:
        """Spell a value. A tensor becomes an attribute of the module."""
        if value is None:
            return "None"
        while kind is not None and kind.kind() == "OptionalType":
            kind = kind.getElementType()
        name, inner = (kind.kind(), kind.containedTypes()) if kind else ("", [])
        match value:
            case bool() | int() | float() if name == "TensorType":  # a number in a trace
                dtype = torch.float64 if isinstance(value, float) else None
                return self._hold(torch.tensor(value, dtype=dtype))
            case bool() | int() | float() if name == "FloatType" or isinstance(value, float):
                return repr(float(value)) if math.isfinite(value) else f'float("{value}")'
            case bool() | int():
                return repr({"BoolType": bool, "IntType": int}.get(name, lambda x: x)(value))
            case str() | torch.device() if name == "DeviceObjType":
                return f'torch.device("{value}")'
            case str() if value.isascii() and value.isprintable():
                return repr(value)
            case tuple() | list() if name == "TupleType":
                return self.tuple_of([*map(self.constant, value, inner)], kind)
            case tuple() | list() if name == "ListType":
                items = ", ".join(self.constant(item, inner[0]) for item in value)
                return self.annotated(f"[{items}]", kind)
            case Mapping() if name == "DictType":
                pairs = (map(self.constant, pair, inner) for pair in value.items())
                return self.annotated(f"{{{', '.join(map(': '.join, pairs))}}}", kind)
            case tuple() | list() | Mapping():
                return self.constant(value, type_of(value))
        return self._hold(value)

    def _hold(self, value: Any) -> str:
        key: Any = id(value)
        if isinstance(value, torch.Tensor) and value.layout == torch.strided:
            key = value.data_ptr(), value.shape, value.stride(), value.dtype
        if key not in self._held:
            self.type(kind := TENSOR if torch.is_tensor(value) else type_of(value))
            self._held[key] = self._attribute("_constant", kind, value)
        return self._held[key]

    def _named_tuple(self, kind: Type) -> str:
        if kind.annotation_str not in self._named_tuples:
            name = self._named_tuples[kind.annotation_str] = f"_Tuple{len(self._named_tuples)}"
            self.names[name] = self._class(kind, f"{self._module}.{name}")
        return self._named_tuples[kind.annotation_str]

    def _class(self, kind: Type, module: str) -> Any:
        source = named_tuple(kind)
        fields = zip(source._fields, map(self._python, kind.elements()), strict=True)
        made: Any = typing.NamedTuple(source.__name__, list(fields))  # type: ignore[misc]
        made.__module__ = module
        return made

    def _python(self, kind: Type) -> Any:
        if (name := self.type(kind)) in self.names:
            return self.names[name]
        if kind.kind() in _PLAIN:
            return _PLAIN[kind.kind()]
        if kind.kind() not in _GENERIC:
            raise refusal(f"a named tuple has a field of the type {name}")
        inner = [*map(self._python, kind.containedTypes())]
        return _GENERIC[kind.kind()][inner[0] if len(inner) == 1 else tuple(inner)]
