import copy
import io
import pickle
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import strop
from strop.lowering.target import host, named
from strop.runtime import archive
from strop.runtime.saved import save
from strop.testing import emulate
from tests.export.reloading import reloaded
from tests.onnx_models import parse, randn

WEIGHT, X = randn(16, 24), randn(5, 16)
MODEL = parse("(float[N, 16] x) => (float[N, 24] y) { y = MatMul(x, w) }", w=WEIGHT)
on_x86 = pytest.mark.skipif(not host().triple.startswith("x86"), reason="it runs x86 code")


def check(model, x=X):
    assert_allclose(model(x), x @ WEIGHT, rtol=1e-4, atol=1e-5)


@pytest.fixture(scope="module")
def fast():
    return strop.compile(MODEL)


@pytest.fixture
def path(fast, tmp_path):
    fast.save(path := tmp_path / "model.strop")
    return path


def test_any_arrays_from_any_threads(path):
    loaded, frozen = strop.load(path, threads=2), X.copy()
    frozen.flags.writeable = False
    unaligned = np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(X.shape)
    inputs = [X, frozen, unaligned, np.asfortranarray(X), X[::-2], randn(300, 16)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda x: check(loaded, x), inputs * 20))


def test_report_and_profile(fast, path):
    loaded = strop.load(path)
    assert loaded.report.kernels == loaded.profile(X).kernels == fast.report.kernels
    assert "compilations: 0" in str(loaded.report)


def test_weights_outlive_a_save_over_them(path):
    loaded = strop.load(path)
    assert not any(x.flags.writeable for x in loaded._variants[0].runner.executable._constants)
    loaded.save(path)
    check(strop.load(path))
    strop.compile(parse("(float[1] x) => (y) { y = Relu(x) }")).save(path)
    check(loaded)


def test_pickles_and_copies(fast, path):
    pickles = [pickle.dumps(model) for model in (fast, strop.load(path))]
    path.unlink()
    for model in (*map(pickle.loads, pickles), copy.deepcopy(fast)):
        check(model)
    assert type(copy.deepcopy(fast)) is type(fast)


@on_x86
def test_the_best_arch_is_picked(tmp_path, monkeypatch):
    strop.compile(MODEL, arch=["x86-64-v3", "x86-64-v4"]).save(path := tmp_path / "model.strop")
    check(strop.load(path))

    def load_on(arch):
        present = dict.fromkeys(named(arch).features, True)
        monkeypatch.setattr(llvm, "get_host_cpu_features", lambda: present)
        return strop.load(path)

    for arch in ("x86-64-v4", "x86-64-v3"):
        assert load_on(arch)._variants[0].program.features == named(arch).features
    check(strop.load(path))
    strop.load(path).save(path)
    assert "avx512f" in load_on("x86-64-v4")._variants[0].program.features
    with pytest.raises(strop.DeviceError, match=r"lacks.*avx2"):
        load_on("x86-64-v2")


@on_x86
def test_another_kind_of_cpu():
    with pytest.raises(strop.DeviceError, match="aarch64"):
        reloaded(strop.compile(MODEL, arch="neoverse-n1"))


def test_a_gpu_target(gpu):
    check(emulate(reloaded(strop.compile(MODEL, **gpu))))


def test_what_is_no_saved_model(fast, path):
    (empty := path.with_name("empty")).touch()
    save(replace(fast._archive(), kind="torchscript"), path, 1)
    for wrong in (path.parent, path.with_name("missing"), empty, path, __file__):
        with pytest.raises(strop.ModelError, match=Path(wrong).name):
            strop.load(wrong)


def test_any_altered_byte_is_found(path):
    data = path.read_bytes()
    for position in [*range(80), *range(80, len(data), 23), *range(len(data) - 250, len(data))]:
        altered = bytearray(data)
        altered[position] ^= 1
        with pytest.raises(strop.ModelError):
            archive.read(altered)


def test_an_altered_member_with_a_new_crc_is_found(path):
    old = zipfile.ZipFile(io.BytesIO(path.read_bytes()))
    with zipfile.ZipFile(path, "w") as new:
        new.comment = old.comment
        for info in old.infolist():
            content = old.read(info)
            new.writestr(info, content[::-1] if info.filename == "blobs/0" else content)
    with pytest.raises(strop.ModelError, match="checksum"):
        strop.load(path)


@pytest.mark.parametrize(
    "change",
    [
        {"result": ["tensor", 1]},
        {"result": ["set", []]},
        {"arguments": {}},
        {"writes": 3},
        {"result": ["number", 0]},
        {"state": {"absent": ["constant", 1]}},
        {"writes": [[0, 1]]},
        {"limits": [[0, 2, 1, 9]]},
        {"limits": [[0, None, 1, 9]]},
    ],
)
def test_a_malformed_manifest(fast, path, change):
    whole = fast._archive()
    ((entry, *_),) = whole.segments
    broken = replace(entry, interface=entry.interface | change)
    for wrong in ({"segments": [[broken]]}, {"segments": [[]]}, {"model": None}):
        save(replace(whole, **wrong), path, 1)
        with pytest.raises(strop.ModelError):
            strop.load(path)


def test_more_names_than_outputs(fast, path):
    whole = fast._archive()
    save(replace(whole, model=whole.model | {"output_names": ["y", "z"]}), path, 1)
    with pytest.raises(strop.ModelError, match="other outputs"):
        strop.load(path)


def test_only_numpy_and_llvmlite_are_imported(path):
    program = f"""
import sys
sys.modules.update(dict.fromkeys(["ml_dtypes", "rich", "typer", "onnx", "torch", "torch_mlir"]))
import pickle, strop
model = pickle.loads(pickle.dumps(strop.load({str(path)!r})))
print(model([[1] * 16]).shape, model.report, model.profile([[1] * 16]))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.startswith("(1, 24)"), done.stderr


@on_x86
def test_version_1():
    """Every release must load this file. Never write it again."""
    loaded = strop.load(Path(__file__).with_name("version_1.strop"))
    x = np.float32([[1, -2, 3, 0], [0, 0, 0, 5], [1, 1, 1, 1]])
    y, nonzero, reshaped = loaded(x, shape=[6, 2])
    assert_array_equal(y, x @ np.arange(8, dtype=np.float32).reshape(4, 2), strict=True)
    assert_array_equal(nonzero, np.nonzero(x))
    assert_array_equal(reshaped, x.reshape(6, 2))
    assert loaded.metadata == {"format": "1"}
