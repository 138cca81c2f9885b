import subprocess
import sys
from pathlib import Path

# Leave only single pages free, gigabytes apart, and link code that refers to its other sections.
SCATTERED = """
import ctypes, numpy as np
from strop import mhlo_builder as hlo
from strop.runtime.native.executable import Executable
from tests.building import Compiled

x = np.float32([1, 2, 3])
program = Compiled(lambda x: hlo.sin(x) * 3, x).program
libc, word = ctypes.CDLL(None), ctypes.c_int64
libc.mmap.restype, libc.mmap.argtypes, libc.munmap.argtypes = word, [word] * 6, [word] * 2
start = libc.mmap(0, 64 << 30, 0, 0x4022, -1, 0)  # private, anonymous and not reserved
while libc.mmap(0, 4096, 0, 0x4022, -1, 0) > start:
    pass
for n in range(1, 16):
    libc.munmap(start + (n << 32), 4096)
loaded = Executable(program, 1)
np.testing.assert_allclose(loaded.run(loaded.plan((x.shape,)), [x])[0], np.sin(x) * 3, 1e-6)
"""


def test_code_links_in_a_fragmented_address_space():
    subprocess.run([sys.executable, "-c", SCATTERED], cwd=Path(__file__).parents[3], check=True)
