"""Files as people have them: a sound one is read, and one of another type is named."""

import codecs
import gzip
import io
import pickle
import shutil

import numpy as np
import onnx
import pytest
import torch

import strop
import strop.ort
from strop import ModelError
from strop.cli import main
from strop.support.filetypes import FileType, identify
from tests.onnx_models import parse

X = np.float32([-1, 2])
MODEL = parse("(float[2] x) => (float[2] y) { y = Add(x, w) }", w=np.float32([2, 3]))
MLIR = """// It adds a constant.
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %w = stablehlo.constant dense<[2.0, 3.0]> : tensor<2xf32>
  %y = stablehlo.add %x, %w : tensor<2xf32>
  return %y : tensor<2xf32>
}
"""
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 1234\n".encode()
TEXT_FORMATS = ("textproto", "json", "onnxtxt")


def written(save, value, **options):
    save(value, file := io.BytesIO(), **options)
    return file.getvalue()


def as_on_windows(text):
    return codecs.BOM_UTF8 + text.replace(b"\n", b"\r\n")


def test_the_suffixes_are_onnxs_own():
    registry = onnx.serialization.registry
    for form in TEXT_FORMATS:
        found = identify(written(onnx.save, MODEL, format=form))
        assert {identify(f"m{x}") for x in registry.get(form).file_extensions} == {found}
    assert set(registry._serializers) == {"protobuf", *TEXT_FORMATS}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", TEXT_FORMATS)
def test_onnx_as_text(form, tmp_path):
    text, cache = written(onnx.save, MODEL, format=form), tmp_path / "cache"
    comment = b"" if form == "json" else b"# Only the suffix tells what this is.\n"
    for name, content in ((f"M.{form.upper()}", as_on_windows(comment + text)), ("m.onnx", text)):
        (path := tmp_path / name).write_bytes(content)
        assert strop.compile(path, cache_dir=cache)(X).tolist() == [1, 5]
    assert strop.ort.InferenceSession(text).run(None, {"x": X})[0].tolist() == [1, 5]
    path.write_bytes(text[: len(text) // 2])
    with pytest.raises(ModelError, match="truncated"):
        strop.compile(path)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("M.ONNX", MODEL.SerializeToString()),
        ("m.json", MODEL.SerializeToString()),
        ("M.MLIR", as_on_windows(MLIR.encode())),
        ("m.txt", MLIR.partition("\n")[2].encode()),
    ],
    ids=range(4),
)
def test_any_spelling_of_a_name(name, content, tmp_path):
    (path := tmp_path / name).write_bytes(content)
    assert strop.compile(path)(X).tolist() == [1, 5]


def test_pytorchs_files_under_any_name(tmp_path):
    x = torch.tensor(X)
    files = {
        "M.PT2": written(torch.export.save, torch.export.export(torch.nn.ReLU(), (x,))),
        "pytorch_model.bin": written(torch.jit.save, torch.jit.script(torch.nn.ReLU().eval())),
    }
    for name, content in files.items():
        (path := tmp_path / name).write_bytes(content)
        assert strop.compile(path, (x,))(x).tolist() == [0, 2]
        with pytest.raises(ModelError, match=r"torch.*strop\.compile"):
            strop.load(path)
        with pytest.raises(ModelError, match="torch"):
            strop.ort.InferenceSession(path)


STATE = torch.nn.Linear(2, 2).state_dict()
HEADER = b'{"w":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}}'
OTHERS = {
    "Git LFS": as_on_windows(POINTER),
    "git lfs pull": POINTER,
    "git-annex": b"/annex/objects/SHA256E-s1234--abc.onnx\n",
    "HTML": b"\n\n<!DOCTYPE html>\n<html><body>Sign in</body></html>",
    "XML": b'<?xml version="1.0"?><Error><Code>AccessDenied</Code></Error>',
    "empty": b"",
    "state_dict": written(torch.save, STATE),
    "checkpoint": written(torch.save, STATE, _use_new_zipfile_serialization=False),
    "safetensors": len(HEADER).to_bytes(8, "little") + HEADER + X.tobytes(),
    "pickle": pickle.dumps({"w": X}),
    "numpy": written(lambda x, file: np.savez(file, x), X),
    "GGUF": b"GGUF\3\0\0\0",
    "HDF5": b"\x89HDF\r\n\x1a\n",
    "TensorFlow Lite": b"\x1c\0\0\0TFL3",
    r"\.ort format": b"\x14\0\0\0ORTM",
    "unpack": gzip.compress(MODEL.SerializeToString()),
    "UTF-16": MLIR.encode("utf-16"),
}


@pytest.mark.parametrize("word", OTHERS)
def test_another_type_is_named_by_every_way_in(word, tmp_path):
    def cached(path):
        return strop.compile(path, cache_dir=tmp_path / "cache")

    for suffix in (".onnx", ".pt", ".pt2", ".mlir", ".strop", ".json", ""):
        (path := tmp_path / f"m{suffix}").write_bytes(OTHERS[word])
        for read in (strop.compile, cached, strop.load, strop.ort.InferenceSession):
            with pytest.raises(ModelError, match=f"m{suffix}': it is .*{word}"):
                read(path)
    with pytest.raises(ModelError, match=word):
        strop.ort.InferenceSession(OTHERS[word])


@pytest.mark.parametrize("command", ["inspect", "bench", "compile --emit llvm"])
def test_the_command_line_names_it_too(command, tmp_path, capsys):
    for name in ("m.onnx", "m.strop"):
        (path := tmp_path / name).write_bytes(POINTER)
        with pytest.raises(SystemExit):
            main([*command.split(), str(path)])
        assert "Git LFS pointer" in capsys.readouterr().err


def test_compile_and_load_point_to_each_other(tmp_path):
    onnx.save(MODEL, source := tmp_path / "m.onnx")
    strop.compile(source).save(saved := tmp_path / "m.strop")
    with pytest.raises(ModelError, match=r"ONNX model.*strop\.compile"):
        strop.load(source)
    assert strop.load(shutil.copy(saved, source))(X).tolist() == [1, 5]
    for path in (saved, source):
        for read in (strop.compile, strop.ort.InferenceSession):
            with pytest.raises(ModelError, match=r"strop\.load"):
                read(path)
    saved.write_bytes(saved.read_bytes()[:-30])
    assert identify(saved) is FileType.SAVED
