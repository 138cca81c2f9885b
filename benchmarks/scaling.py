"""Time what free sizes and a larger batch cost, from ONNX.

python -m benchmarks.scaling minilm lstm
"""

import statistics
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Annotated

import typer

import strop
from benchmarks.workloads import WORKLOADS, Workload, onnx_path
from strop.runtime.report import table

_MODELS = Path(__file__).parent.parent / "build" / "benchmarks"
_TIMES = 10


def _medians(calls: Sequence[Callable[[], object]], seconds: float) -> list[float]:
    """The calls take turns, so that a slow spell falls on all alike."""
    times: list[list[float]] = [[] for _ in calls]
    end = perf_counter() + seconds
    while perf_counter() < end or len(times[0]) < 3:
        for call, own in zip(calls, times, strict=True):
            call()  # fills the caches again
            start = perf_counter()
            call()
            own.append(perf_counter() - start)
    return [*map(statistics.median, times)]


def _row(workload: Workload, models: Path, threads: int, seconds: float) -> tuple[str, ...]:
    small = [x.numpy() for x in workload.inputs()]
    large = [x.numpy() for x in workload.inputs(batch=_TIMES * workload.sizes["batch"])]
    fixed, free = (
        strop.compile(onnx_path(workload, models, dynamic), small, threads=threads)
        for dynamic in (False, True)
    )
    with_fixed, with_free = _medians([partial(fixed, *small), partial(free, *small)], seconds)
    once, many = _medians([partial(free, *small), partial(free, *large)], seconds)
    return workload.name, f"{with_free / with_fixed:.2f}", f"{many / once:.1f}"


def main(
    workloads: Annotated[list[str] | None, typer.Argument()] = None,
    threads: int = 2,
    seconds: float = 3.0,
    models: Path = _MODELS,
) -> None:
    rows = [_row(WORKLOADS[name], models, threads, seconds) for name in workloads or WORKLOADS]
    print(table(["model", "free / fixed", f"{_TIMES} times the batch"], rows))


if __name__ == "__main__":
    typer.run(main)
