"""`strop.compile`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from strop.axes import parse_dynamic
from strop.errors import DeviceError, InputError, StropError, UnsupportedError
from strop.frontends import is_onnx, open_source
from strop.frontends.source import Source
from strop.lowering import target as targets
from strop.mhlo_builder import bfloat16
from strop.model import OnnxModel
from strop.runtime.gpu.driver import real_device
from strop.runtime.pool import MOST_THREADS, default_threads
from strop.variants import Variants


def compile(
    source: Any,
    example_inputs: Any = None,
    *,
    dynamic: Any = None,
    target: str = "cpu",
    arch: str | None = None,
    threads: int | None = None,
    precision: str | None = None,
    fallback: bool = False,
    outputs: Sequence[str] | None = None,
) -> Any:
    """Compile a model, and return a callable that gives the same answers.

    Args:
        source: A TorchScript module or function, an `onnx.ModelProto`, or the path of either.
        example_inputs: A tuple, or a mapping by name. Where they are needed and absent, the first
            call compiles.
        dynamic: Per input, by position or name: `{axis: name}` frees an axis, and
            `{axis: 576}` pins it.
        target: "cpu", "cuda" or "rocm".
        arch: This machine's by default, or a name such as "x86-64-v3", "sm_90" or "gfx942".
        threads: By default the least of the CPU affinity, the container's quota and
            OMP_NUM_THREADS.
        precision: The model's own by default. On a GPU, "bfloat16" lets products and convolutions
            round their float32 operands.
        fallback: False: a model that cannot be compiled whole raises `UnsupportedError`.
        outputs: For ONNX, the names of the tensors to compute, inner ones included. The model
            then takes only the inputs that they need.
    """
    if fallback is not False:
        raise UnsupportedError("operators cannot be left in PyTorch; pass fallback=False")
    opened: Any = open_source(source) if outputs is None else _open_part(source, outputs)
    variants = variants_of(opened, dynamic, target, arch, threads, precision)
    if example_inputs is None:
        variants.compile_as_declared()
    else:
        variants.compile_for(variants.bind(*split_examples(example_inputs)))
    if opened.framework == "onnx":
        return OnnxModel(variants, opened.graph.outputs)
    from strop.torch_model import TorchModel

    return TorchModel(variants, opened.script)


def variants_of(
    source: Source,
    dynamic: Any,
    target: str,
    arch: str | None,
    threads: int | None,
    precision: str | None,
) -> Variants:
    """Check the options, and return what will compile the source with them."""
    if threads is not None and not (isinstance(threads, int) and 1 <= threads <= MOST_THREADS):
        raise StropError(f"threads must be an integer from 1 to {MOST_THREADS}, not {threads!r}")
    machine = _machine(target, arch, precision)
    devices = partial(real_device, target) if machine.gpu else None
    axes = parse_dynamic(dynamic, source.parameters)
    return Variants(source, axes, machine, threads or default_threads(), devices)


def _open_part(source: Any, outputs: Any) -> Source:
    if not is_onnx(source):
        raise UnsupportedError("only an ONNX model's outputs can be chosen")
    names = [outputs] if isinstance(outputs, str) else outputs
    if not (isinstance(names, Sequence) and names and all(isinstance(n, str) for n in names)):
        raise InputError(f"outputs must be a list of tensors' names, not {outputs!r}")
    from strop.frontends.onnx import OnnxSource

    return OnnxSource(Path(source) if isinstance(source, str | PathLike) else source, names)


def _machine(target: str, arch: str | None, precision: str | None) -> targets.Target:
    if target not in ("cpu", "cuda", "rocm"):
        raise UnsupportedError(f"the target {target!r} is not one of cpu, cuda, rocm")
    if precision not in (None, "bfloat16") or (precision and target == "cpu"):
        raise UnsupportedError(
            f"the precision {precision!r} is not supported on the target {target!r}"
        )
    if target == "cpu":
        return targets.host() if arch is None else targets.named(arch)
    present = None
    if arch is None:
        with suppress(DeviceError):  # compiling needs no GPU
            present = real_device(target, None).arch
    return replace(
        targets.with_gpu(target, arch, present), precision=bfloat16 if precision else None
    )


def split_examples(inputs: Any) -> tuple[tuple[Any, ...], Mapping[str, Any]]:
    """Return example inputs as a call's arguments and keywords."""
    if isinstance(inputs, Mapping):
        return (), inputs
    return (tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)), {}
