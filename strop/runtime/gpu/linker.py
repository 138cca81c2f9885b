"""Link an AMD object file into the code object that HIP loads."""

import os
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from strop.errors import DeviceError


def link(image: bytes) -> bytes:
    rocm = Path(os.environ.get("ROCM_PATH", "/opt/rocm"), "llvm", "bin")
    folders = os.pathsep.join([str(rocm), *os.get_exec_path()])
    if not (linker := shutil.which("ld.lld", path=folders)):
        raise DeviceError(f"AMD kernels need the linker ld.lld, in {rocm} or on the PATH")
    with TemporaryDirectory() as folder:
        Path(folder, "kernels.o").write_bytes(image)
        command = [linker, "-shared", "--no-undefined", "kernels.o", "-o", "kernels.hsaco"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise DeviceError(f"{linker} could not link the kernels: {done.stderr}")
        return Path(folder, "kernels.hsaco").read_bytes()
