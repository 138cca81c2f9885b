"""Compile PyTorch, ONNX and StableHLO models to native code.

Public are the names in `__all__` and the modules `ort`, `onnx_backend`, `dynamo` and `torchscript`.
The other modules may change in any release.
"""

import time
from importlib import import_module
from typing import TYPE_CHECKING, Any

from strop.errors import (
    DeviceError,
    InputError,
    ModelError,
    StropError,
    UnsupportedError,
    compiling,
)
from strop.support.locks import fork_waits
from strop.support.platforms import require_supported

if TYPE_CHECKING:
    from strop import mhlo_builder, testing
    from strop.api import compile
    from strop.converters.registry import converter, current_node
    from strop.frontends import node_schema_str
    from strop.models.composed import compose
    from strop.models.composed.gradients import vjp
    from strop.runtime.saved import load

__all__ = [
    "DeviceError",
    "InputError",
    "ModelError",
    "StropError",
    "UnsupportedError",
    "compile",
    "compose",
    "converter",
    "current_node",
    "load",
    "mhlo_builder",
    "node_schema_str",
    "testing",
    "vjp",
]

_IMPORTED_AT = time.time_ns()  # a cache distrusts the code that changes later

# Loaded on first use, so that the runtime can be imported without the compiler.
_HOMES = {
    "compile": "strop.api",
    "compose": "strop.models.composed",
    "converter": "strop.converters.registry",
    "current_node": "strop.converters.registry",
    "load": "strop.runtime.saved",
    "node_schema_str": "strop.frontends",
    "vjp": "strop.models.composed.gradients",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'strop' has no attribute {name!r}")
    try:
        with fork_waits(), compiling():
            module = import_module(_HOMES.get(name, f"strop.{name}"))
    except Exception:
        require_supported()  # if that is the cause, it is the better message
        raise
    return getattr(module, name) if name in _HOMES else module


def __dir__() -> list[str]:
    return __all__
