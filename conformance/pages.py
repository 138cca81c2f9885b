"""What the pages of supported operators have in common."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from .expectations import Expectation

DOCS = Path(__file__).parents[1] / "docs"


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(" ".join(c.replace("|", r"\|").split()) for c in cells) + " |\n"

    return line(headings) + "|---" * len(headings) + "|\n" + "".join(map(line, rows))


def failures_table(expected: Mapping[str, Expectation]) -> str:
    rows = [[str(n), e.status, e.cause] for e, n in Counter(expected.values()).most_common()]
    return table(["Cases", "Result", "Cause"], rows)
