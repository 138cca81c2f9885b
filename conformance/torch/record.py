"""Each case's latest outcome on all of its samples, so that partial runs add up to a page."""

import json
from collections.abc import Iterable, Iterator

from ..cache import BUILD
from ..outcomes import Outcome, Status
from .cases import VERSION

_PATH = BUILD / f"torch-{VERSION}-outcomes.jsonl"


def recording(results: Iterable[tuple[str, Outcome]]) -> Iterator[tuple[str, Outcome]]:
    for name, outcome in results:
        with _PATH.open("a", encoding="utf-8") as file:
            print(json.dumps([name, outcome.status, outcome.detail]), file=file)
        yield name, outcome


def recorded() -> dict[str, Outcome]:
    lines = _PATH.read_text(encoding="utf-8").splitlines() if _PATH.exists() else []
    return {
        name: Outcome(Status(status), detail) for name, status, detail in map(json.loads, lines)
    }
