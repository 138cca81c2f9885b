"""What can become of a case, and how results are compared."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from traceback import extract_tb
from typing import Any

import numpy as np

from strop import UnsupportedError


class Status(StrEnum):
    PASS = "pass"
    REFUSED = "refused"
    DIFFERENT = "different"
    FOLDED = "folded"  # right, but the compiler looked at data
    UNTRACEABLE = "untraceable"  # PyTorch gives no graph that computes the result
    UNREPEATABLE = "unrepeatable"  # random or uninitialized, and right in type and shape
    ERROR = "error"


@dataclass(frozen=True)
class Outcome:
    status: Status
    detail: str = ""  # why it failed, or what a passing program is specialized on


def classify(check: Callable[[], Outcome]) -> Outcome:
    """Return the check's outcome, or the one that its exception stands for."""
    try:
        return check()
    except UnsupportedError as error:
        reasons = [f"{refusal.schema}: {refusal.reason}" for refusal in error.refusals]
        return Outcome(Status.REFUSED, _one_line("; ".join(reasons) or str(error)))
    except Exception as error:
        frame = extract_tb(error.__traceback__)[-1]
        where = f"{frame.filename.rpartition('/')[2]}:{frame.lineno}"
        return Outcome(Status.ERROR, _one_line(f"{type(error).__name__}: {error} ({where})"))


def _one_line(text: str) -> str:
    return " ".join(text.split())


def difference(actual: Any, expected: Any, rtol: float, atol: float) -> str:
    """Say how two values differ: arrays, lists of values, or None. Return "" if they do not."""
    if (got := _spell(actual)) != (wanted := _spell(expected)):
        return f"got {got}, expected {wanted}"
    if isinstance(expected, list | tuple):
        for number, (a, b) in enumerate(zip(actual, expected, strict=True)):
            if found := difference(a, b, rtol, atol):
                return f"[{number}] {found}"
        return ""
    if expected is None:
        return ""
    a, b = np.ravel(actual), np.ravel(expected)
    if b.dtype.name.startswith(("float", "bfloat")):
        with np.errstate(invalid="ignore"):
            same = np.isclose(a.astype(float), b.astype(float), rtol, atol, equal_nan=True)
    else:
        same = a == b
    if same.all():
        return ""
    first = same.argmin()
    return f"{(~same).sum()} of {b.size} differ; at {first} got {a[first]}, expected {b[first]}"


def _spell(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"a list of {len(value)}"
    return "None" if value is None else f"{value.dtype}{list(value.shape)}"
