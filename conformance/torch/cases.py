"""A case is an OpInfo entry with an element type, and has a name such as "abs:float32"."""

from functools import cache
from importlib.metadata import version
from typing import Any, NamedTuple

from ..cache import cached
from ..outcomes import Outcome

DTYPES = ("float32", "int64", "bool", "float16", "float64")
VERSION = version("torch").partition("+")[0]


class Case(NamedTuple):
    entry: str
    dtype: str


def load_cases() -> dict[str, Case]:
    return cached(f"torch-{VERSION}-cases", _generate)


def run_case(most: int | None, case: Case) -> Outcome:
    from .check import check  # only the workers need torch

    return check(most, case)


@cache
def entries() -> dict[str, Any]:
    """Importing these takes seconds, so only the workers do."""
    from torch.testing._internal.common_methods_invocations import op_db

    return {entry.full_name: entry for entry in op_db}


def _generate() -> dict[str, Case]:
    return {
        f"{name}:{dtype}": Case(name, dtype)
        for dtype in DTYPES
        for name, entry in sorted(entries().items())
        if f"torch.{dtype}" in map(str, entry.supported_dtypes("cpu"))
    }
