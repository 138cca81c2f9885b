"""Time per event in C++ on one thread, beside ONNX Runtime's C API.

micromamba create -y -p ort -c conda-forge onnxruntime-cpp
python -m benchmarks.c_api ort
"""

import argparse
import runpy
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from .machine import cpu_name
from .workloads import OPSET

EXAMPLE = Path(__file__).parents[1] / "examples" / "event_loop"


def measure(prefix: Path, folder: Path, events: int, arch: str | None) -> dict[str, list[float]]:
    """Return the median seconds per event of each model: strop's, and then ONNX Runtime's."""
    example = runpy.run_path(str(EXAMPLE / "prepare.py"))
    example["prepare"](folder, events, arch=arch)
    for name, source in example["models"]().items():
        axes = {f"input_{n}": each for n, each in enumerate(example["DYNAMIC"][name])}
        torch.onnx.export(
            source,
            example["event"](2, 10, 20)[name],
            folder / f"{name}.onnx",
            input_names=list(axes),
            output_names=[f"output_{n}" for n in range(len(axes))],
            dynamic_axes=axes,
            opset_version=OPSET,
            dynamo=False,
        )
    header, libraries = next(prefix.glob("include/**/onnxruntime_cxx_api.h")), prefix / "lib"
    command = [
        *("c++", "-std=c++17", "-O2", Path(__file__).with_suffix(".cpp"), "mlp.o", "gnn.o"),
        *("-I.", f"-I{EXAMPLE}", f"-I{header.parent}", "-o", "c_api"),
        *(f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lonnxruntime"),
    ]
    subprocess.run([*map(str, command)], cwd=folder, check=True)
    times: dict[str, list[float]] = {}
    for line in subprocess.check_output([folder / "c_api", folder], text=True).splitlines():
        name, _, seconds = line.split()
        times.setdefault(name, []).append(float(seconds))
    return times


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("prefix", type=Path, help="where onnxruntime-cpp is installed")
    parser.add_argument("--events", type=int, default=1000)
    parser.add_argument("--arch", help="by default this machine's")
    arguments = parser.parse_args()
    prefix = arguments.prefix.resolve()
    if not (found := sorted(prefix.glob("lib/libonnxruntime.so.*.*"))):
        parser.error(f"there is no lib/libonnxruntime.so in {prefix}")
    with TemporaryDirectory() as folder:
        times = measure(prefix, Path(folder), arguments.events, arguments.arch)
    version = found[-1].name.removeprefix("libonnxruntime.so.")
    print(f"Microseconds per event on one thread of {cpu_name()}\n")
    print(f"| Model | strop | ONNX Runtime {version} |\n|---|---|---|")
    for name, (ours, theirs) in times.items():
        print(f"| {name} | {ours * 1e6:.2f} | {theirs * 1e6:.2f} |")


if __name__ == "__main__":
    main()
