"""Time how long new processes take to be ready: with no cache, an empty one and a full one.

python -m benchmarks.caching minilm mobilenet_v2
"""

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
import typer

from benchmarks.workloads import WORKLOADS, onnx_path, traced
from strop.runtime.report import table

_MODELS = Path(__file__).parent.parent / "build" / "benchmarks"
# The clock starts when the user has the source and its inputs, and before strop is imported.
_PROCESS = """
import json, sys, time
import numpy as np
form, path, inputs, cache_dir = json.loads(sys.argv[1])
source, inputs = path, tuple(np.load(inputs).values())
if form != "ONNX file":
    import torch
    inputs = tuple(map(torch.from_numpy, inputs))
if form == "ScriptModule":
    source = torch.jit.load(path)
if form == "nn.Module":
    from benchmarks.workloads import WORKLOADS
    source = WORKLOADS[path].module()
start = time.perf_counter()
import strop
strop.compile(source, inputs, cache_dir=cache_dir)(*inputs)
print(time.perf_counter() - start)
"""


def _seconds(*arguments: str | None) -> float:
    command = [sys.executable, "-c", _PROCESS, json.dumps(arguments)]
    return float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split()[-1])


def main(workloads: list[str], models: Path = _MODELS) -> None:
    rows = []
    for name in workloads:
        workload = WORKLOADS[name]
        with TemporaryDirectory() as scratch:
            inputs, script = f"{scratch}/inputs.npz", f"{scratch}/model.pt"
            np.savez(inputs, *(x.numpy() for x in workload.inputs()))
            torch.jit.save(traced(workload), script)
            forms = {
                "ONNX file": str(onnx_path(workload, models)),
                "TorchScript file": script,
                "ScriptModule": script,
                "nn.Module": name,
            }
            for form, path in forms.items():
                folders = None, f"{scratch}/{form}", f"{scratch}/{form}"
                times = [_seconds(form, path, inputs, folder) for folder in folders]
                rows.append(
                    (name, form, *(f"{t:.2f}" for t in times), f"{times[2] / times[0]:.0%}")
                )
    print(table(["model", "source", "no cache, s", "empty, s", "full, s", "full / none"], rows))


if __name__ == "__main__":
    typer.run(main)
