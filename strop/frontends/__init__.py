"""Walk a source graph, look each node's schema up in the registry, and call the converter."""

import os
import sys
from inspect import isroutine
from operator import attrgetter
from pathlib import Path
from typing import Any

from strop.errors import ModelError, UnsupportedError
from strop.support import filetypes
from strop.support.filetypes import FileType

from .serialized import Serialized

_MODELS = ("nn.Module", "jit.ScriptFunction", "export.ExportedProgram")
_PYTORCH_FILES = FileType.TORCHSCRIPT, FileType.EXPORTED_PROGRAM
_FILES = *filetypes.ONNX_TYPES, FileType.STABLEHLO, *_PYTORCH_FILES


def is_stablehlo(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) and _type_of(source) is FileType.STABLEHLO


def is_onnx(source: Any) -> bool:
    if isinstance(source, str | os.PathLike):
        return _type_of(source) in filetypes.ONNX_TYPES
    return isinstance(source, Serialized) or _is_instance(source, "onnx", "ModelProto")


def _type_of(path: str | os.PathLike[str]) -> FileType:
    """Raise if no frontend reads it. Protobuf has no signature, so an unknown file may be ONNX."""
    return filetypes.require(path, _FILES, "compile") or FileType.ONNX


def open_source(source: Any, dynamic: Any = None, trainable: bool = False) -> Any:
    """Return a `Source` or PyTorch's `Capture` for a model or a file, importing no more."""
    if isinstance(source, str | os.PathLike):
        source = Path(source)
        if not source.is_file():
            raise ModelError(f"there is no file {str(source)!r}")
    elif _is_instance(source, f"{__name__}.pytorch.capture.dynamo", "DynamoCapture"):
        return source
    elif not (is_onnx(source) or isroutine(source) or _is_instance(source, "torch", *_MODELS)):
        raise ModelError(
            f"cannot compile a {type(source).__name__}: "
            "give an nn.Module, a function, an ExportedProgram, an onnx.ModelProto, "
            "or the path of an ONNX, TorchScript, .pt2 or StableHLO file"
        )
    if is_onnx(source):
        from .onnx import OnnxSource

        return OnnxSource(source)
    if is_stablehlo(source):
        from .stablehlo import StablehloSource

        return StablehloSource(source)
    try:
        from .pytorch.capture.loader import capture
    except ModuleNotFoundError as error:
        raise UnsupportedError(
            f"the model needs PyTorch, strop's extra 'torch': {error}"
        ) from error
    return capture(source, dynamic, trainable)


def node_schema_str(node: Any) -> str:
    """Return the key for `strop.converter` of a TorchScript, FX or ONNX node."""
    if _is_instance(node, "onnx", "NodeProto"):
        from .onnx.graph import operator_key

        return operator_key(node)
    if _is_instance(node, "torch", "Node"):
        from .pytorch.importers.torchscript import schema_text

        return schema_text(node)
    if _is_instance(node, "torch", "fx.Node"):
        from .pytorch.importers import fx

        return fx.schema_text(node)
    raise ModelError(f"a {type(node).__name__} is not a TorchScript, FX or ONNX node")


def _is_instance(value: Any, framework: str, *classes: str) -> bool:
    """A framework that nobody has imported made no values."""
    module = sys.modules.get(framework)
    return module is not None and any(
        isinstance(value, attrgetter(name)(module)) for name in classes
    )
