"""Tell what a file is, so that the right reader gets it, or else an error can name it."""

import os
import re
import zipfile
from collections.abc import Collection
from contextlib import suppress
from enum import Enum
from io import BytesIO
from pathlib import Path, PurePath
from typing import IO

from strop.errors import ModelError


class FileType(Enum):
    """Each value follows "the file is" in a message."""

    ONNX = "an ONNX model, which strop.compile takes"
    ONNX_JSON = "an ONNX model in JSON, which strop.compile takes"
    ONNX_TEXT = "an ONNX model in text, which strop.compile takes"
    ONNX_TEXTPROTO = "an ONNX model in protobuf's text format, which strop.compile takes"
    STABLEHLO = "an MLIR module, which strop.compile takes"
    TORCHSCRIPT = "a TorchScript module, which strop.compile and torch.jit.load take"
    EXPORTED_PROGRAM = "a program from torch.export, which strop.compile takes"
    SAVED = "a .strop model, which is compiled already: strop.load takes it"

    EMPTY = "an empty file, which was truncated or never written"
    LFS_POINTER = "a Git LFS pointer: fetch the real file with `git lfs pull`"
    ANNEX_POINTER = "a git-annex pointer: fetch the real file with `git annex get`"
    WEB_PAGE = "an HTML or XML page: download the file itself, and not the page about it"
    CHECKPOINT = (
        "a checkpoint from torch.save, such as a state_dict, and has no graph: "
        "load it into its nn.Module, and compile that"
    )
    SAFETENSORS = (
        "in the safetensors format, and has weights but no graph: "
        "load it into its nn.Module, and compile that"
    )
    C_WEIGHTS = "the weights of a C library from export(), which only that library reads"
    PICKLE = "a pickle, which pickle.load reads"
    NUMPY = "a file of numpy arrays"
    GGUF = "a GGUF model: use an ONNX or PyTorch version of it"
    KERAS = "a Keras model or another HDF5 file: export the model to ONNX"
    TFLITE = "a TensorFlow Lite model: convert it to ONNX"
    ORT = "in ONNX Runtime's .ort format: use the ONNX model that it was made from"
    MACHINE_CODE = "an ELF object file, library or program"
    ARCHIVE = "a zip, tar or compressed archive: unpack it"
    TRUNCATED_ZIP = "a zip archive that is truncated or damaged"
    UTF16 = "text in UTF-16: save it as UTF-8"


ONNX_TYPES = FileType.ONNX, FileType.ONNX_JSON, FileType.ONNX_TEXT, FileType.ONNX_TEXTPROTO
PLACEHOLDERS = FileType.LFS_POINTER, FileType.ANNEX_POINTER, FileType.WEB_PAGE

_HEAD_BYTES = 1024
_ZIP = b"PK\x03\x04"
_TEXT = rb"(?:\xef\xbb\xbf)?\s*"
# How each type starts. The first that matches counts.
_SIGNATURES = {
    FileType.EMPTY: rb"\Z",
    FileType.SAFETENSORS: rb'.{4}\0{4}\{ *"',
    FileType.TFLITE: rb".{3}\0TFL3",
    FileType.ORT: rb".{3}\0ORTM",
    FileType.ONNX: rb"\x08[\x01-\x7f][\x12\x1a\x22\x28\x32\x3a\x42]",  # ir_version, and a field
    FileType.ONNX_JSON: _TEXT + rb'\{\s*"(?:ir_version|irVersion)"',
    FileType.ONNX_TEXT: _TEXT + rb"<\s*(?:ir_version|opset_import)\s*:",
    FileType.ONNX_TEXTPROTO: _TEXT + rb"ir_version\s*:",
    FileType.STABLEHLO: rb"ML\xefR|" + _TEXT + rb"(?:module[ {]|func\.func |#loc\d* = )",
    FileType.LFS_POINTER: _TEXT + rb"version https://git-lfs\.",
    FileType.ANNEX_POINTER: rb"/annex/objects/",
    FileType.WEB_PAGE: _TEXT + rb"(?:<!--.*?-->\s*)*+<(?i:!doctype|html|head|\?xml)\b",
    FileType.CHECKPOINT: rb"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46",  # from before it was a zip file
    FileType.C_WEIGHTS: rb"strop weights\n",
    FileType.PICKLE: rb"\x80[\x02-\x05]",
    FileType.NUMPY: rb"\x93NUMPY",
    FileType.GGUF: rb"GGUF",
    FileType.KERAS: rb"\x89HDF",
    FileType.MACHINE_CODE: rb"\x7fELF",
    FileType.ARCHIVE: rb"\x1f\x8b|BZh\d|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|.{257}ustar",
    FileType.UTF16: rb"\xff\xfe.\0|\xfe\xff\0",
}
# A member that each type of zip file has. The first that is there counts.
_MEMBERS = {
    FileType.SAVED: r"strop\.json",
    FileType.EXPORTED_PROGRAM: r"(?:[^/]*/)?(?:archive_format|serialized_exported_program\.json)",
    FileType.TORCHSCRIPT: r"[^/]*/constants\.pkl",
    FileType.CHECKPOINT: r"[^/]*/data\.pkl",
    FileType.KERAS: r"model\.weights\.h5",
    FileType.NUMPY: r".*\.npy",
}
_SUFFIXES = {
    **dict.fromkeys([".json", ".onnxjson"], FileType.ONNX_JSON),
    **dict.fromkeys([".onnxtext", ".onnxtxt"], FileType.ONNX_TEXT),
    **dict.fromkeys([".pbtxt", ".prototxt", ".textproto", ".txtpb"], FileType.ONNX_TEXTPROTO),
    **dict.fromkeys([".mlir", ".mlirbc"], FileType.STABLEHLO),
    **dict.fromkeys([".jit", ".pt", ".pth"], FileType.TORCHSCRIPT),
    ".pt2": FileType.EXPORTED_PROGRAM,
    ".strop": FileType.SAVED,
}


def identify(source: str | os.PathLike[str] | bytes) -> FileType | None:
    """Go by the content, and by the suffix if that says nothing, as when it is damaged."""
    if isinstance(source, bytes):
        return _of_content(BytesIO(source), None)
    named = _SUFFIXES.get(PurePath(source).suffix.lower())
    with suppress(OSError):  # its reader will report that
        if Path(source).is_file():
            with open(source, "rb") as file:
                return _of_content(file, named)
    return named


def require(
    source: str | os.PathLike[str] | bytes, accepted: Collection[FileType], verb: str
) -> FileType | None:
    """Return the type if it is accepted or unknown, and else raise an error that names it."""
    if (found := identify(source)) is None or found in accepted:
        return found
    raise ModelError(f"cannot {verb} {spelled(source)}: it is {found.value}")


def spelled(source: str | os.PathLike[str] | bytes) -> str:
    return "the given data" if isinstance(source, bytes) else repr(os.fspath(source))


def _of_content(file: IO[bytes], named: FileType | None) -> FileType | None:
    head = file.read(_HEAD_BYTES)
    if head.startswith(_ZIP):
        try:
            with zipfile.ZipFile(file) as archive:
                names = archive.namelist()
        except (zipfile.BadZipFile, NotImplementedError, OSError, OverflowError, ValueError):
            return named or FileType.TRUNCATED_ZIP
        held = (
            kind for kind, member in _MEMBERS.items() if any(re.fullmatch(member, n) for n in names)
        )
        return next(held, FileType.ARCHIVE)
    return next((kind for kind, start in _SIGNATURES.items() if re.match(start, head, re.S)), named)
