"""Compare random graphs with their frameworks, until so many distinct ones have agreed."""

import json
import os
import shlex
import sys
import time
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from textwrap import indent

from rich.console import Console
from rich.table import Table

from conformance.outcomes import Outcome, Status
from conformance.runner import run_cases
from strop.runtime.native.pool import default_threads

from .checking import FAULTS, build, check
from .recipes import FORMS, ON_DRIVERS, TARGETS, Recipe, drawn, recipes

_ROUND = 1500  # graphs for a worker before a new one starts: TorchScript never frees a class
_COLUMNS = ["agreed", "repeated", "undecided", "refused", "different", "error"]


def _options() -> Namespace:
    parser = ArgumentParser(prog="python -m fuzzing.graphs", description=__doc__)
    parser.add_argument("--count", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=default_threads())
    parser.add_argument("--form", nargs="+", choices=FORMS, default=FORMS)
    parser.add_argument("--target", nargs="+", choices=[*TARGETS, *ON_DRIVERS], default=TARGETS)
    parser.add_argument("--stretch", type=int, default=1, help="make graphs so many times longer")
    parser.add_argument("--replay", metavar="RECIPE", help="show and check one graph, in-process")
    parser.add_argument("-v", "--verbose", action="store_true", help="explain all but a pass")
    return parser.parse_args()


def _outcomes(options: Namespace, agreed: set[str]) -> Iterator[tuple[str, Outcome]]:
    os.environ["OMP_NUM_THREADS"] = "1"  # each worker has one core
    stream = drawn(recipes(options.form, options.target, options.stretch), options.seed)
    while True:
        count = min(2 * (options.count - len(agreed)), _ROUND * options.jobs)
        cases = {json.dumps(recipe): recipe for recipe in islice(stream, count)}
        yield from run_cases(check, cases, options.jobs)


def _print_table(counts: Counter[tuple[str, str, str]]) -> None:
    table = Table("form", "target", *_COLUMNS, box=None)
    for form, target in sorted({key[:2] for key in counts}):
        table.add_row(form, target, *(str(counts[form, target, column]) for column in _COLUMNS))
    totals = (sum(n for key, n in counts.items() if key[2] == column) for column in _COLUMNS)
    table.add_row("all", "", *map(str, totals))
    Console().print(table)


def main(options: Namespace) -> bool:
    """Return whether there was a fault."""
    if options.replay:
        recipe = Recipe(*json.loads(options.replay))
        print(build(recipe), flush=True)
        outcome = check(recipe)
        print(f"\n{outcome.status}: {outcome.detail}")
        return outcome.status in FAULTS
    counts, agreed, faults, start = Counter[tuple[str, str, str]](), set[str](), 0, time.monotonic()
    for number, (name, outcome) in enumerate(_outcomes(options, agreed), 1):
        recipe, column = Recipe(*json.loads(name)), outcome.status.value
        if outcome.status == Status.PASS:
            column = "repeated" if outcome.detail in agreed else "agreed"
            agreed.add(outcome.detail)
        elif outcome.status in FAULTS or options.verbose:
            print(f"\n--replay {shlex.quote(name)}")
            print(indent(f"{column}: {outcome.detail}", "    "), flush=True)
        counts[recipe.form, recipe.target, column if column in _COLUMNS else "undecided"] += 1
        faults += outcome.status in FAULTS
        if number % 500 == 0:
            seconds = time.monotonic() - start
            print(f"{len(agreed)} agreed and {faults} faults in {seconds:.0f} s", flush=True)
        if len(agreed) + faults >= options.count:
            break
    _print_table(counts)
    return faults > 0


if __name__ == "__main__":
    sys.exit(main(_options()))
