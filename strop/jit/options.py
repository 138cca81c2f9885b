"""The options of compiling: example inputs, free axes, and the machine to compile for."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from typing import Any, NamedTuple, TypeAlias

from strop.errors import StropError
from strop.jit.cache.folder import Folder, open_folder
from strop.jit.cache.host import recall_host, recall_launcher
from strop.lowering import target as targets
from strop.lowering.target import Target
from strop.runtime.gpu import dlpack
from strop.runtime.gpu.device_inputs import on_device
from strop.runtime.gpu.driver import Device, Devices, is_present, present, real_device
from strop.runtime.native import cpu_features
from strop.runtime.native.pool import checked_threads
from strop.support.arrays import dtype_named
from strop.support.platforms import require_supported
from strop.support.pytree import found, leaves

_Axes: TypeAlias = Mapping[int, str | int] | None
Dynamic: TypeAlias = Sequence[_Axes] | Mapping[Any, _Axes] | None
Examples: TypeAlias = tuple[Sequence[Any], Mapping[str, Any]]  # by position and by name
_PRECISIONS = None, "float32", "tf32", "bfloat16"
_TF32 = frozenset({"products", "convolutions"})
_KINDS = {"sm_": "cuda", "gfx": "rocm", "spirv": "opencl"}  # by how an arch's name starts
_TARGET = re.compile("cpu|(cuda|rocm|opencl)(:[0-9]{1,4})?")


def split_examples(inputs: Any) -> Examples:
    """Take a tuple, a mapping by name or one input."""
    if isinstance(inputs, Mapping):
        return (), inputs
    return (tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)), {}


@dataclass(frozen=True)
class Gpu:
    """As a program's `Devices`, it takes the calls whose inputs are all in the host's memory."""

    kind: str
    number: int | None = None  # by default, the calling thread's current one

    def __call__(self, number: int | None) -> Device:
        return real_device(self.kind, self.number if number is None else number)

    @staticmethod
    def of_pytorch(number: int) -> Gpu:
        """PyTorch calls an AMD GPU "cuda" too."""
        return Gpu("rocm" if sys.modules["torch"].version.hip else "cuda", number)


def gpu_of(source: Any, examples: Examples | None) -> Gpu | None:
    """Return the GPU that the examples are on, or else a module's tensors."""
    torch, values = sys.modules.get("torch"), [*leaves(examples)]
    if torch and isinstance(module := getattr(source, "__self__", source), torch.nn.Module):
        values += [*module.parameters(), *module.buffers()]
    elif torch and isinstance(source, torch.export.ExportedProgram):
        values += found([source.example_inputs, source.state_dict], torch.Tensor)
    for x in values:
        if torch and isinstance(x, torch.Tensor):
            if x.is_cuda:
                return Gpu.of_pytorch(x.device.index)
        elif dlpack.is_on_gpu(x):
            code, number = x.__dlpack_device__()
            return Gpu(dlpack.KINDS[code], number)
    return None


class TargetOptions(NamedTuple):
    """What the user has said of the target. None leaves a choice to the model and its inputs."""

    kind: str | None = None
    number: int | None = None
    archs: tuple[str, ...] = ()
    precision: str | None = None
    blas: bool = False


@dataclass(frozen=True)
class Machine:
    """What programs are compiled for, and run on."""

    target: Target
    threads: int
    devices: Devices | None
    listed: Sequence[Target] = ()  # all that it is saved for, if those are several; the best first
    cache: Folder | None = None
    options: TargetOptions = field(default_factory=TargetOptions)

    def borrow(self, value: Any) -> dlpack.DeviceArray | None:
        """Return a tensor that is on the GPU as the programs take it, and else None."""
        return None if self.devices is None else on_device(value, self.devices)

    def beside(self, gpu: Gpu | None) -> Machine:
        """Return the machine for a model whose tensors are on this GPU, or on none."""
        chosen = _chosen(self.options, gpu)
        if chosen == self.devices or not isinstance(self.devices, Gpu | None):  # it is emulated
            return self
        return _machine(self.options, chosen, self.threads, self.cache)

    def with_tf32(self, operations: frozenset[str]) -> Machine:
        listed = tuple(replace(each, tf32=operations) for each in self.listed)
        return replace(self, target=replace(self.target, tf32=operations), listed=listed)


def machine_for(
    target: str | None,
    arch: str | Sequence[str] | None,
    threads: int | None,
    precision: str | None,
    cache_dir: str | PathLike[str] | None = None,
    gpu: Gpu | None = None,
    blas: bool = False,
) -> Machine:
    """Check the options, and return what they describe for a model that is on the `gpu`."""
    require_supported()
    if not isinstance(blas, bool):
        raise StropError(f"blas must be True or False, not {blas!r}")
    count, options = checked_threads(threads), _parsed(target, arch, precision)._replace(blas=blas)
    if cache := open_folder(cache_dir):
        recall_host(cache)
    return _machine(options, _chosen(options, gpu), count, cache)


def kind_of(arch: str) -> str:
    """Return the target that an arch is for."""
    return next((kind for prefix, kind in _KINDS.items() if arch.startswith(prefix)), "cpu")


def _parsed(target: Any, arch: Any, precision: Any) -> TargetOptions:
    names = tuple(arch) if isinstance(arch, list | tuple) else (arch,)
    if arch is not None and not (names and all(isinstance(name, str) for name in names)):
        raise StropError(f"arch must be a name or a list of names, not {arch!r}")
    if precision not in _PRECISIONS:
        raise StropError(f"the precision {precision!r} is not one of {_PRECISIONS}")
    archs = () if arch is None else tuple(dict.fromkeys(names))
    if target is None:
        return TargetOptions(kind_of(archs[0]) if archs else None, None, archs, precision)
    if not (isinstance(target, str) and _TARGET.fullmatch(target)):
        raise StropError(
            f"the target {target!r} is not cpu, cuda, rocm, opencl or a GPU such as cuda:1"
        )
    kind, _, number = target.partition(":")
    return TargetOptions(kind, int(number) if number else None, archs, precision)


def _chosen(options: TargetOptions, gpu: Gpu | None) -> Gpu | None:
    """Return the GPU to compile for, given the one that the model is on."""
    if options.kind is None or (gpu and options[:2] == (gpu.kind, None)):
        return gpu
    return None if options.kind == "cpu" else Gpu(options.kind, options.number)


def _machine(
    options: TargetOptions, gpu: Gpu | None, threads: int, cache: Folder | None
) -> Machine:
    if gpu and cache:
        recall_launcher(cache)
    listed = [_target(gpu, name, options.precision) for name in options.archs or [None]]
    listed = sorted((replace(each, blas=options.blas) for each in listed), key=targets.rank)
    described = next(filter(partial(_runs_on, gpu), listed), listed[0]) if listed[1:] else listed[0]
    if not options.archs:
        listed = sorted(targets.with_fallback(described), key=targets.rank)
    return Machine(described, threads, gpu, listed if listed[1:] else (), cache, options)


def _runs_on(gpu: Gpu | None, target: Target) -> bool:
    if gpu is None or target.gpu is None:
        return target.is_x86 == targets.host().is_x86 and not cpu_features.lacking(target.features)
    return is_present(gpu.kind, target.gpu.cpu, gpu.number)


def _target(gpu: Gpu | None, arch: str | None, precision: str | None) -> Target:
    rounding = dtype_named(precision) if precision == "bfloat16" else None
    if gpu is None:
        return replace(targets.host() if arch is None else targets.named(arch), precision=rounding)
    device = present(gpu.kind, gpu.number) if arch is None else None
    described = targets.with_gpu(gpu.kind, arch, device.arch if device else None)
    return replace(
        described, precision=rounding, tf32=_TF32 if precision == "tf32" else frozenset()
    )
