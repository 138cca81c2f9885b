"""Run PyTorch's OpInfo samples, and fail on any departure from the list of expected failures."""

import sys
from functools import partial
from pathlib import Path

from ..command import choose, jobs_for, suite_parser
from ..expectations import judge, read_expectations
from ..runner import run_cases
from .cases import DTYPES, GRADIENTS, load_cases, run_case
from .page import PAGE, page
from .record import recorded, recording

EXPECTED = Path(__file__).with_name("expected_failures.toml")
EXPECTED_OF_GRADIENTS = EXPECTED.with_name("expected_gradient_failures.toml")


def main() -> None:
    parser = suite_parser("torch", __doc__, PAGE)
    kinds = parser.add_mutually_exclusive_group()
    kinds.add_argument("--dtype", default="float32", help=f"some of {','.join(DTYPES)}")
    kinds.add_argument("--gradients", action="store_true", help="compare the inputs' gradients")
    parser.add_argument("--samples", type=int, metavar="N", help="try only N of an entry's samples")
    options = parser.parse_args()
    if not set(dtypes := options.dtype.split(",")) <= set(DTYPES):
        parser.error(f"--dtype takes some of {','.join(DTYPES)}")
    if options.samples is not None and options.samples < 1:
        parser.error("--samples takes a positive number")

    cases = load_cases()
    forward = [name for name, case in cases.items() if case.kind != GRADIENTS]
    expected = read_expectations(EXPECTED, forward)
    expected |= read_expectations(EXPECTED_OF_GRADIENTS, cases.keys() - forward)
    if options.page:
        earlier = PAGE.read_text(encoding="utf-8")
        PAGE.write_text(page(cases, recorded(), expected, earlier), encoding="utf-8")
        return
    wanted = [GRADIENTS] if options.gradients else dtypes
    typed = {name: case for name, case in cases.items() if case.kind in wanted}
    chosen = choose(parser, typed, options.patterns)
    results = run_cases(partial(run_case, options.samples), chosen, jobs_for(options))
    _, is_as_expected = judge(
        results if options.samples else recording(results), expected, options.verbose
    )
    sys.exit(not is_as_expected)


if __name__ == "__main__":
    main()
