"""onnxruntime's Python interface: `import strop.ort as onnxruntime`."""

from typing import NoReturn

from strop.errors import UnsupportedError
from strop.ort.options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from strop.ort.providers import get_all_providers, get_available_providers, get_device
from strop.ort.session import InferenceSession
from strop.ort.signature import ModelMetadata, NodeArg
from strop.ort.values import IOBinding, OrtValue

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]

__version__ = "1.32.0"  # of the interface, which callers compare with what they need


def get_version_string() -> str:
    """Return the version of onnxruntime whose interface this is, and not strop's own."""
    return __version__


def get_build_info() -> str:
    """Return a line that says that this is strop."""
    return f"strop, with the interface of onnxruntime {__version__}"


def set_seed(seed: int) -> NoReturn:
    """Raise `UnsupportedError`, as strop has no global seed."""
    raise UnsupportedError("there is no global seed; give the random operators a seed attribute")


def _ignore(*arguments: object, **keywords: object) -> None:
    """Do nothing: strop has no log, no telemetry and no libraries to load."""


set_default_logger_severity = set_default_logger_verbosity = preload_dlls = _ignore
disable_telemetry_events = enable_telemetry_events = _ignore
