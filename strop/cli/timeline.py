"""A profile's launches in the Trace Event format, which Perfetto opens."""

import json
from pathlib import Path
from typing import Any

from strop.runtime.report import Profile
from strop.support.files import replacing

_TRACK = {"pid": 1, "tid": 1}
_MICROSECONDS = 1e6


def write_timeline(path: Path, profile: Profile, title: str) -> None:
    events: list[dict[str, Any]] = [
        {"ph": "M", "name": "process_name", "args": {"name": title}, **_TRACK},
        {"ph": "M", "name": "thread_name", "args": {"name": "launches"}, **_TRACK},
    ]
    for number, start, end in profile.timeline:
        kernel = profile.kernels[number]
        events.append(
            {
                "ph": "X",  # a span with its duration
                "name": f"{kernel.kind} {kernel.result}",
                "cat": kernel.kind,
                "ts": start * _MICROSECONDS,
                "dur": (end - start) * _MICROSECONDS,
                "args": {"launch": number, "kernel": kernel.name, "nodes": kernel.places},
                **_TRACK,
            }
        )
    with replacing(path) as file:
        file.write(json.dumps({"traceEvents": events}).encode())
