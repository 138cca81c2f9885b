"""What a session compiles."""

from pathlib import Path
from typing import Any

from strop.errors import ModelError
from strop.frontends.serialized import Serialized
from strop.ort.options import WEIGHTS_FOLDER, SessionOptions
from strop.support import filetypes


def source_of(given: str | bytes, options: SessionOptions) -> Any:
    """Return the model unread, unless the options have something to add to it."""
    source = Path(given) if isinstance(given, str) else given
    filetypes.require(source, filetypes.ONNX_TYPES, "make an ONNX session of")
    home = source if isinstance(source, Path) else None
    if folder := options._entries.get(WEIGHTS_FOLDER):
        if not (home := Path(folder)).is_dir():
            raise ModelError(f"{WEIGHTS_FOLDER} is {folder!r}, which is not a folder")
    elif not (options._shared_weights or options._external_weights):
        return source if isinstance(source, Path) else Serialized(source)
    from strop.ort.initializers import filled

    return filled(source, home, options)
