"""The types in an archive's manifest, which docs/format.md gives in words.

A pattern is a type, a range, a text or None that stands for itself, `[item]` for a list of any
length, a tuple for a list of just those items, or a dict of fields, with "?" after optional ones.
No validation library is used, so that a saved model runs with numpy and llvmlite alone.
"""

from typing import Any

from strop.edges.operators import OPERATORS
from strop.support import limits
from strop.support.pytree import children

from .forms import decode

ARRAYS = "arrays"  # the kind that `strop.load` runs


class _Either:
    def __init__(self, *choices: Any) -> None:
        self.choices = list(choices)


class _ByName:
    def __init__(self, item: Any) -> None:
        self.item = item


_COUNT, _SIZE = range(2**24), range(2**63)
_PLAIN = _Either(None, bool, int, str)
_FORM = _Either()
_FORM.choices += [
    (_Either("tensor", "number"), _COUNT),
    ("constant", _PLAIN),
    ("float", str),
    (_Either("list", "tuple"), [_FORM]),
    (_Either("dict", "record"), [(_PLAIN, _FORM)]),
    ("namedtuple", [(str, _FORM)]),
]
_ARRAY = {"dtype": str, "shape": [_SIZE], "values": str}
_PROGRAM = {
    "code": str,
    "triple": str,
    "features": [str],
    "inputs": [{"name": str, "dtype": str, "shape": [_Either(_SIZE, str)]}],
    "outputs": [
        {
            "dtype": str,
            "rank": range(limits.RANK + 1),
            "sized_by_data": bool,
            "updates?": _Either(None, _COUNT),
        }
    ],
    "constants": [str],
    "checks": [{"message": str, "place": str}],
    "kernels": [{"name": str, "kind": str, "result": str, "places": [str], "words": _COUNT}],
    "slots": _COUNT,
    "device": _Either(
        None,
        {
            "kind": _Either("cuda", "rocm", "opencl"),
            "arch": str,
            "llvm_ir": str,
            "image": str,
            "threads": _COUNT,
        },
    ),
}
_DEMAND = {"input": _COUNT, "free": [_COUNT], **_ARRAY}
_ANY_KIND = {
    "kind": str,
    "arrays?": [_ARRAY],
    "segments": [[{"program": _PROGRAM, "demands": [_DEMAND], "random": bool}]],
}
_INTERFACE = {
    "arguments": _ByName(_FORM),
    "state": _ByName(_FORM),
    "limits": [(_COUNT, _Either(None, _COUNT), int, int)],
    "result": _FORM,
    "assigns": _ByName(_FORM),
    "writes": [(_COUNT, _COUNT)],
    "contiguous": bool,
    "guesses": [str],
    "inputs": [str],
    "outputs": [str],
}
_STEP = {
    "operator": _Either(*OPERATORS),
    "place": str,
    "attributes": dict,
    "inputs": [str],
    "outputs": [str],
}
_EDGES = {
    **{name: [str] for name in ("inputs", "outputs", "takes", "gives", "strings", "vocabulary")},
    "before": [_STEP],
    "after": [_STEP],
    "constants": _ByName({"dtype": str, "shape": [_SIZE], "values": list}),
}
_OF_ARRAYS = {
    "model": {
        "positional": [str],
        "defaults": _ByName(_FORM),
        "ignored": [str],
        "output_names": _Either(None, [str]),
        "metadata": _ByName(str),
        "state": _ByName(_FORM),
        "edges?": _EDGES,
    },
    "segments": [[{"interface": _INTERFACE}]],
}


def check(manifest: Any) -> None:
    """Raise `ValueError` if a field is missing, or holds what it cannot."""
    _require(manifest, _ANY_KIND)
    if manifest["kind"] != ARRAYS:
        return
    _require(manifest, _OF_ARRAYS)
    model = manifest["model"]
    names = model["output_names"] or ()
    for interface in (entry["interface"] for each in manifest["segments"] for entry in each):
        if not interface["state"].keys() <= model["state"].keys():
            raise ValueError("a program takes state that the model does not have")
        if len(names) > 1 and len(names) != len(children(decode(interface["result"]))):
            raise ValueError("a program gives other outputs than the model names")


def _require(manifest: Any, pattern: Any) -> None:
    if (path := _misfit(manifest, pattern)) is not None:
        raise ValueError(f"manifest{path} is missing or wrong")


def _misfit(value: Any, pattern: Any) -> str | None:
    """Return the path to the first part that does not fit."""
    match pattern, value:
        case _Either(), _:
            return "" if all(_misfit(value, each) is not None for each in pattern.choices) else None
        case type(), _:
            return None if type(value) is pattern else ""
        case range(), _:
            return None if type(value) is int and value in pattern else ""
        case list(), list():
            inner = [(n, item, pattern[0]) for n, item in enumerate(value)]
        case tuple(), list() if len(value) == len(pattern):
            inner = [(n, item, pattern[n]) for n, item in enumerate(value)]
        case _ByName(), dict():
            inner = [(key, item, pattern.item) for key, item in value.items()]
        case dict(), dict():
            fields = {key.rstrip("?"): each for key, each in pattern.items()}
            wanted = [key for key in fields if key in pattern or key in value]
            inner = [(key, value.get(key, ...), fields[key]) for key in wanted]
        case _:
            return None if isinstance(pattern, str | None) and value == pattern else ""
    for key, item, each in inner:
        if (path := _misfit(item, each)) is not None:
            return f"[{key!r}]{path}"
    return None
