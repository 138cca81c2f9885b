"""Install the committed project into a new environment, which has no torch, and use it there."""

import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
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
