"""Choose the frontend for a PyTorch model or file."""

import zipfile
from pathlib import Path
from typing import Any

import torch

from .capture import Capture
from .scripted import ScriptCapture


def capture(source: Any, dynamic: Any, is_live: bool = False) -> Capture:
    """If it `is_live`, its parameters are inputs of the programs, and no snapshot."""
    if isinstance(source, torch.export.ExportedProgram) or _is_exported_file(source):
        from .programs import ProgramCapture

        return ProgramCapture(source, dynamic, is_live)
    if isinstance(source, Path | torch.jit.ScriptModule | torch.jit.ScriptFunction):
        return ScriptCapture(source, dynamic, is_live)
    from .modules import ModuleCapture

    return ModuleCapture(source, dynamic, is_live)


def _is_exported_file(source: Any) -> bool:
    if not isinstance(source, Path):
        return False
    if not zipfile.is_zipfile(source):
        return source.suffix == ".pt2"
    with zipfile.ZipFile(source) as archive:
        return any(Path(name).name == "archive_format" for name in archive.namelist())
