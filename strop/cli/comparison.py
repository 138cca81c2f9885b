"""`strop bench`."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from time import perf_counter
from typing import Any

import strop
from strop.frontends import open_source
from strop.report import table
from strop.runtime.pool import default_threads

from .inputs import as_arguments, gather, spell
from .measuring import difference, median_seconds

Run = Callable[[], Any]


def bench(model: Path, archive: Path | None, specs: Sequence[str], threads: int | None) -> None:
    threads = threads or default_threads()
    source = open_source(model)
    arrays = gather(source, archive, specs)
    inputs = as_arguments(source, arrays)
    types = {name: spell(x.dtype, x.shape) for name, x in arrays.items()}
    print(table(["input", "type"], ((name, types.get(name, "as exported")) for name in inputs)))

    start = perf_counter()
    fast = strop.compile(model, inputs, threads=threads)
    print(f"\nCompiled in {perf_counter() - start:.2f} s. Threads: {threads}.\n")
    # All of strop's timing comes first: the other runtime's idle threads would spin beside it.
    result, seconds = fast(**inputs), median_seconds(partial(fast, **inputs))
    print(fast.profile(**inputs), end="\n\n")

    name, runtime = _RUNTIMES[source.framework]
    rows, remark = [("strop", f"{seconds * 1e3:.4g}")], ""
    if source.framework == "onnx" and find_spec("onnxruntime") is None:
        remark = "onnxruntime is not installed, so there is nothing to compare with."
    else:
        try:
            with runtime(model, inputs, threads) as run:
                expected, theirs = run(), median_seconds(run)
        except Exception as error:  # neither runtime's errors share a narrower base
            remark = f"{name} cannot run this model, so there is nothing to compare with: {error}"
        else:
            rows.append((name, f"{theirs * 1e3:.4g}"))
            remark = (
                f"strop is {theirs / seconds:.2f} times as fast. The outputs differ by "
                f"{difference(result, expected):.1e} of their largest magnitude."
            )
    print(table(["runtime", "ms per call"], rows), remark, sep="\n\n")


@contextmanager
def _onnxruntime(model: Path, inputs: Mapping[str, Any], threads: int) -> Iterator[Run]:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    yield partial(session.run, None, inputs)


@contextmanager
def _pytorch(model: Path, inputs: Mapping[str, Any], threads: int) -> Iterator[Run]:
    import torch

    torch.set_num_threads(threads)
    with torch.no_grad():
        yield partial(open_source(model).original, **inputs)


_RUNTIMES = {"onnx": ("onnxruntime", _onnxruntime), "torch": ("PyTorch", _pytorch)}
