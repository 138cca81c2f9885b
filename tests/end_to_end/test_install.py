"""Install the committed project into a new environment, which has no torch, and use it there."""

import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PROGRAM = """
import importlib.util, numpy, onnx, strop
assert importlib.util.find_spec("torch") is None and "site-packages" in strop.__file__
onnx.save(onnx.parser.parse_model('''<ir_version: 10, opset_import: ["": 17]>
    main (float[N, 3] x) => (float[N, N] y) { t = Transpose(x) y = MatMul(x, t) }'''), "m.onnx")
x = numpy.arange(3000, dtype="float32").reshape(1000, 3) % 7
assert (strop.compile("m.onnx")(x) == x @ x.T).all()
"""


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installed_elsewhere(origin, tmp_path):
    def run(*command):
        subprocess.run(command, cwd=tmp_path, check=True)

    requirement = f"git+{ROOT.as_uri()}"
    if origin == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", requirement)
        (requirement,) = tmp_path.glob("strop-*.whl")
    venv.create(tmp_path / "env", with_pip=True)
    programs = tmp_path / "env" / "bin"
    run(programs / "pip", "install", "--quiet", requirement)
    run(programs / "python", "-c", PROGRAM)
    run(programs / "strop", "inspect", "m.onnx")
    run(programs / "strop", "bench", "m.onnx")


@pytest.mark.slow
def test_only_the_runtime(tmp_path):
    """The commands are those of docs/shipping.md."""
    venv.create(tmp_path / "env", with_pip=True)
    pip, python = (tmp_path / "env" / "bin" / name for name in ("pip", "python"))
    sample = ROOT / "tests" / "runtime" / "version_1.strop"
    program = f"""
import strop
assert "site-packages" in strop.__file__
assert strop.load({str(sample)!r})([[1, 1, 1, 1]], [2, 2])[0].tolist() == [[12, 16]]
"""
    for command in (
        [pip, "install", "--quiet", "numpy", "llvmlite>=0.50,<0.51"],
        [pip, "install", "--quiet", "--no-deps", f"git+{ROOT.as_uri()}"],
        [python, "-c", program],
    ):
        subprocess.run(command, cwd=tmp_path, check=True)
