"""The list of expected failures, and a run's verdict against it."""

import tomllib
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from .outcomes import Outcome, Status


@dataclass(frozen=True)
class Expectation:
    status: Status
    cause: str


def read_expectations(path: Path, names: Collection[str]) -> dict[str, Expectation]:
    """Return the expected failures by case. Each pattern must name some case, and no case twice."""
    expected: dict[str, Expectation] = {}
    for entry in tomllib.loads(path.read_text()).get("failure", []):
        if (status := Status(entry["status"])) == Status.PASS or not entry["cause"]:
            raise ValueError(f"{path}: {entry['cases']} need a failing status and a cause")
        for pattern in entry["cases"]:
            if not (matches := [name for name in names if fnmatchcase(name, pattern)]):
                raise ValueError(f"{path}: there is no case {pattern!r}")
            if twice := expected.keys() & matches:
                raise ValueError(f"{path}: {min(twice)} is listed twice")
            expected |= dict.fromkeys(matches, Expectation(status, entry["cause"]))
    return expected


def surprise(outcome: Outcome, expected: Expectation | None) -> str:
    """Say how the outcome departs from the list, or return "" if it does not."""
    if outcome.status == (expected.status if expected else Status.PASS):
        return ""
    listed = f" (listed as {expected.status}: {expected.cause})" if expected else ""
    detail = "" if outcome.status == Status.PASS else f": {outcome.detail}"
    advice = ". Remove it from the expected failures" if outcome.status == Status.PASS else ""
    return f"{outcome.status}{detail}{listed}{advice}"


def judge(
    results: Iterable[tuple[str, Outcome]], expected: Mapping[str, Expectation], verbose: bool
) -> tuple[dict[str, Outcome], bool]:
    """Print surprises as they come, then a summary. Return the outcomes and whether all is well."""
    outcomes, surprises = {}, 0
    for name, outcome in results:
        outcomes[name] = outcome
        if text := surprise(outcome, expected.get(name)):
            surprises += 1
            print(f"UNEXPECTED {name}: {text}", flush=True)
        elif verbose:
            print(f"{name}: {outcome.status} {outcome.detail}".rstrip(), flush=True)
    counts = Counter(outcome.status for outcome in outcomes.values())
    summary = ", ".join(f"{counts[status]} {status}" for status in Status if counts[status])
    print(f"{len(outcomes)} cases: {summary}; {surprises} unexpected")
    return outcomes, not surprises
