"""Time what it costs a compiled module to follow its source.

python -m benchmarks.following bert minilm
"""

import statistics
from collections.abc import Callable
from time import perf_counter
from typing import Annotated, Any

import torch
import typer

import strop
from benchmarks.workloads import WORKLOADS, Workload
from strop.runtime.report import table


def _seconds(call: Callable[[], object]) -> float:
    start = perf_counter()
    call()
    return perf_counter() - start


def _row(workload: Workload, is_traced: bool, threads: int, rounds: int) -> tuple[str, ...]:
    inputs, module = workload.inputs(), workload.module()
    source = torch.jit.trace(module, inputs) if is_traced else module
    fast: Any = strop.compile(source, threads=threads, fallback=False)
    compiling = _seconds(lambda: fast(*inputs))
    capture = fast._jit().capture
    graph, is_unchanged = capture.select(inputs, {})[0], capture.guard()

    def check() -> None:
        assert is_unchanged()
        graph.watch.refresh()

    def after_writing(weights: list[torch.Tensor]) -> float:
        for weight in weights:
            weight.data.mul_(0.999)
        return _seconds(lambda: fast(*inputs))

    # The checks follow a call, which has pushed what they read out of the caches.
    pairs = [(after_writing([]), _seconds(check)) for _ in range(rounds)]
    call, checks = map(statistics.median, zip(*pairs, strict=True))
    weights: list[torch.Tensor] = list(source.parameters())
    matrix = [x for x in weights if x.ndim > 1][-3:-2]
    one, every = (min(after_writing(each) for _ in range(3)) for each in (matrix, weights))
    assert fast.report.compilations == 1
    times = (f"{1e3 * seconds:.3g}" for seconds in (call, one, every))
    kind = "TorchScript" if is_traced else "nn.Module"
    return workload.name, kind, f"{checks / call:.2%}", *times, f"{compiling:.1f}"


@torch.no_grad()
def main(
    workloads: Annotated[list[str] | None, typer.Argument()] = None,
    threads: int = 2,
    rounds: int = 30,
) -> None:
    rows = [
        _row(WORKLOADS[name], is_traced, threads, rounds)
        for name in workloads or ["bert"]
        for is_traced in (False, True)
    ]
    columns = ["checks", "call ms", "one matrix changed", "all changed", "compile s"]
    print(table(["model", "source", *columns], rows))


if __name__ == "__main__":
    typer.run(main)
