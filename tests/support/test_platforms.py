"""An unsupported platform gets one error, from every way in."""

import io
import pickle
import subprocess
import sys

import pytest
import torch

import strop
import strop.onnx_backend
import strop.ort
from strop.cli import main
from tests.export.c.models import dense

MESSAGE = "strop runs only on 64-bit Linux"


@pytest.fixture(scope="module")
def ways_in(tmp_path_factory):
    fast = strop.compile(torch.jit.script(torch.nn.ReLU()), (x := torch.ones(2),))
    fast.save(path := tmp_path_factory.mktemp("saved") / "model.strop")
    pickles = [pickle.dumps(model) for model in (fast, strop.load(path))]
    torch.jit.save(fast.to_torchscript(), script := io.BytesIO())
    module = torch.jit.load(io.BytesIO(script.getvalue()))
    return [
        lambda: strop.compile(dense()),
        lambda: strop.compose(abs),
        lambda: strop.load(path),
        lambda: strop.load("missing.strop"),
        lambda: strop.ort.InferenceSession(dense().SerializeToString()),
        lambda: strop.onnx_backend.prepare(dense()),
        *(lambda data=data: pickle.loads(data) for data in pickles),
    ], lambda: module(x)


@pytest.mark.parametrize(
    ("name", "value", "shown"),
    [
        ("sys.platform", "win32", "win32"),
        ("sys.platform", "darwin", "darwin"),
        ("platform.machine", lambda: "riscv64", "riscv64"),
        ("sys.maxsize", 2**31 - 1, "32-bit"),
    ],
)
def test_every_way_in(ways_in, name, value, shown, monkeypatch, capsys):
    calls, torchscript = ways_in
    with monkeypatch.context() as patch:
        patch.setattr(name, value)
        for call in calls:
            with pytest.raises(strop.DeviceError, match=f"{MESSAGE}.*{shown}"):
                call()
        with pytest.raises(RuntimeError, match=MESSAGE):  # TorchScript raises its own types
            torchscript()
        with pytest.raises(SystemExit):
            main(["ops"])
    assert capsys.readouterr().err.startswith(f"error: {MESSAGE}")


def test_a_python_without_posix_or_mlir():
    code = f"""if True:
        import mmap, os, sys, llvmlite.binding, numpy
        del os.register_at_fork, os.fork, os.sched_getaffinity, os.fchmod, mmap.MAP_PRIVATE
        sys.platform, sys.modules["torch_mlir"] = "win32", None
        import strop
        for name in ("load", "compile", "compose", "vjp"):
            try:
                getattr(strop, name)("model")
            except strop.StropError as error:
                assert {MESSAGE!r} in str(error), error
            else:
                raise AssertionError(name)"""
    subprocess.run([sys.executable, "-c", code], check=True)
