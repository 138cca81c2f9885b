"""Time new processes until their first result, with an empty cache and then a filled one.

python -m benchmarks.starts minilm mobilenet_v2
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import torch
import typer

from benchmarks.workloads import WORKLOADS, onnx_path, traced
from strop.runtime.report import table

_MODELS = Path(__file__).parent.parent / "build" / "benchmarks"
_ARRAYS = "inputs = tuple(np.load(f'{scratch}/inputs.npz').values())"
_TENSORS = f"{_ARRAYS}; import torch; inputs = tuple(map(torch.from_numpy, inputs))"
_MODULE = (
    f"{_TENSORS}; from benchmarks.workloads import WORKLOADS as all; module = all[name].module()"
)
_SESSION = """import {} as ort
options = ort.SessionOptions(); options.intra_op_num_threads = 2
session = ort.InferenceSession(path, options)
session.run(None, dict(zip([x.name for x in session.get_inputs()], inputs)))"""
_OPENVINO = """sys.modules['openvino_telemetry'] = None; import openvino
settings = dict(CACHE_DIR=cache, INFERENCE_NUM_THREADS=2, INFERENCE_PRECISION_HINT='f32')
openvino.Core().compile_model(path, 'CPU', settings)(inputs)"""
_COMPILE = "import strop; strop.compile({}, inputs, threads=2)(*inputs)"
# For each way, what the user has done before the clock starts, and what is timed.
_OF_ONNX = {
    "strop": (_ARRAYS, _SESSION.format("strop.ort")),
    "onnxruntime": (_ARRAYS, _SESSION.format("onnxruntime")),
    "openvino": (_ARRAYS, _OPENVINO),
}
_OF_PYTORCH = {
    "TorchScript file": (_TENSORS, _COMPILE.format("f'{scratch}/model.pt'")),
    "nn.Module": (_MODULE, _COMPILE.format("module")),
    "torch.compile": (_MODULE, "torch.compile(module, backend='strop')(*inputs)"),
    "Dynamo alone": (_MODULE, "torch.compile(module, backend='eager')(*inputs)"),
}
_PROCESS = """
import sys, time, numpy as np
name, path, scratch, cache = sys.argv[1:]
{}
start = time.perf_counter()
{}
peak = next(line.split()[1] for line in open('/proc/self/status') if line.startswith('VmHWM'))
print(time.perf_counter() - start, int(peak) / 1024)
"""


class Start(NamedTuple):
    seconds: float
    megabytes: float


def _start(way: tuple[str, str], name: str, path: Path, scratch: str, cache: str) -> Start:
    command = [sys.executable, "-c", _PROCESS.format(*way), name, str(path), scratch, cache]
    # An installed package has its bytecode, so a checkout may keep that too.
    settings = {"STROP_CACHE": cache, "PYTHONDONTWRITEBYTECODE": "", "ORT_DISABLE_TELEMETRY": "1"}
    done = subprocess.run(command, check=True, env=os.environ | settings, stdout=subprocess.PIPE)
    return Start(*map(float, done.stdout.split()[-2:]))


def main(
    workloads: list[str], pytorch: bool = False, repeats: int = 3, models: Path = _MODELS
) -> None:
    """Start from the ONNX file, or else from PyTorch. A warm start is the best of `repeats`."""
    rows = []
    for name in workloads:
        workload = WORKLOADS[name]
        with TemporaryDirectory() as scratch:
            np.savez(f"{scratch}/inputs.npz", *(x.numpy() for x in workload.inputs()))
            if pytorch:
                torch.jit.save(traced(workload), f"{scratch}/model.pt")
            path = Path() if pytorch else onnx_path(workload, models)
            for label, way in (_OF_PYTORCH if pytorch else _OF_ONNX).items():
                with TemporaryDirectory() as cache:
                    cold, *warm = (
                        _start(way, name, path, scratch, cache) for _ in range(1 + repeats)
                    )
                times = (f"{each.seconds:.2f}" for each in (cold, min(warm)))
                rows.append(
                    (name, label, *times, *(f"{x.megabytes:.0f}" for x in (cold, min(warm))))
                )
    print(table(["model", "way", "cold, s", "warm, s", "cold, MB", "warm, MB"], rows))


if __name__ == "__main__":
    typer.run(main)
