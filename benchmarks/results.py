"""What was measured, how the engines compare, and the table that shows it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Literal

from benchmarks.engines import is_strop

_MB = 1e6


@dataclass(frozen=True)
class Result:
    """One engine on one workload. A ratio above 1 means that this engine is the faster."""

    engine: str
    status: Literal["ok", "wrong", "refused", "failed", "absent"] = "ok"
    reason: str = ""
    seconds: float | None = None
    difference: float | None = None
    compile_seconds: float | None = None
    peak_bytes: int | None = None
    running_bytes: int | None = None
    growth_bytes: int | None = None
    ratio_to_onnxruntime: float | None = None
    ratio_to_best_peer: float | None = None
    share_of_peak: float | None = None


@dataclass(frozen=True)
class Comparison:
    """Every engine on one workload."""

    workload: str
    sizes: Mapping[str, int]
    weight_bytes: int
    multiply_adds: int
    results: Sequence[Result]

    @property
    def strop_failed(self) -> bool:
        return any(is_strop(r.engine) and r.status in ("wrong", "failed") for r in self.results)

    def rated(self, peak: float | None) -> "Comparison":
        """Fill in the ratios. A wrong answer gets none, and sets no mark for the others."""
        times = {r.engine: r.seconds for r in self.results if r.status == "ok" and r.seconds}
        peers = {engine: time for engine, time in times.items() if not is_strop(engine)}
        onnxruntime = [time for engine, time in peers.items() if engine.startswith("onnxruntime")]

        def rate(result: Result) -> Result:
            if (time := times.get(result.engine)) is None:
                return result
            return replace(
                result,
                ratio_to_onnxruntime=min(onnxruntime) / time if onnxruntime else None,
                ratio_to_best_peer=min(peers.values()) / time if peers else None,
                share_of_peak=self.multiply_adds / time / peak if peak else None,
            )

        return replace(self, results=list(map(rate, self.results)))

    def __str__(self) -> str:
        from strop.runtime.report import (
            table,  # not above: the engines' processes import this module
        )

        sizes = ", ".join(f"{axis} {size}" for axis, size in self.sizes.items())
        title = (
            f"{self.workload} ({sizes}): {self.weight_bytes / _MB:.3g} MB of weights, "
            f"{self.multiply_adds:,} multiply-adds"
        )
        reasons = [f"{r.engine} {r.status}: {r.reason}" for r in self.results if r.reason]
        return "\n".join([title, table(_HEADINGS, map(_row, self.results)), *reasons])


@dataclass(frozen=True)
class Setting:
    """The machine, and the options that hold for every workload."""

    cpu: str
    gpu: str | None
    threads: int
    free: bool
    precision: str | None
    has_bfloat16: bool  # the CPU's instructions
    multiply_adds_per_second: float | None

    def __str__(self) -> str:
        peak = self.multiply_adds_per_second
        parts = [
            self.gpu,
            self.cpu,
            f"{self.threads} thread{'s' * (self.threads > 1)}",
            peak and f"a float32 peak of {2 * peak / 1e9:.0f} GFLOP/s",
            self.precision or "float32",
            f"{'free' if self.free else 'fixed'} sizes",
        ]
        text = ", ".join(part for part in parts if isinstance(part, str)) + "."
        if self.precision and not (self.gpu or self.has_bfloat16):
            text += " This CPU has no bf16 instructions, so their speed is not measured."
        return text


def to_json(setting: Setting, comparisons: Sequence[Comparison]) -> str:
    return json.dumps({**asdict(setting), "workloads": list(map(asdict, comparisons))}, indent=2)


def from_json(text: str) -> tuple[Setting, list[Comparison]]:
    run = json.loads(text)
    comparisons = [
        Comparison(**each | {"results": [Result(**result) for result in each["results"]]})
        for each in run.pop("workloads")
    ]
    return Setting(**run), comparisons


_HEADINGS = [
    *("engine", "status", "ms", "vs ORT", "vs best", "of peak"),
    *("difference", "compile s", "peak MB", "running MB", "growth MB"),
]


def cell(value: float | None, style: str, unit: float = 1) -> str:
    return "" if value is None else format(value / unit, style)


def _row(result: Result) -> list[str]:
    return [
        result.engine,
        result.status,
        cell(result.seconds, ".4g", unit=1e-3),
        cell(result.ratio_to_onnxruntime, ".2f"),
        cell(result.ratio_to_best_peer, ".2f"),
        cell(result.share_of_peak, ".0%"),
        cell(result.difference, ".1e"),
        cell(result.compile_seconds, ".2f"),
        cell(result.peak_bytes, ".0f", unit=_MB),
        cell(result.running_bytes, ".0f", unit=_MB),
        cell(result.growth_bytes, ".0f", unit=_MB),
    ]
