"""What a schema says, as plain values. Each question to PyTorch's own object is slow."""

import re
from dataclasses import dataclass
from typing import Any

_PLAIN = {"int", "float", "bool", "str", "number", "List", "Optional"}


@dataclass(frozen=True)
class Traits:
    names: tuple[str, ...] = ()  # of the arguments
    types: tuple[str, ...] = ()
    keywords: tuple[str, ...] = ()  # the last names, which cannot go by position
    aliased: tuple[int, ...] = ()  # the positions of those that a result may share memory with
    written: tuple[int, ...] = ()
    returns: tuple[str, ...] = ()
    is_plain: bool = False  # a pure function of numbers, text and their lists


_known: dict[str, Traits] = {}  # by text, as a schema with a list for a default has no hash


def traits_of(schema: Any) -> Traits:
    if (text := str(schema)) not in _known:
        _known[text] = _read(schema)
    return _known[text]


def _read(schema: Any) -> Traits:
    arguments = schema.arguments
    types, returns = (tuple(str(x.type) for x in each) for each in (arguments, schema.returns))
    aliased = tuple(n for n, x in enumerate(arguments) if x.alias_info is not None)
    is_pure = bool(types and returns) and not schema.is_mutable
    return Traits(
        names=tuple(x.name for x in arguments),
        types=types,
        keywords=tuple(x.name for x in arguments if x.kwarg_only),
        aliased=aliased,
        written=tuple(n for n in aliased if arguments[n].alias_info.is_write),
        returns=returns,
        is_plain=is_pure and _PLAIN.issuperset(re.findall(r"\w+", " ".join(types + returns))),
    )
