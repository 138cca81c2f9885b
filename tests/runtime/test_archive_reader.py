"""A loaded model does not depend on its file."""

import pickle
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import strop
from strop.runtime.saved import save
from tests.building import assert_close
from tests.cpus import V2, cpu, needs_v3
from tests.onnx_models import parse, randn

WEIGHT, X = randn(512, 1024), randn(5, 512)
MODEL = parse("(float[N, 512] x) => (y) { y = MatMul(x, w) }", w=WEIGHT)
pytestmark = needs_v3


@pytest.fixture(scope="module")
def fast():
    return strop.compile(MODEL, arch=["x86-64-v2", "x86-64-v3"])


def is_resident(x):
    """Return whether the page in the array's middle is in this process's memory."""
    with Path("/proc/self/pagemap").open("rb") as pages:
        pages.seek((x.ctypes.data + x.size // 2) // 4096 * 8)
        return bool(pages.read(8)[7] >> 7)


@pytest.mark.parametrize("has_disk", [True, False])
@pytest.mark.parametrize("share", [0, 1])
def test_writing_over_the_file_changes_nothing(fast, share, has_disk, tmp_path, monkeypatch):
    fast.save(path := tmp_path / "model.strop")
    if not has_disk:
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    loaded, content = strop.load(path), path.read_bytes()
    path.write_bytes(bytes(len(content) * share))
    assert_close(loaded(X), X @ WEIGHT)
    best, other = (entry.program.constants[0] for entry in loaded._saved.segments[0])
    assert (is_resident(best), is_resident(other)) == (True, not has_disk)
    loaded.save(path)
    assert path.read_bytes() == content
    with cpu(V2):
        assert_close(pickle.loads(pickle.dumps(loaded))(X), X @ WEIGHT)


def test_state_that_equals_another_archs_weight_is_kept(fast, tmp_path):
    save(fast._archive(), path := tmp_path / "model.strop", 1)
    saved = strop.load(path)._saved
    weight = saved.segments[0][1].program.constants[0]
    save(replace(saved, arrays=[weight]), path, 1)
    np.testing.assert_array_equal(strop.load(path)._saved.arrays[0], weight)
