"""Parse an ONNX model in any of the forms that onnx writes."""

from pathlib import Path

import onnx
from google.protobuf import json_format, text_format
from google.protobuf.message import DecodeError

from strop.errors import ModelError, UnsupportedError
from strop.support import filetypes
from strop.support.filetypes import FileType

TOO_DEEP = "the model's nesting is over protobuf's limit, which is about 30 subgraphs"
_INVALID = (
    DecodeError,
    json_format.ParseError,
    text_format.ParseError,
    onnx.parser.ParseError,
    RecursionError,
    RuntimeError,
    ValueError,
)


def parse(source: Path | bytes) -> onnx.ModelProto:
    """Return the model without the weights that are in other files."""
    form, name = filetypes.require(source, filetypes.ONNX_TYPES, "read"), filetypes.spelled(source)
    try:
        content = source if isinstance(source, bytes) else source.read_bytes()
        if form in (FileType.ONNX, None):
            return onnx.ModelProto.FromString(content)
        text = content.decode("utf-8-sig")
        if form is FileType.ONNX_TEXT:
            return onnx.parser.parse_model(text)
        parser = json_format if form is FileType.ONNX_JSON else text_format
        return parser.Parse(text, onnx.ModelProto())
    except _INVALID as error:
        if "MaxDepth" in str(error):
            raise UnsupportedError(TOO_DEEP) from None
        problem = f"{name} is truncated, damaged or not an ONNX model"
        raise ModelError(f"{problem}: {_reason(error)[:1000]}") from error
    except OSError as error:
        raise ModelError(f"cannot read {name}: {error}") from error


def _reason(error: Exception) -> str:
    is_bytes = isinstance(error, onnx.parser.ParseError)
    return error.args[0].decode(errors="replace") if is_bytes else str(error)
