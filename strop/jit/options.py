"""The options of compiling: example inputs, free axes, and the machine to compile for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any, TypeAlias

from strop.errors import StropError
from strop.jit.cache.folder import Folder, open_folder
from strop.jit.cache.host import recall_host
from strop.lowering import target as targets
from strop.lowering.target import Target
from strop.runtime.gpu.driver import Devices, is_present, present_arch, real_device
from strop.runtime.native import cpu_features
from strop.runtime.native.pool import checked_threads
from strop.support.arrays import dtype_named
from strop.support.platforms import require_supported

if TYPE_CHECKING:
    from strop.runtime.gpu.dlpack import DeviceArray

_Axes: TypeAlias = Mapping[int, str | int] | None
Dynamic: TypeAlias = Sequence[_Axes] | Mapping[Any, _Axes] | None
Examples: TypeAlias = tuple[Sequence[Any], Mapping[str, Any]]  # by position and by name


def split_examples(inputs: Any) -> Examples:
    """Take a tuple, a mapping by name or one input."""
    if isinstance(inputs, Mapping):
        return (), inputs
    return (tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)), {}


@dataclass(frozen=True)
class Machine:
    """What programs are compiled for, and run on."""

    target: Target
    threads: int
    devices: Devices | None
    listed: Sequence[Target] = ()  # all that it is saved for, if those are several; the best first
    cache: Folder | None = None

    def borrow(self, value: Any) -> DeviceArray | None:
        """Return a tensor that is on the GPU as the programs take it, and else None."""
        if self.devices is None:
            return None
        from strop.runtime.gpu.device_inputs import on_device

        return on_device(value, self.devices)


def machine_for(
    target: str,
    arch: str | Sequence[str] | None,
    threads: int | None,
    precision: str | None,
    cache_dir: str | PathLike[str] | None = None,
) -> Machine:
    """Check the options, and return what they describe."""
    require_supported()
    count = checked_threads(threads)
    names: list[Any] = list(arch) if isinstance(arch, list | tuple) else [arch]
    if not names or not (arch is None or all(isinstance(name, str) for name in names)):
        raise StropError(f"arch must be a name or a list of names, not {arch!r}")
    if cache := open_folder(cache_dir):
        recall_host(cache)
    listed = [_target(target, name, precision) for name in dict.fromkeys(names)]
    listed.sort(key=targets.rank)
    described = next(filter(_runs_here, listed), listed[0]) if listed[1:] else listed[0]
    if arch is None:
        listed = sorted(targets.with_fallback(described), key=targets.rank)
    devices = partial(real_device, target) if described.gpu else None
    others = listed if listed[1:] else ()
    return Machine(described, count, devices, others, cache)


def _runs_here(target: targets.Target) -> bool:
    if target.gpu is None:
        return target.is_x86 == targets.host().is_x86 and not cpu_features.lacking(target.features)
    return is_present(target.gpu.kind, target.gpu.cpu)


def _target(target: str, arch: str | None, precision: str | None) -> targets.Target:
    if target not in ("cpu", "cuda", "rocm"):
        raise StropError(f"the target {target!r} is not one of cpu, cuda, rocm")
    if precision not in (None, "bfloat16"):
        raise StropError(f"the precision {precision!r} is not None or 'bfloat16'")
    rounding = dtype_named(precision) if precision else None
    if target == "cpu":
        return replace(targets.host() if arch is None else targets.named(arch), precision=rounding)
    present = present_arch(target) if arch is None else None
    return replace(targets.with_gpu(target, arch, present), precision=rounding)
