"""Choose the frontend for a PyTorch model or file."""

from pathlib import Path
from typing import Any

import torch

from strop.errors import UnsupportedError

from .ir import Capture
from .scripted import ScriptCapture


def capture(source: Any, dynamic: Any) -> Capture:
    if not isinstance(source, Path | torch.jit.ScriptModule | torch.jit.ScriptFunction):
        raise UnsupportedError(
            "a plain nn.Module must go through torch.jit.trace or torch.jit.script first"
        )
    return ScriptCapture(source, dynamic)
