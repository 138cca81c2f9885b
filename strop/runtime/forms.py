"""The specs that a saved model can hold, their form in JSON, and values that must match them."""

from collections import OrderedDict, defaultdict, namedtuple
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from strop.errors import InputError, UnsupportedError
from strop.support import pytree
from strop.support.pytree import Branch, Constant, Leaf, Spec

Form: TypeAlias = Sequence[Any]  # a kind and its content, as docs/format.md lists them


class Record(dict[str, Any]):
    """The fields of an object whose class is not saved, by key, by attribute or by position."""

    def __missing__(self, key: Any) -> Any:
        if isinstance(key, int):
            return [*self.values()][key]
        raise KeyError(key)

    def __getattr__(self, name: str) -> Any:
        if name in self:
            return self[name]
        raise AttributeError(f"the result has the fields {list(self)}, but not {name!r}")


def _named(names: tuple[str, ...], items: Sequence[Any]) -> Any:
    """Pickles of results name this function, and `Record`."""
    return _named_type(names)(*items)


@cache
def _named_type(names: tuple[str, ...]) -> Any:
    def reduce(self: Any) -> Any:  # no module holds the class
        return _named, (names, [*self])

    return type("Result", (namedtuple("Result", names, rename=True),), {"__reduce__": reduce})


def _named_tuple(fields: Iterable[tuple[str, Any]]) -> Any:
    named = dict(fields)
    return _named(tuple(named), [*named.values()])


_KINDS: dict[str, Any] = {
    "list": list,
    "tuple": tuple,
    "namedtuple": _named_tuple,
    "dict": dict,
    "record": Record,
}


def spec_of(template: Any, other: Callable[[Any], Any] = lambda _: None) -> Spec:
    """Return the spec of a value with a `Leaf` for each array, in the kinds that can be saved.

    For any other object, `other` returns a leaf, a text, its fields, or None to refuse.
    """

    def rule(value: Any) -> Spec:
        if isinstance(value, Leaf):
            return value
        if _is_plain(value) or type(value) is float:
            return Constant.of(value)
        items: Any
        if isinstance(value, tuple) and (names := getattr(value, "__match_args__", None)):
            return Branch(_named_tuple, tuple(names), value)
        if isinstance(value, list | tuple):
            return Branch(list if isinstance(value, list) else tuple, None, value)
        if isinstance(items := value if isinstance(value, Mapping) else other(value), Leaf | str):
            return rule(items)
        if items is None or not all(map(_is_plain, items)):
            raise UnsupportedError(f"a saved model cannot take or give this {type(value).__name__}")
        kind = dict if type(value) in (dict, OrderedDict, defaultdict) else Record
        return Branch(kind, tuple(items), items.values())

    spec = pytree.flatten(template, too_deep := list[Any](), rule, pytree.DEEPEST)
    if too_deep:
        raise UnsupportedError(f"a saved model cannot take or give a value that {pytree.TOO_DEEP}")
    return spec


def _is_plain(value: Any) -> bool:
    return value is None or type(value) in (bool, int, str)


def encode(spec: Spec) -> Form:
    if isinstance(spec, Leaf):
        return ["tensor" if spec.is_tensor else "number", spec.position]
    if isinstance(spec, Constant):
        return ["float" if spec.kind is float else "constant", spec.content]
    name = next(name for name, kind in _KINDS.items() if kind is spec.kind)
    if spec.keys is None:
        return [name, [*map(encode, spec.children)]]
    return [name, [[key, encode(child)] for key, child in pytree.children(spec)]]


def decode(form: Form) -> Spec:
    match form:
        case "tensor" | "number" as kind, position:
            return Leaf(position, kind == "tensor")
        case "constant" | "float" as kind, content:
            return Constant.of(float.fromhex(content) if kind == "float" else content)
        case "list" | "tuple" as kind, items:
            return Branch(_KINDS[kind], None, tuple(map(decode, items)))
    keys, children = tuple(key for key, _ in form[1]), tuple(decode(x) for _, x in form[1])
    return Branch(_KINDS[form[0]], keys, children)


def encode_all(specs: Mapping[str, Spec]) -> dict[str, Form]:
    return {name: encode(spec) for name, spec in specs.items()}


def decode_all(forms: Mapping[str, Form]) -> dict[str, Spec]:
    return {name: decode(form) for name, form in forms.items()}


def match(spec: Spec, value: Any, name: str, leaves: dict[int, Any], loosely: bool) -> None:
    """Put the value's leaves at their positions, or raise `InputError` if it has another spec.

    `loosely` lets lists and tuples stand for each other, and them and numbers for a tensor.
    """
    is_array = hasattr(value, "__array__") or hasattr(value, "__dlpack__")
    if isinstance(spec, Branch):
        fits = (items := _items(spec, value, loosely)) is not None
        for key, child in pytree.children(spec) if fits else ():
            match(child, items[key], f"{name}.{key}", leaves, loosely)
    elif isinstance(spec, Leaf) and spec.is_tensor:
        fits = is_array or (loosely and not isinstance(value, str | Mapping | None))
        leaves[spec.position] = value
    else:
        if is_array and getattr(value, "ndim", 1) == 0:
            value = value.item() if loosely or isinstance(value, np.generic) else value
        elif isinstance(spec, Constant) and type(value).__module__ == "torch" and not is_array:
            value = str(value)  # a device or an element type
        if isinstance(spec, Constant):
            fits = type(value) is spec.kind and Constant.of(value) == spec
        elif fits := type(value) in (int, float):
            leaves[spec.position] = np.array(value)
    if not fits:
        wanted = pytree.spelled(spec, lambda leaf: "an array" if leaf.is_tensor else "a number")
        raise InputError(f"the input {name!r} must be {wanted}, but is {shown(value)}")


def _items(spec: Branch, value: Any, loosely: bool) -> Any:
    """Return the value's items by the branch's keys, or None if it is another container."""
    keys = [key for key, _ in pytree.children(spec)]
    if spec.kind is dict:  # a model may depend on the order
        return value if isinstance(value, Mapping) and list(value) == keys else None
    if spec.kind is Record:
        items = value if isinstance(value, Mapping) else getattr(value, "__dict__", None)
        return items if items is not None and items.keys() == set(keys) else None
    kinds = (list, tuple) if loosely else list if spec.kind is list else tuple
    fits = isinstance(value, kinds) and len(value) == len(keys)
    return dict(zip(keys, value, strict=True)) if fits else None


def shown(value: Any) -> str:
    """Describe an argument briefly."""
    if hasattr(value, "dtype") and hasattr(value, "shape"):
        return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key!r}: {shown(x)}" for key, x in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"a {type(value).__name__} of {len(value)}"
    is_short = _is_plain(value) or type(value) is float
    return repr(value) if is_short else f"a {type(value).__name__}"


def named_outputs(returned: Any) -> dict[str, Any]:
    """Name a function's results: by their keys or fields, as `output`, or from `output_0` on."""
    if isinstance(returned, Mapping):
        return {str(key): value for key, value in returned.items()}
    if isinstance(returned, tuple) and (fields := getattr(returned, "__match_args__", None)):
        return dict(zip(fields, returned, strict=True))
    if isinstance(returned, list | tuple):
        return {f"output_{number}": value for number, value in enumerate(returned)}
    return {"output": returned}


def named_results(spec: Spec) -> dict[str, Spec]:
    """Name the children of a result as `named_outputs` does."""
    if not isinstance(spec, Branch):
        return {"output": spec}
    return named_outputs([*spec.children] if spec.keys is None else dict(pytree.children(spec)))
