"""Put a compiled model's device code through the vendors' own tools."""

import re
import shutil
import subprocess
from importlib.metadata import files

import pytest

from strop.runtime.gpu.linker import link


def assert_accepted(fast, folder):
    """ptxas must assemble it with no spill in a contraction, or lld must link it."""
    code = fast._latest()[-1].program.device
    names = {kernel.name for kernel in fast.report.kernels}
    if code.kind == "rocm":
        if not shutil.which("ld.lld"):
            pytest.skip("needs ld.lld")
        linked = link(code.image)
        assert all(f"{name}.kd".encode() in linked for name in names)
        return
    (ptxas,) = (file.locate() for file in files("nvidia-cuda-nvcc") if file.name == "ptxas")
    (folder / "kernels.ptx").write_bytes(code.image)
    command = [ptxas, "--verbose", f"-arch={code.arch}", "kernels.ptx"]
    log = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stderr
    spills = dict(re.findall(r"Function properties for (\w+)\n.* (\d+) bytes spill stores", log))
    assert names <= spills.keys()
    assert {spills[name] for name in names if "contraction" in name} <= {"0"}, log
