"""A folder of models and inputs, and a way to run commands in it."""

import numpy as np
import pytest
import torch

from strop.cli import main
from strop.cli.measurements import median_seconds
from tests.cli.commands import save_onnx


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """Run a command in a folder of its own. Return its exit code and all that it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("strop.cli.bench.median_seconds", lambda f: median_seconds(f, 0))

    def run(command):
        with pytest.raises(SystemExit) as stop:
            main(command.split())
        return stop.value.code, "".join(capsys.readouterr())

    return run


class Scaled(torch.nn.Module):
    def forward(self, x, scale: float = 2.0):
        return torch.relu(x) * scale


@pytest.fixture(autouse=True)
def models(tmp_path):
    save_onnx(
        tmp_path / "lookup.onnx",
        """lookup (int64[batch] ids, float[batch, 2] x) => (float[batch, 2] y)
        <float[1, 2] table = {1, 2}> {
            rows = Gather(table, ids)
            sum = Add(rows, x)
            y = Add(sum, x)
        }""",
    )
    save_onnx(
        tmp_path / "custom.onnx",
        """custom (float[2] x) => (float[2] y) {
            picky = com.example.Picky(x)
            y = com.example.Absent(picky)
        }""",
    )
    torch.jit.script(Scaled()).save(tmp_path / "scaled.pt")
    np.savez(tmp_path / "in.npz", ids=[0, -1, 0], x=np.ones((3, 2), np.float32))
    np.savez(tmp_path / "half.npz", ids=[0])
    np.savez(tmp_path / "pickled.npz", ids=np.array([{}]))
    (tmp_path / "empty.strop").touch()
    (tmp_path / "damaged.strop").write_bytes(b"PK\3\4")
