"""Execution providers, which stand for strop's targets."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from strop.errors import DeviceError, warn
from strop.runtime.gpu import driver
from strop.runtime.gpu.installed import is_installed

CPU = "CPUExecutionProvider"
_KINDS = {
    "CUDAExecutionProvider": "cuda",
    "MIGraphXExecutionProvider": "rocm",
    "ROCMExecutionProvider": "rocm",
    CPU: "cpu",
    "OpenCLExecutionProvider": "opencl",  # after the CPU's, as it is not known to be faster
}
_OPENVINO = "OpenVINOExecutionProvider"  # ONNX Runtime's way to Intel's GPUs
_SWITCHES = {"1": True, "True": True, "true": True, "0": False, "False": False, "false": False}

Providers: TypeAlias = str | Sequence[str | tuple[str, Mapping[Any, Any]]] | None
ProviderOptions: TypeAlias = Sequence[Mapping[Any, Any]] | None


def get_all_providers() -> list[str]:
    """Return the providers that stand for a target of strop, in the order to prefer them in."""
    return list(_KINDS)


def get_available_providers() -> list[str]:
    """Return those of `get_all_providers()` whose drivers this machine has.

    It starts no driver, so the process may still fork.
    """
    return [name for name, kind in _KINDS.items() if name == CPU or is_installed(kind)]


def get_device() -> str:
    """Return "GPU" if this machine has one that strop can use, and else "CPU"."""
    return "CPU" if get_available_providers()[0] == CPU else "GPU"


def usable(providers: Providers, options: ProviderOptions) -> dict[str, dict[str, str]]:
    """Return the providers to try in turn, with their options. The CPU's is always among them."""
    entries: Sequence[Any] = [providers] if isinstance(providers, str) else providers or ()
    if not isinstance(entries, Sequence):
        raise ValueError(f"providers must be a sequence, not {providers!r}")
    if entries and options:
        if len(options) != len(entries):
            raise ValueError("providers and provider_options must have the same length")
        entries = list(zip(entries, options, strict=True))
    chosen: dict[str, dict[str, str]] = {}
    for entry in entries:
        match (entry, {}) if isinstance(entry, str) else entry:
            case str(name), Mapping() as given:
                texts = {str(key): str(value) for key, value in given.items()}
                if problem := _problem(name, texts):
                    warn(f"the provider {name!r} {problem}")
                else:
                    chosen.setdefault(name, texts)
            case _:
                raise ValueError(f"a provider is a name, or a name and a dict, not {entry!r}")
    chosen.setdefault(CPU, {})
    return chosen


def compile_options(name: str, options: Mapping[str, str]) -> dict[str, Any]:
    """Return the options of `strop.compile` that a provider stands for. Only CUDA's has TF32."""
    if name == CPU:
        return {"target": "cpu"}
    (kind, number), use_tf32 = _device(name, options), options.get("use_tf32", "1")
    if kind == "cuda" and use_tf32 not in _SWITCHES:
        raise ValueError(f"use_tf32 must be 0 or 1, not {use_tf32!r}")
    precision = "tf32" if kind == "cuda" and _SWITCHES[use_tf32] else "float32"
    return {"target": f"{kind}:{number}", "precision": precision}


def _intel_gpu(name: str, options: Mapping[str, str]) -> re.Match[str] | None:
    chosen = options.get("device_type", "") if name == _OPENVINO else ""
    return re.fullmatch(r"GPU(?:\.([0-9]{1,4}))?", chosen)


def _device(name: str, options: Mapping[str, str]) -> tuple[str, int]:
    """OpenCL's devices are numbered with the GPUs first."""
    if found := _intel_gpu(name, options):
        return "opencl", int(found[1] or 0)
    if not re.fullmatch("[0-9]{1,4}", number := options.get("device_id", "0")):
        raise ValueError(f"device_id must be a GPU's number, not {number!r}")
    return _KINDS[name], int(number)


def _problem(name: str, options: Mapping[str, str]) -> str | None:
    """Say why a session cannot use the provider, if it cannot."""
    if name == CPU:
        return None
    if name not in _KINDS and not _intel_gpu(name, options):
        return "is not available"
    kind, number = _device(name, options)
    try:
        if not driver.real_device(kind, number).is_gpu and name == _OPENVINO:
            return f"is not available: OpenCL's device {number} is no GPU"
    except DeviceError as error:
        return f"is not available with the device_id {number}: {error.__cause__ or error}"
    return None
