"""Compile an entry's samples, and compare the results with eager PyTorch's."""

import warnings
from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import Any

import torch

import strop

from ..outcomes import Outcome, Status, classify, difference
from .cases import Case, entries
from .samples import Brief, Sample, samples_of, tolerances
from .tracing import Untraceable, trace

_BATCH = 32  # samples in a program: much of a small program's compile time is fixed


def check(most: int | None, case: Case) -> Outcome:
    """Return the outcome of the first sample that fails. Only `most` are tried, if it is given."""
    torch.set_num_threads(1)
    entry, count, unrepeatable = entries()[case.entry], 0, 0
    with warnings.catch_warnings(action="ignore"):
        samples = samples_of(entry, getattr(torch, case.dtype), most)
        while batch := list(islice(samples, _BATCH)):
            if (outcome := _first_failure(entry, batch)).status != Status.PASS:
                return outcome
            count += len(batch)
            unrepeatable += sum(not sample.is_repeatable for sample in batch)
    if not count:
        return Outcome(Status.UNTRACEABLE, "it has no samples")
    if unrepeatable:
        return Outcome(Status.UNREPEATABLE, f"{unrepeatable} of {count} samples")
    return Outcome(Status.PASS, f"{count} samples")


def _first_failure(entry: Any, batch: Sequence[Sample]) -> Outcome:
    outcome = classify(partial(_compare, entry, batch))
    if outcome.status == Status.ERROR:  # find the sample that it comes from
        for sample in batch:
            if (own := classify(partial(_compare, entry, [sample]))).status == Status.ERROR:
                return Outcome(Status.ERROR, f"{own.detail} in {sample}")
    return outcome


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
