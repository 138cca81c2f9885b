"""The command line that the suites share."""

from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TypeVar

from strop.runtime.native.pool import default_threads

Case = TypeVar("Case")


def suite_parser(suite: str, description: str, page: Path) -> ArgumentParser:
    parser = ArgumentParser(prog=f"python -m conformance.{suite}", description=description)
    parser.add_argument(
        "patterns", nargs="*", metavar="PATTERN", help="part of a name, or a glob for a whole one"
    )
    parser.add_argument("--jobs", type=int, help="by default a core each, or one with a PATTERN")
    parser.add_argument("-v", "--verbose", action="store_true", help="print every case's outcome")
    parser.add_argument("--page", action="store_true", help=f"only write docs/{page.name}")
    return parser


def choose(
    parser: ArgumentParser, cases: Mapping[str, Case], patterns: Sequence[str]
) -> dict[str, Case]:
    chosen = {
        name: case
        for name, case in cases.items()
        if not patterns or any(p in name or fnmatchcase(name, p) for p in patterns)
    }
    if not chosen:
        similar = get_close_matches(patterns[0], cases, cutoff=0.5)
        parser.error("no case has such a name" + f"; some are {', '.join(similar)}" * bool(similar))
    return chosen


def jobs_for(options: Namespace) -> int:
    return max(options.jobs or (1 if options.patterns else default_threads()), 1)
