"""What a compiled model tells of itself, as data that prints as tables."""

import os
import shutil
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from io import StringIO
from typing import Any

from strop.runtime.native.host import CallPlan
from strop.runtime.program import Kernel, Span
from strop.runtime.runner import Runner

_PLACES_SHOWN = 3
_WIDTH = 160  # where there is no terminal
_PROFILED_CALLS = 5


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Lay out rows as text. Nothing in them is read as markup."""
    if not find_spec("rich"):  # only the runtime is installed
        lines = ("\t".join(map(str, row)).replace("\n", "; ") for row in (headings, *rows))
        return "\n".join(lines)
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    laid_out = Table(
        *(Column(heading, overflow="fold") for heading in headings),
        box=box.SIMPLE_HEAD,
        show_edge=False,
    )
    for row in rows:
        laid_out.add_row(*(Text(str(cell)) for cell in row))
    text = StringIO()
    width = shutil.get_terminal_size().columns if os.isatty(1) else _WIDTH
    Console(file=text, width=width, force_jupyter=False, color_system=None).print(laid_out)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def _places(kernel: Kernel) -> str:
    more = len(kernel.places) - _PLACES_SHOWN
    return "\n".join([*kernel.places[:_PLACES_SHOWN], *[f"and {more} more"] * (more > 0)])


@dataclass(frozen=True)
class Fallback:
    """A node that PyTorch runs."""

    schema: str
    place: str
    reason: str


@dataclass(frozen=True, repr=False)
class Report:
    """The launches of the variant that was compiled last."""

    kernels: list[Kernel]
    compilations: int  # a program that came from a cache is none
    fallbacks: list[Fallback]
    segments: int  # the programs that the kernels are in

    def __repr__(self) -> str:
        if not self.segments and not self.fallbacks:
            return "Nothing is compiled yet. The first call will do it."
        rows = ((n, k.kind, k.result, _places(k)) for n, k in enumerate(self.kernels))
        distinct = len({kernel.name for kernel in self.kernels})
        summary = (
            f"launches: {len(self.kernels)}, distinct kernels: {distinct}, "
            f"compilations: {self.compilations}"
        )
        parts = [table(["#", "kind", "result", "source nodes"], rows), summary]
        if self.fallbacks:
            left = ((each.place, each.schema, each.reason) for each in self.fallbacks)
            parts += ["", table(["left in PyTorch", "schema", "reason"], left)]
            parts.append(f"fallbacks: {len(self.fallbacks)}, compiled segments: {self.segments}")
        return "\n".join(parts)


@dataclass(frozen=True, repr=False)
class Profile:
    """The median time of each launch."""

    kernels: list[Kernel]
    seconds: list[float]
    timeline: list[Span] = field(default_factory=list)  # one run of each program, end to end from 0

    def __repr__(self) -> str:
        total = sum(self.seconds)
        rows = (
            (
                n,
                f"{seconds * 1e3:.3f}",
                f"{seconds / (total or 1):.1%}",
                k.kind,
                k.result,
                _places(k),
            )
            for n, (k, seconds) in enumerate(zip(self.kernels, self.seconds, strict=True))
        )
        headings = ["#", "ms", "share", "kind", "result", "source nodes"]
        return f"{table(headings, rows)}\ntotal: {total * 1e3:.3f} ms"


def record(profile: Profile, runner: Runner, plan: CallPlan, arrays: Sequence[Any]) -> None:
    """Run a program a few times, and add it to the profile."""
    inputs, runs = runner.inputs(arrays), []
    for _ in range(_PROFILED_CALLS):
        spans = runner.executable.time_launches(plan, inputs)
        runs.append([0.0] * len(runner.program.kernels))
        for number, start, end in spans:
            runs[-1][number] += end - start
    if spans:
        first, timeline = len(profile.kernels), profile.timeline
        shift = (timeline[-1][2] if timeline else 0) - spans[0][1]
        timeline.extend((first + n, start + shift, end + shift) for n, start, end in spans)
    profile.kernels.extend(runner.program.kernels)
    profile.seconds.extend(statistics.median(times) for times in zip(*runs, strict=True))
