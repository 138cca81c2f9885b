"""Draw mutations from a seed number, and try them in worker processes."""

from collections.abc import Iterator
from random import Random

from conformance.outcomes import Outcome
from conformance.runner import run_cases

from . import archives, protos
from .samples import Sample, damaged
from .seeds import Groups
from .trial import capped

_SAVED_SHARE, _BYTES_SHARE = 0.2, 0.2


def mutation(models: Groups, saved: Groups, seed: int, number: int) -> Sample:
    random = Random(f"{seed} {number}")
    groups, mutated = (
        (saved, archives.mutated) if random.random() < _SAVED_SHARE else (models, protos.mutated)
    )
    sample = random.choice(random.choice(groups))
    return (damaged if random.random() < _BYTES_SHARE else mutated)(sample, random)


def outcomes(
    models: Groups, saved: Groups, seed: int, count: int, jobs: int
) -> Iterator[tuple[str, Outcome]]:
    """Yield each mutation's number and history, with its outcome."""
    samples = enumerate(mutation(models, saved, seed, number) for number in range(count))
    return run_cases(capped, {f"{n}: {sample.history}": sample for n, sample in samples}, jobs)
