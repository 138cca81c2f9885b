"""Run ONNX's node tests, and fail on any departure from the list of expected failures."""

import argparse
import sys
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from strop.runtime.pool import default_threads

from ..expectations import judge, read_expectations
from ..outcomes import Status
from ..runner import run_cases
from .cases import load_cases
from .check import check
from .page import PAGE, page

EXPECTED = Path(__file__).with_name("expected_failures.toml")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m conformance.onnx", description=__doc__)
    parser.add_argument(
        "patterns", nargs="*", metavar="PATTERN", help="part of a name, or a glob for a whole one"
    )
    parser.add_argument("--arch", help="compile for this GPU, such as sm_90, and emulate it")
    parser.add_argument("--jobs", type=int, help="by default a core each, or one with a PATTERN")
    parser.add_argument("-v", "--verbose", action="store_true", help="print every case's outcome")
    parser.add_argument("--page", action="store_true", help=f"only write docs/{PAGE.name}")
    options = parser.parse_args()

    cases = load_cases()
    expected = read_expectations(EXPECTED, cases)
    if options.page:
        PAGE.write_text(page(cases, expected), encoding="utf-8")
        return
    patterns = [pattern.removeprefix("test_") for pattern in options.patterns]
    chosen = {
        name: case
        for name, case in cases.items()
        if not patterns or any(p in name or fnmatchcase(name, p) for p in patterns)
    }
    if not chosen:
        parser.error("no case has such a name")
    jobs = max(options.jobs or (1 if patterns else default_threads()), 1)
    results = run_cases(partial(check, options.arch), chosen, jobs)
    outcomes, is_as_expected = judge(results, expected, options.verbose)
    specialized = sum(o.status == Status.PASS and bool(o.detail) for o in outcomes.values())
    print(f"{specialized} of the passes are specialized on a shape, an axis or a mode.")
    is_stale = not patterns and PAGE.read_text(encoding="utf-8") != page(cases, expected)
    if is_stale:
        print(f"docs/{PAGE.name} is out of date: run this command with --page.")
    sys.exit(is_stale or not is_as_expected)


if __name__ == "__main__":
    main()
