"""Nested arguments and results as JSON, with a program's inputs or outputs at the leaves."""

from collections import OrderedDict, defaultdict, namedtuple
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from strop.errors import InputError, UnsupportedError

Form: TypeAlias = Sequence[Any]  # a kind and its content, as docs/format.md lists them
_SEQUENCES: dict[str, type] = {"list": list, "tuple": tuple, "namedtuple": tuple}
_KEYED = ("namedtuple", "dict", "record")


@dataclass(frozen=True)
class Leaf:
    """Stands for one of a program's inputs or outputs."""

    position: int
    is_tensor: bool = True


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


def form_of(value: Any, other: Callable[[Any], Any] = lambda _: None) -> Form:
    """For any other object, `other` returns a leaf, a text, its fields, or None to refuse."""
    if isinstance(value, Leaf):
        return ["tensor" if value.is_tensor else "number", value.position]
    if _is_plain(value):
        return ["constant", value]
    if type(value) is float:
        return ["float", value.hex()]
    items: Any
    if isinstance(value, tuple) and (names := getattr(value, "__match_args__", None)):
        kind, items = "namedtuple", dict(zip(names, value, strict=True))
    elif isinstance(value, list | tuple):
        return ["list" if isinstance(value, list) else "tuple", [form_of(x, other) for x in value]]
    elif type(value) in (dict, OrderedDict, defaultdict):
        kind, items = "dict", value
    else:
        kind, items = "record", value if isinstance(value, Mapping) else other(value)
    if isinstance(items, Leaf | str):
        return form_of(items)
    if items is None or not all(map(_is_plain, items)):
        raise UnsupportedError(f"a saved model cannot take or give this {type(value).__name__}")
    return [kind, [[key, form_of(item, other)] for key, item in items.items()]]


def _is_plain(value: Any) -> bool:
    return value is None or type(value) in (bool, int, str)


def parts(form: Form) -> list[tuple[Any, Form]]:
    """Return the key or the index of each part, with its form."""
    kind, content = form
    if kind in _KEYED:
        return [(key, part) for key, part in content]
    return list(enumerate(content)) if kind in _SEQUENCES else []


def paths(form: Form, name: str) -> Iterator[tuple[int, str]]:
    """Yield each leaf's position, and the path to it from `name`."""
    if form[0] in ("tensor", "number"):
        yield form[1], name
    for key, part in parts(form):
        yield from paths(part, f"{name}.{key}")


def filler(form: Form) -> Callable[[Sequence[Any]], Any]:
    """Return the function from the arrays to the value."""
    kind, content = form
    keys, fillers = [key for key, _ in parts(form)], [filler(part) for _, part in parts(form)]
    match kind:
        case "tensor":
            return lambda arrays: arrays[content]
        case "number":
            return lambda arrays: np.asarray(arrays[content]).item()
        case "constant" | "float":
            value = float.fromhex(content) if kind == "float" else content
            return lambda _: value
        case "namedtuple":
            return lambda arrays: _named(tuple(keys), [fill(arrays) for fill in fillers])
        case "list" | "tuple":
            return lambda arrays: _SEQUENCES[kind]([fill(arrays) for fill in fillers])
    make = {"dict": dict, "record": Record}[kind]
    return lambda arrays: make(zip(keys, [fill(arrays) for fill in fillers], strict=True))


def _named(names: tuple[str, ...], items: Sequence[Any]) -> Any:
    """Pickles of results name this function, and `Record`."""
    return _named_type(names)(*items)


@cache
def _named_type(names: tuple[str, ...]) -> Any:
    def reduce(self: Any) -> Any:  # no module holds the class
        return _named, (names, [*self])

    return type("Result", (namedtuple("Result", names, rename=True),), {"__reduce__": reduce})


def take_apart(form: Form, value: Any, name: str, leaves: dict[int, Any], loosely: bool) -> None:
    """Put the value's leaves at their positions, or raise `InputError` if it has another form.

    `loosely` lets lists and tuples stand for each other, and them and numbers for a tensor.
    """
    kind, content = form
    is_array = hasattr(value, "__array__") or hasattr(value, "__dlpack__")
    if kind in ("number", "constant", "float") and is_array and getattr(value, "ndim", 1) == 0:
        value = value.item() if loosely or isinstance(value, np.generic) else value
    elif kind == "constant" and type(value).__module__ == "torch" and not is_array:
        value = str(value)  # a device or an element type
    items: Any = None
    match kind:
        case "tensor":
            fits = is_array or (loosely and not isinstance(value, str | Mapping | None))
        case "number":
            fits = type(value) in (int, float)
        case "constant":
            fits = type(value) is type(content) and value == content
        case "float":
            fits = type(value) is float and value.hex() == content
        case "dict":  # a model may depend on the order
            items = value
            fits = isinstance(value, Mapping) and list(value) == [key for key, _ in content]
        case "record":
            items = value if isinstance(value, Mapping) else getattr(value, "__dict__", None)
            fits = items is not None and items.keys() == {key for key, _ in content}
        case _:
            fits = isinstance(value, (list, tuple) if loosely else _SEQUENCES[kind])
            if fits := fits and len(value) == len(content):
                items = {key: x for (key, _), x in zip(parts(form), value, strict=True)}
    if not fits:
        wanted = spelled(form, lambda leaf: "an array" if leaf.is_tensor else "a number")
        raise InputError(f"the input {name!r} must be {wanted}, but is {shown(value)}")
    if kind in ("tensor", "number"):
        leaves[content] = value if kind == "tensor" else np.array(value)
    for key, part in parts(form):
        take_apart(part, items[key], f"{name}.{key}", leaves, loosely)


def spelled(form: Form, leaf: Callable[[Leaf], str]) -> str:
    kind, content = form
    if kind in ("tensor", "number"):
        return leaf(Leaf(content, kind == "tensor"))
    if kind in ("constant", "float"):
        return repr(filler(form)(()))
    if kind in _SEQUENCES:
        items = ", ".join(spelled(part, leaf) for _, part in parts(form))
        return f"[{items}]" if kind == "list" else f"({items})"
    return "{" + ", ".join(f"{key!r}: {spelled(part, leaf)}" for key, part in content) + "}"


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


def named_results(form: Form) -> dict[str, Form]:
    """Name the parts of a result as `named_outputs` does."""
    if form[0] in _KEYED:
        return named_outputs(dict(form[1]))
    return named_outputs(form[1]) if form[0] in _SEQUENCES else {"output": form}


def require_feed(feed: Any) -> None:
    if not isinstance(feed, Mapping) or not all(isinstance(name, str) for name in feed):
        raise InputError(f"run takes a mapping from the inputs' names, not {shown(feed)}")


def select_outputs(names: Sequence[str] | None, known: list[str], outputs: list[Any]) -> list[Any]:
    """Return the outputs with these names, or all of them."""
    if not names:
        return outputs
    if isinstance(names, str) or not hasattr(names, "__iter__"):
        raise InputError(f"run takes a list of the outputs' names or None, not {names!r}")
    try:
        return [outputs[known.index(name)] for name in names]
    except ValueError:
        unknown = [name for name in names if name not in known]
        raise InputError(f"the model has the outputs {known}, but not {unknown}") from None
