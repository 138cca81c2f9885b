"""A forward and backward pass of minilm with a classifier head: strop, eager and Inductor."""

import multiprocessing
import os
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Annotated, Any

import torch
import torch.nn.functional as F
import typer
from typer import Option

import strop
from benchmarks import machine
from benchmarks.worker import memory, reset_peak
from benchmarks.workloads import WORKLOADS
from strop.cli.measurements import median_seconds
from strop.runtime.report import table

_ENGINES: dict[str, Callable[[Any], Any]] = {
    "eager": lambda model: model,
    "inductor": lambda model: torch.compile(model, dynamic=False),
    "strop": lambda model: strop.compile(model, trainable=True, fallback=False),
}
_steps: list[Callable[[], None]] = []  # in an engine's process, its own


class Classifier(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.encoder, self.head = WORKLOADS["minilm"].module(), torch.nn.Linear(384, 4)
        self.requires_grad_().eval()  # dropout is off

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return self.head(self.encoder(ids, mask)[1])


def main(
    engines: Annotated[str, Option(help="Separated by commas.")] = ",".join(_ENGINES),
    batch: Annotated[int, Option(min=1)] = 8,
    sequence: Annotated[int, Option(min=1)] = 128,
    threads: Annotated[int, Option(min=1, help="For every engine.")] = 2,
    rounds: Annotated[int, Option(min=1, help="The best round's median counts.")] = 3,
) -> None:
    """Time the engines in turns, each in a process of its own."""
    if unknown := set(engines.split(",")) - _ENGINES.keys():
        raise typer.BadParameter(f"{unknown.pop()!r} is not one of {', '.join(_ENGINES)}")
    with ExitStack() as stack:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = stack.enter_context(TemporaryDirectory())
        spawn = multiprocessing.get_context("spawn")
        pools = {e: stack.enter_context(ProcessPoolExecutor(1, spawn)) for e in engines.split(",")}
        loaded = {
            e: p.submit(_load, e, batch, sequence, threads).result() for e, p in pools.items()
        }
        runs = [
            {e: pool.submit(_time).result() for e, pool in pools.items()} for _ in range(rounds)
        ]
    seconds = {engine: min(run[engine] for run in runs) for engine in pools}
    rows = (
        [
            e,
            f"{seconds[e] * 1e3:.1f}",
            f"{next(iter(seconds.values())) / seconds[e]:.2f}",
            *loaded[e],
        ]
        for e in pools
    )
    print(f"{machine.cpu_name()}, threads: {threads}, batch {batch}, sequence {sequence}")
    headings = ["engine", "ms", "vs first", "gradient norm", "compile s", "peak MB", "growth MB"]
    print(table(headings, rows))


def _load(engine: str, batch: int, sequence: int, threads: int) -> list[str]:
    warnings.simplefilter("ignore")
    torch.set_num_threads(threads)
    model, inputs = Classifier(), WORKLOADS["minilm"].inputs(batch=batch, sequence=sequence)
    labels, start = torch.arange(batch) % 4, perf_counter()
    before = memory("VmRSS")
    compiled = _ENGINES[engine](model)

    def step() -> None:
        F.cross_entropy(compiled(*inputs), labels).backward()
        model.zero_grad()

    F.cross_entropy(compiled(*inputs), labels).backward()
    seconds = perf_counter() - start
    norm = torch.nn.utils.get_total_norm([x.grad for x in model.parameters() if x.grad is not None])
    model.zero_grad()
    reset_peak()
    for _ in range(3):
        step()
    _steps.append(step)
    peak = memory("VmHWM")
    return [f"{norm:.5g}", f"{seconds:.1f}", f"{peak / 1e6:.0f}", f"{(peak - before) / 1e6:.0f}"]


def _time() -> float:
    return median_seconds(_steps[0], 2)


if __name__ == "__main__":
    os.environ.update(TRANSFORMERS_VERBOSITY="error", HF_HUB_DISABLE_PROGRESS_BARS="1")
    typer.run(main)
