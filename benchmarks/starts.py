"""Time a PyTorch module's first result in new processes, with an empty cache and a filled one.

python -m benchmarks.starts bert
"""

import os
import subprocess
import sys
from tempfile import TemporaryDirectory

import typer

from strop.runtime.report import table

_WAYS = {
    "strop.compile": "import strop; strop.compile(module, inputs)(*inputs)",
    "torch.compile, strop": "torch.compile(module, backend='strop')(*inputs)",
    "torch.compile, eager": "torch.compile(module, backend='eager')(*inputs)",
}
# The clock starts when the user has the module and its inputs, and before strop is imported.
_PROCESS = """
import time, torch
from benchmarks.workloads import WORKLOADS
module, inputs = WORKLOADS[{name!r}].module(), WORKLOADS[{name!r}].inputs()
wall, cpu = time.perf_counter(), time.process_time()
{statement}
print(time.perf_counter() - wall, time.process_time() - cpu)
"""


def _seconds(name: str, statement: str, cache: str) -> tuple[float, float]:
    """Return the time on the clock, and that of all threads together."""
    command = [sys.executable, "-c", _PROCESS.format(name=name, statement=statement)]
    # An installed package has its bytecode, so a checkout may keep that too.
    settings = {**os.environ, "STROP_CACHE": cache, "PYTHONDONTWRITEBYTECODE": ""}
    printed = subprocess.run(command, check=True, env=settings, stdout=subprocess.PIPE).stdout
    wall, cpu = printed.split()[-2:]
    return float(wall), float(cpu)


def main(workloads: list[str], repeats: int = 3) -> None:
    """A warm start is the best of `repeats`. The eager backend's time is Dynamo's own."""
    rows = []
    for name in workloads:
        for way, statement in _WAYS.items():
            with TemporaryDirectory() as cache:
                cold, *warm = (_seconds(name, statement, cache) for _ in range(1 + repeats))
            rows.append((name, way, *(f"{t:.2f}" for t in (cold[0], *min(warm)))))
    print(table(["model", "way", "cold, s", "warm, s", "its CPU time, s"], rows))


if __name__ == "__main__":
    typer.run(main)
