import io
import json
import shutil
import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from strop import mhlo_builder as hlo
from strop.lowering import pipeline, target
from strop.lowering.host import parts
from strop.lowering.llvm import workers
from strop.runtime import archive
from strop.runtime.native.executable import Executable
from strop.runtime.program import is_joined, joined, objects_of
from tests.building import Compiled, build, randn

X = randn(40, 256)
WEIGHTS = [randn(a, b) / 16 for a, b in [(256, 576), (576, 640), (640, 704), (704, 8)]]


def network(x):
    for weight in WEIGHTS:
        x = hlo.tanh(x @ hlo.constant(weight))
    return x


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(parts, "_OPERATIONS", 1)
    monkeypatch.setattr(workers, "_BACKLOG", 0)


def test_a_small_program_is_one_object_file():
    assert Compiled(hlo.tanh, X).program.code.startswith(b"\x7fELF")


def test_parts_compute_what_one_module_does(monkeypatch):
    results = {}
    for operations in (1, 10**9):
        monkeypatch.setattr(parts, "_OPERATIONS", operations)
        compiled = Compiled(network, X)
        results[is_joined(compiled.program.code)] = compiled(X)
    np.testing.assert_array_equal(results[True], results[False])


def test_the_code_depends_on_neither_cores_nor_other_threads(small_parts):
    def code(cores):
        program = pipeline.lower(build(network, X), target.host(), cores=cores)
        return program.code, program.preparation.code

    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(code, [2, 3])) == [code(1)] * 2


def test_a_saved_program_of_parts_has_version_3(small_parts):
    compiled = Compiled(network, X)
    entry = archive.Entry(compiled.program, {}, False, None)
    archive.write(archive.Archive("test", [[entry]]), file := io.BytesIO())
    assert json.loads(zipfile.ZipFile(file).read("strop.json"))["version"] == 3
    loaded = Executable(archive.read(file.getvalue()).segments[0][0].program, 1)
    np.testing.assert_array_equal(loaded.run(loaded.plan((X.shape,)), [X])[0], compiled(X))


def test_a_linkable_program_stays_one_module(small_parts):
    text = pipeline.lower(build(network, X), target.host(), linkable=True).code.decode()
    assert text.count("\ndefine ") - text.count("\ndefine internal ") == 2


@pytest.mark.skipif(not shutil.which("ar"), reason="needs binutils")
def test_ar_reads_joined_objects(tmp_path):
    objects = [b"odd", b"even", b"", b"!"]
    (path := tmp_path / "code.a").write_bytes(code := joined(objects))
    assert list(objects_of(code)) == objects
    assert subprocess.check_output(["ar", "p", path]) == b"".join(objects)
