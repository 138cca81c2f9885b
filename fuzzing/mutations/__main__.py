"""python -m fuzzing.mutations --count 5000 --seed 0 --jobs 2"""

import argparse
import os
import sys
from collections import Counter

from conformance.outcomes import Status

from . import campaign, seeds, trial


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m fuzzing.mutations")
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--only", type=int, metavar="N", help="try one, here and with no caps")
    options = parser.parse_args()
    groups = seeds.everything()
    if options.only is not None:
        sample = campaign.mutation(*groups, options.seed, options.only)
        print(sample.history, trial.attempt(sample), sep="\n")
        return 0
    counts = Counter[str]()
    for name, outcome in campaign.outcomes(*groups, options.seed, options.count, options.jobs):
        if is_fault := outcome.status is Status.ERROR:
            print(f"{name}\n    {outcome.detail}", flush=True)
        counts["fault" if is_fault else outcome.detail or "result"] += 1
    print(", ".join(f"{kind}: {count}" for kind, count in counts.most_common()))
    return int("fault" in counts)


if __name__ == "__main__":
    sys.exit(main())
