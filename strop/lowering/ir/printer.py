"""Print a graph as text, with a line for each operation."""

from collections.abc import Iterable, Iterator
from enum import Enum
from textwrap import indent

import numpy as np

from strop.mhlo_builder.core.builder import Function
from strop.mhlo_builder.core.opcodes import Op
from strop.mhlo_builder.core.tensor import Tensor

from . import graph

_MOST_ELEMENTS = 8  # of a constant whose values are printed
_SHOWN_ELSEWHERE = {"regions", "types", "weight"}


class Printer:
    """An input goes by its name, and the other values of a function are numbered in order."""

    def __init__(self, function: Function) -> None:
        given = [x.attributes["name"] for x in function.parameters]
        names = (f"{name}.{n}" if given.count(name) > 1 else name for n, name in enumerate(given))
        self._names = {x: f"%{name}" for x, name in zip(function.parameters, names, strict=True)}
        others = [x for x in function.all_nodes() if x not in self._names]
        self._names |= {x: f"%{number}" for number, x in enumerate(others)}

    def name(self, x: Tensor) -> str:
        return self._names.get(x, "_")  # an argument that its region does not read

    def names(self, values: Iterable[Tensor]) -> str:
        return ", ".join(map(self.name, values))

    def operation(self, x: Tensor) -> str:
        """Return one line, such as `%2 = add %0, %1 : float32[n, 8]  # its source`."""
        attributes = [
            f"{key}={_attribute(value)}"
            for key, value in x.attributes.items()
            if key not in _SHOWN_ELSEWHERE and _is_set(value)
        ]
        text = " ".join(filter(None, [x.op.value, self.names(x.operands), *attributes]))
        has_type = x.op not in (Op.CHECK, *graph.CONTROL)
        text = f"{self.name(x)} = {text}" + (f" : {x!r}" if has_type else "")
        return f"{text}  # {x.place}" if x.place else text

    def function(self, title: str, function: Function) -> Iterator[str]:
        parameters = ", ".join(f"{self.name(x)}: {x!r}" for x in function.parameters)
        yield f"{title}({parameters}):"
        for a in function.assumptions:
            yield f"  assume {a.size} {'==' if a.exact else '>='} 0"
        for x in function.nodes():
            if x.op not in (Op.PARAMETER, Op.ARGUMENT):
                yield f"  {self.operation(x)}"
            for name, region in zip(region_names(x), graph.regions(x), strict=False):
                yield from (indent(line, "    ") for line in self.function(name, region))
        yield f"  return {self.names(function.results)}".rstrip()


def graph_text(function: Function) -> str:
    """Return the function as text, after its preparation if it has one."""
    parts = {"preparation": graph.preparation_of(function), "main": function}
    return "\n\n".join("\n".join(Printer(f).function(name, f)) for name, f in parts.items() if f)


def region_names(x: Tensor) -> list[str]:
    return ["body"] if x.op == Op.LOOP else ["then", "else"]


def _is_set(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.size <= _MOST_ELEMENTS
    return value is not None and value is not False and value not in ("", ())


def _attribute(value: object) -> str:
    match value:
        case Enum():
            return value.name.lower()
        case np.ndarray():
            return str(value[()]) if value.ndim == 0 else _attribute(list(value))
        case tuple() | list():
            return f"[{', '.join(map(_attribute, value))}]"
        case str() if " " in value:
            return repr(value)
    return str(value)
