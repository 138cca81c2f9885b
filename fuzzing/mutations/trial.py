"""Compile or load one sample and call it, with little memory and time."""

import faulthandler
import math
import resource
import signal
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import strop
from conformance.outcomes import Outcome, Status

from .protos import parts
from .samples import ONNX, SAVED, Sample

MEMORY = 2**30  # bytes of address space, beyond what the compiler starts with
CPU_SECONDS = 20
ENDLESS = "endless"
_LOOP_SECONDS = 2
_MOST_ELEMENTS = 2**20  # of an argument


def capped(sample: Sample) -> Outcome:
    """Try the sample in a worker process, which ends if it takes too long."""
    _cap_memory()
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    try:
        return attempt(sample)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


@cache
def _cap_memory() -> None:
    import strop.frontends.onnx
    import strop.lowering.pipeline  # noqa: F401

    faulthandler.enable()
    faulthandler.register(signal.SIGPROF, chain=True)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + MEMORY, used + MEMORY))


def attempt(sample: Sample) -> Outcome:
    """Return a pass or a refusal. Any other exception is a fault, and goes on."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, content in sample.files.items():
            (folder / file).write_bytes(content)
        try:
            if SAVED in sample.files:
                return _load(folder / SAVED, sample.arguments)
            return _compile(folder / ONNX, sample.arguments)
        except strop.StropError as error:
            return Outcome(Status.REFUSED, type(error).__name__)


def _load(path: Path, arguments: Sequence[Any]) -> Outcome:
    loaded = strop.load(path, threads=1)
    str([loaded, loaded.input_names, loaded.output_names, str(loaded.report)])
    loaded(*arguments)
    loaded.run(None, dict(zip(loaded.input_names, arguments, strict=False)))
    return Outcome(Status.PASS)


def _compile(path: Path, examples: Sequence[Any]) -> Outcome:
    fast = strop.compile(path, threads=1)
    model = onnx.load(path, load_external_data=False)
    weights = {tensor.name for tensor in model.graph.initializer}
    arguments = [
        _fitted(info.type, examples[n] if n < len(examples) else None)
        for n, info in enumerate(model.graph.input)
        if info.name not in weights
    ]
    has_loop = any(node.op_type == "Loop" for node in parts(model, onnx.NodeProto))
    try:
        with _interrupted_after(_LOOP_SECONDS) if has_loop else nullcontext():
            fast(*arguments)
    except KeyboardInterrupt:
        # A model may ask for a loop with no end. Ctrl-C has stopped it, and a bounded one must end.
        _bound_loops(model)
        path.write_bytes(model.SerializeToString())
        strop.compile(path, threads=1)(*arguments)
        return Outcome(Status.PASS, ENDLESS)
    return Outcome(Status.PASS)


def _bound_loops(model: onnx.ModelProto) -> None:
    most = onnx.numpy_helper.from_array(np.array(3, np.int64))
    for number, graph in enumerate(list(parts(model, onnx.GraphProto | onnx.FunctionProto))):
        name = f"the bound in graph {number}"
        for node in graph.node:
            if node.op_type == "Loop":
                node.input[:1] = [name]
        graph.node.append(onnx.helper.make_node("Constant", [], [name], value=most))


@contextmanager
def _interrupted_after(seconds: float) -> Iterator[None]:
    timer = threading.Timer(seconds, signal.pthread_kill, (threading.get_ident(), signal.SIGINT))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, before)


def _fitted(declared: onnx.TypeProto, example: Any) -> Any:
    """Return the example's values in the declared type and shape, if that can be done."""
    if declared.HasField("optional_type") and example is not None:
        return _fitted(declared.optional_type.elem_type, example)
    if declared.HasField("sequence_type") and isinstance(example, list):
        return [_fitted(declared.sequence_type.elem_type, x) for x in example]
    tensor = declared.tensor_type
    if not isinstance(example, np.ndarray) or not tensor.HasField("shape"):
        return example
    given = dict(enumerate(example.shape))
    shape = [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else given.get(axis, 2)
        for axis, dim in enumerate(tensor.shape.dim)
    ]
    if math.prod(filter(None, shape)) > _MOST_ELEMENTS:
        return example
    with np.errstate(all="ignore"):
        values = np.resize(example, shape)
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        return values if values.dtype == dtype else values.astype(np.float64).astype(dtype)
