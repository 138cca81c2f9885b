"""Compile an entry's samples, and compare the results with eager PyTorch's."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import torch

import strop

from ..outcomes import Outcome, Status, classify, difference
from .cases import Case, entries
from .samples import Brief, NoReference, Sample, samples_of, tolerances
from .tracing import Untraceable, trace

_BATCH = 32  # samples in a program: much of a small program's compile time is fixed


def check(most: int | None, case: Case) -> Outcome:
    """Return the outcome of the first sample that fails. Only `most` are tried, if it is given."""
    torch.set_num_threads(1)
    entry, tried = entries()[case.entry], list[Sample]()
    untraceable = None  # which is no reason to leave the other samples out
    with warnings.catch_warnings(action="ignore"):
        samples = samples_of(entry, getattr(torch, case.dtype), most)
        try:
            while batch := list(islice(samples, _BATCH)):
                tried += batch
                for outcome in _outcomes(entry, batch):
                    if outcome.status == Status.UNTRACEABLE:
                        untraceable = untraceable or outcome
                    elif outcome.status != Status.PASS:
                        return outcome
        except NoReference as error:
            return Outcome(Status.UNTRACEABLE, str(error))
    if untraceable or not tried:
        return untraceable or Outcome(Status.UNTRACEABLE, "it has no samples")
    if unrepeatable := sum(not sample.is_repeatable for sample in tried):
        return Outcome(Status.UNREPEATABLE, f"{unrepeatable} of {len(tried)} samples")
    return Outcome(Status.PASS, f"{len(tried)} samples")


def _outcomes(entry: Any, batch: Sequence[Sample]) -> Iterator[Outcome]:
    """Yield one for the batch, or one per sample where it is not clear which of them failed."""
    together = classify(partial(_compare, entry, batch))
    if together.status in (Status.ERROR, Status.UNTRACEABLE):
        for sample in batch:
            own = classify(partial(_compare, entry, [sample]))
            yield replace(own, detail=f"{own.detail} in {sample}")
    yield together


def _compare(entry: Any, batch: Sequence[Sample]) -> Outcome:
    if not any(sample.expected for sample in batch):
        return Outcome(Status.PASS)
    try:
        traced = trace(batch)
    except Untraceable as error:
        return Outcome(Status.UNTRACEABLE, str(error))
    inputs = [x for sample in batch for x in sample.inputs()]
    model = strop.compile(traced, fallback=False, threads=1)
    returned = model(*inputs)
    results = iter([returned] if torch.is_tensor(returned) else returned)
    for sample in batch:
        for number, expected in enumerate(sample.expected):
            if found := _difference(entry, next(results), expected, sample.is_repeatable):
                return Outcome(Status.DIFFERENT, f"output {number}: {found} in {sample}")
    if _is_specialized_on_floats(model, inputs):
        return Outcome(Status.FOLDED, "specialized on the data in a float input")
    return Outcome(Status.PASS)


def _difference(entry: Any, actual: Any, expected: torch.Tensor, is_repeatable: bool) -> str:
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"got {Brief(actual)}, expected {Brief(expected)}"
    if not is_repeatable:
        return ""
    a, b = (
        (x.double() if x.is_floating_point() else x).numpy(force=True) for x in (actual, expected)
    )
    return difference(a, b, *tolerances(entry, expected.dtype))


def _is_specialized_on_floats(model: Any, inputs: Sequence[torch.Tensor]) -> bool:
    """An integer may be a size or an axis, but a float is data."""
    compiled = [variant for variants in model._every_variants() for variant in variants.compiled]
    return any(inputs[n].is_floating_point() for variant in compiled for n in variant.values)
