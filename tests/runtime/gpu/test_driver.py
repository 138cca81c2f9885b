"""The drivers against their vendors' bindings, with the calls that need a GPU answered here.

Each call first goes to the real function. That converts its arguments, and so checks their number
and types, before it finds that the vendor's library is missing.
"""

import gc
import shutil
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pytest

import strop
from strop.lowering.target import with_gpu
from strop.runtime.gpu import driver
from strop.testing.emulator.device import emulated
from tests.building import assert_close, randn
from tests.onnx_models import parse

MODEL = parse("(float[N, 8] x) => (float[N, 8] y) { y = Softmax(x) }")


@pytest.fixture(autouse=True)
def _without_a_gpu(gpu):
    with suppress(strop.DeviceError):
        driver.real_device(gpu["target"], None)
        pytest.skip("this machine has such a GPU: run pytest -m gpu")
    yield
    driver._opened.cache_clear()


def test_compiling_needs_no_gpu_and_calling_says_what_to_install(gpu):
    fast = strop.compile(MODEL, target=gpu["target"])
    assert ("sm_80" if gpu["target"] == "cuda" else "gfx90a") in fast.ir("asm")
    package = "cuda-bindings" if gpu["target"] == "cuda" else "hip-python"
    with pytest.raises(strop.DeviceError, match=f"needs an .* GPU.*{package}.*emulate"):
        fast(randn(2, 8))


def cuda_answers(device):
    from cuda.bindings import driver as api

    attributes = {"MAJOR": 9, "MINOR": 0, "X": 2**31 - 1, "BLOCK": 1024, "OPTIN": 227 << 10}
    answers = {
        "cuDeviceGet": api.CUdevice,
        "cuDeviceGetAttribute": lambda which, _: attributes[which.name.rpartition("_")[2]],
        "cuCtxGetCurrent": lambda: api.CUcontext(0),
        "cuDevicePrimaryCtxRetain": lambda _: api.CUcontext(1),
        "cuModuleLoadData": lambda image: api.CUmodule(image.index(b".target sm_90")),
        "cuModuleGetFunction": lambda module, name: api.CUfunction(device.function(name)),
        "cuMemAllocAsync": lambda *arguments: api.CUdeviceptr(device.allocate(*arguments)),
        "cuMemcpyAsync": device.copy,
        "cuLaunchKernel": device.launch,
    }
    return api, api.CUresult, answers


def rocm_answers(device):
    from hip import hip as api
    from rocm.bindings.util.types import Pointer

    properties = SimpleNamespace(
        gcnArchName="gfx942:sramecc+:xnack-", maxGridSize=[2**31 - 1], sharedMemPerBlock=64 << 10
    )
    answers = {
        "hipGetDevice": lambda: 0,
        "hipGetDeviceProperties": lambda _: properties,
        "hipModuleLoadData": lambda image: Pointer(1 + image.index(b"\x7fELF")),
        "hipModuleGetFunction": lambda module, name: Pointer(device.function(name)),
        "hipMallocAsync": lambda *arguments: Pointer(device.allocate(*arguments)),
        "hipMemcpyAsync": lambda to, source, nbytes, kind, stream: device.copy(
            to, source, nbytes, stream
        ),
        "hipModuleLaunchKernel": device.launch,
    }
    return api, api.hipError_t, answers


class Behind:
    """The emulator, behind a vendor's functions."""

    def __init__(self, gpu, program):
        self.emulator, self.code, self.loaded = (
            emulated(with_gpu(*gpu.values()).gpu),
            program.device,
            [],
        )
        self.allocate, self.copy = self.emulator.allocate, self.emulator.copy

    def function(self, name):
        self.loaded.append(self.emulator.load(self.code, [name.decode()]))
        return len(self.loaded)

    def launch(self, function, blocks, y, z, threads, ty, tz, shared, stream, parameters, extra):
        assert (y, z, ty, tz) == (1, 1, 1, 1) and not extra
        size = driver.LaunchDimensions(blocks, threads, shared)
        self.emulator.launch(self.loaded[int(function) - 1][1][0], size, stream, parameters)


def test_a_call_through_the_vendors_bindings(gpu, monkeypatch):
    if gpu["target"] == "rocm" and not shutil.which("ld.lld"):
        pytest.skip("needs ld.lld")
    fast = strop.compile(MODEL, **gpu)
    device = Behind(gpu, fast._latest()[-1].program)
    api, statuses, answers = (cuda_answers if gpu["target"] == "cuda" else rocm_answers)(device)
    failing = set()

    class Bindings:
        def __getattr__(self, name):
            real = getattr(api, name)

            def call(*arguments):
                with pytest.raises((RuntimeError, OSError), match=r"dlopen|driver library"):
                    real(*arguments)
                return statuses(2 if name in failing else 0), answers.get(name, lambda *_: None)(
                    *arguments
                )

            return call

    name = "CudaDevice" if gpu["target"] == "cuda" else "HipDevice"
    monkeypatch.setattr(f"strop.runtime.gpu.{gpu['target']}.{name}.bindings", Bindings())
    x = randn(300, 8)
    assert_close(fast(x), np.exp(x) / np.exp(x).sum(1, keepdims=True))
    failing.update(["cuMemAllocAsync", "hipMallocAsync"])
    with pytest.raises(strop.DeviceError, match=r"(?i)AllocAsync failed with \w+out_?of_?memory"):
        fast(x)
    assert strop.compile(MODEL, target=gpu["target"])._machine.target.gpu.cpu == gpu["arch"]
    del fast
    gc.collect()  # while the bindings still answer
