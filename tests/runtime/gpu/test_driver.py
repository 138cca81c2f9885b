"""Finding a driver, and a device's memory."""

import ctypes
import gc
from contextlib import suppress

import numpy as np
import pytest

import strop
from strop.runtime.gpu import driver, linker, rocm, vendors
from tests.building import assert_close, randn
from tests.onnx_models import parse

MODEL = parse("(float[N, 8] x) => (float[N, 8] y) { y = Softmax(x) }")
X = randn(300, 8)
Y = np.exp(X) / np.exp(X).sum(1, keepdims=True)


def test_compiling_needs_no_gpu_and_calling_says_what_is_needed(gpu):
    with suppress(strop.DeviceError):
        driver.real_device(gpu["target"], None)
        pytest.skip("this machine has such a GPU: run pytest -m gpu")
    fast = strop.compile(MODEL, target=gpu["target"])
    assert ("sm_80" if gpu["target"] == "cuda" else "gfx90a") in fast.ir("asm")
    with pytest.raises(strop.DeviceError, match=r"needs an .* GPU.*(CUDA 12|ROCm 6.3).*emulate"):
        fast(X)


def test_the_arch_is_found_without_a_context(gpu, vendor):
    assert driver.present(gpu["target"]).arch == gpu["arch"].rstrip("a")
    assert not vendor.retained


@pytest.mark.parametrize("has_pools", [True, False])
def test_a_model_gives_all_back(gpu, vendor, has_pools):
    fast = strop.compile(MODEL, **gpu)
    for rows in (3, 300, 5):
        assert_close(fast(X[:rows]), Y[:rows])
    assert vendor.threshold == (2**64 - 1 if has_pools else None)
    del fast
    gc.collect()
    vendor.assert_clean()
    assert bool(vendor.calls["trim_pool"]) == has_pools


@pytest.mark.parametrize("has_pools", [True, False])
def test_no_memory_is_a_memory_error(gpu, vendor):
    fast = strop.compile(MODEL, **gpu)
    fast(X)
    vendor.refusals = dict.fromkeys(["allocate", "allocate_pooled"], vendors.OUT_OF_MEMORY)
    with pytest.raises(MemoryError, match=r"9,600 bytes on the GPU: \w+ failed with no memory"):
        fast(X)
    vendor.refusals = {}
    assert_close(fast(X), Y)


@pytest.mark.parametrize("gpu", [{"target": "rocm", "arch": "gfx942"}])
def test_an_old_rocm_is_refused(vendor):
    vendor.version = lambda result: setattr(ctypes.c_int.from_address(result), "value", 60241134)
    with pytest.raises(strop.DeviceError, match=r"ROCm 6.3 or later: this is HIP 6.2"):
        driver.real_device("rocm", None)


def test_pytorchs_copy_of_hip_comes_before_the_installations(tmp_path, monkeypatch):
    paths = [
        tmp_path / name / "lib/libamdhip64.so.7" for name in ("torch", "home", "_rocm_sdk_core")
    ]
    for path in paths:
        path.parent.mkdir(parents=True)
        path.write_bytes(bytes(8))
    monkeypatch.setattr(rocm, "package", lambda name: [tmp_path / name])
    monkeypatch.delenv("ROCM_PATH", raising=False)
    monkeypatch.setenv("ROCM_HOME", str(tmp_path / "home"))
    assert [x for x in rocm.runtimes() if str(tmp_path) in x] == [*map(str, paths)]
    mapped = np.memmap(paths[2], mode="r")  # as the loader maps one that the process has
    assert next(x for x in rocm.runtimes() if str(tmp_path) in x) == str(mapped.filename)


@pytest.mark.parametrize("place", ["home/llvm/bin", "_rocm_sdk_core/lib/llvm/bin"])
def test_the_linker_is_found_in_the_installation(place, tmp_path, monkeypatch):
    (tmp_path / place).mkdir(parents=True)
    (script := tmp_path / place / "ld.lld").write_text("#!/bin/sh\necho linked > kernels.hsaco\n")
    script.chmod(0o755)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delenv("ROCM_PATH", raising=False)
    monkeypatch.setenv("ROCM_HOME", str(tmp_path / "home"))
    assert linker.link(b"") == b"linked\n"
