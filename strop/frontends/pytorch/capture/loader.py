"""Choose the frontend for a PyTorch model or file."""

from pathlib import Path
from typing import Any

import torch

from strop.support.filetypes import FileType, identify

from .base import Capture
from .torchscript import ScriptCapture


def capture(source: Any, dynamic: Any, trainable: bool) -> Capture:
    """If it is `trainable`, its parameters are inputs of the programs, and are not packed."""
    if isinstance(source, torch.export.ExportedProgram) or _is_exported_file(source):
        from .exported import ExportedCapture

        return ExportedCapture(source, dynamic, trainable)
    if isinstance(source, Path | torch.jit.ScriptModule | torch.jit.ScriptFunction):
        return ScriptCapture(source, dynamic, trainable)
    from .modules import ModuleCapture

    return ModuleCapture(source, dynamic, trainable)


def _is_exported_file(source: Any) -> bool:
    return isinstance(source, Path) and identify(source) is FileType.EXPORTED_PROGRAM
