"""`strop devices`."""

from collections.abc import Iterator
from typing import Any

from strop.runtime.gpu.inventory import listed
from strop.runtime.native.pool import default_threads
from strop.support import processor

from .terminal import print_json


def _rows() -> Iterator[dict[str, Any]]:
    cpu = f"{processor.host().name}, {default_threads()} threads"
    yield {"kind": "cpu", "target": "cpu", "name": cpu, "archs": [], "problem": None}
    for kind, number, name, archs, problem in listed():
        target = None if number is None else f"{kind}:{number}"
        yield {"kind": kind, "target": target, "name": name, "archs": archs, "problem": problem}


def show(as_json: bool) -> None:
    if as_json:
        print_json({"devices": [*_rows()]})
        return
    for row in _rows():
        archs = f" ({', '.join(row['archs'])})" if row["archs"] else ""
        problem = f": it {row['problem']}" if row["problem"] else ""
        print(f"{row['target'] or row['kind']:9} {row['name'] or 'none'}{archs}{problem}")
