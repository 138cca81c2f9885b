"""Run ONNX's node tests, and fail on any departure from the list of expected failures."""

import sys
from functools import partial
from pathlib import Path

from ..command import choose, jobs_for, share, suite_parser
from ..expectations import judge, read_expectations
from ..outcomes import Status
from ..runner import run_cases
from .cases import load_cases
from .check import check
from .page import PAGE, page

EXPECTED = Path(__file__).with_name("expected_failures.toml")
ON_GPUS = Path(__file__).with_name("expected_gpu_failures.toml")


def main() -> None:
    parser = suite_parser("onnx", __doc__, PAGE)
    parser.add_argument("--arch", help="compile for this GPU, such as sm_90 or spirv-sg16-64k")
    options = parser.parse_args()

    cases = load_cases()
    expected = read_expectations(EXPECTED, cases)
    if options.page:
        PAGE.write_text(page(cases, expected), encoding="utf-8")
        return
    patterns = [pattern.removeprefix("test_") for pattern in options.patterns]
    chosen = share(parser, choose(parser, cases, patterns), options)
    results = run_cases(partial(check, options.arch), chosen, jobs_for(options))
    further = read_expectations(ON_GPUS, cases) if options.arch else {}
    outcomes, is_as_expected = judge(results, expected | further, options.verbose)
    specialized = sum(o.status == Status.PASS and bool(o.detail) for o in outcomes.values())
    print(f"{specialized} of the passes are specialized on a shape, an axis or a mode.")
    is_stale = not patterns and PAGE.read_text(encoding="utf-8") != page(cases, expected)
    if is_stale:
        print(f"docs/{PAGE.name} is out of date: run this command with --page.")
    sys.exit(is_stale or not is_as_expected)


if __name__ == "__main__":
    main()
