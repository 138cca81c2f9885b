"""Programs on a real OpenCL driver."""

import json
import os
import pickle
import re
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch

import strop
from strop import DeviceError, InputError, StropError, ort
from strop.runtime.gpu import opencl
from tests.building import Compiled, assert_close, gpu_options, randn
from tests.export.c.models import SELECTIONS, assert_same, dense, selecting

TOO_MUCH = "spirv-sg16-9999k"  # local memory


def printed(code, **environment):
    """Run code in a new process, where the driver starts before MLIR is loaded."""
    start = """import os, numpy as np, strop
path, x = "examples/classifier.onnxtxt", np.float32([[1, 1, 0]])
fast = strop.compile(path, target="opencl")
"""
    command, root = [sys.executable, "-c", start + code], Path(__file__).parents[3]
    options = {"env": os.environ | environment, "cwd": root, "timeout": 120}
    return subprocess.check_output(command, text=True, stderr=subprocess.STDOUT, **options)


def test_the_drivers_llvm_does_not_replace_ours(opencl_device, tmp_path):
    """From the cache, the driver starts before llvmlite too."""
    code = "print(fast(x), strop.compile(path, arch='x86-64-v2').ir('asm') > '')"
    for _ in range(2):
        assert printed(code, STROP_CACHE=str(tmp_path)) == "[[0.5 0.5]] True\n"


def test_the_device_says_what_to_compile_for(opencl_device):
    fast, x = strop.compile(dense(), target="opencl"), randn(7, 16)
    assert fast._machine.target.gpu.cpu == opencl_device.arch
    assert "OpExecutionMode" in fast.ir("asm") and "SubgroupSize 16" in fast.ir("asm")
    assert_close(fast(x), strop.compile(dense())(x))
    assert {0 < seconds < 9 for seconds in fast.profile(x).seconds} == {True}


def test_checks_loops_and_sizes_from_data(opencl_device):
    fast, reference = strop.compile(selecting(), target="opencl"), strop.compile(selecting())
    for inputs in SELECTIONS:
        with pytest.raises(InputError, match="77"):
            fast(randn(9), np.int64([1, 77]), np.int64(1))
        assert_same(fast(*inputs), reference(*inputs))


def test_variants_share_weights_that_go_to_the_device_once(opencl_device):
    layer = torch.nn.Linear(96, 80).requires_grad_(False)
    fast = strop.compile(layer, target="opencl")
    with patch.object(opencl_device, "copy", wraps=opencl_device.copy) as copy:
        for x in (torch.randn(3, 96), torch.randn(2, 3, 96)) * 3:
            torch.testing.assert_close(fast(x), layer(x))
    assert fast.report.compilations == 2
    assert sum(call.args[2] >= layer.weight.nbytes for call in copy.call_args_list) == 1


def test_threads_share_a_kernel(opencl_device):
    fast, reference = strop.compile(dense(), target="opencl"), strop.compile(dense())
    inputs = [randn(1 + n % 50, 16, seed=n) for n in range(400)]
    with ThreadPoolExecutor(4) as pool:
        for x, y in zip(inputs, pool.map(fast, inputs), strict=True):
            assert_close(y, reference(x))


def test_a_saved_model_takes_the_arch_that_the_device_runs(opencl_device, tmp_path):
    fast, x = strop.compile(dense(), arch=[TOO_MUCH, "spirv-sg32-32k"]), randn(3, 16)
    fast.save(path := tmp_path / "model.strop")
    assert json.loads(zipfile.ZipFile(path).read("strop.json"))["version"] == 5
    for model in (fast, strop.load(path), pickle.loads(pickle.dumps(fast))):
        assert_close(model(x), strop.compile(dense())(x))

    (unsuited := strop.compile(dense(), arch=TOO_MUCH)).save(path)
    for attempt in (lambda: unsuited(x), lambda: strop.load(path)):
        with pytest.raises(DeviceError, match=f"compiled for {TOO_MUCH}, but .* spirv-sg16"):
            attempt()


def test_the_drivers_failures_are_errors(opencl_device):
    with opencl_device.current():
        with pytest.raises(MemoryError, match="cannot allocate 281,474,976,710,656 bytes"):
            opencl_device.allocate(2**48, 0)
        options = gpu_options(opencl_device.arch)
        code = Compiled(lambda x: x + 1, randn(3), gpu=options).program.device
        with pytest.raises(DeviceError, match="clCreateKernel failed with the status -46"):
            opencl_device.load(code, ["absent"])
    with pytest.raises(DeviceError, match="'opencl:63' is no device that"):
        strop.compile(dense(), target="opencl:63")(randn(1, 16))


def test_without_a_driver_the_error_says_what_to_install(tmp_path):
    code = "try: fast(x)\nexcept strop.DeviceError as error: print(error)"
    hidden = {"OCL_ICD_VENDORS": str(tmp_path), "OCL_ICD_FILENAMES": ""}
    assert re.search("install intel-opencl-icd.*pocl-cpu", printed(code, **hidden))


def test_a_forked_child_gets_an_error_and_does_not_hang(opencl_device):
    code = """fast(x)
if os.fork() == 0:
    try: fast(x)
    except strop.DeviceError as error: print(error, flush=True)
    del fast
    __import__("gc").collect()
    os._exit(0)
os.wait()"""
    assert printed(code).splitlines() == [
        "using OpenCL failed with a process that was forked after OpenCL had started"
    ]


def test_there_is_no_vendors_blas():
    with pytest.raises(StropError, match="being compiled for OpenCL"):
        strop.compile(dense(), target="opencl", blas=True)


def test_providers(opencl_device, monkeypatch):
    model, feed = dense().SerializeToString(), {"x": randn(2, 16)}
    own, intels = "OpenCLExecutionProvider", ("OpenVINOExecutionProvider", {"device_type": "GPU"})
    assert ort.get_available_providers()[-2:] == ["CPUExecutionProvider", own]
    monkeypatch.setattr(type(opencl_device), "is_gpu", False)
    with pytest.warns(UserWarning, match="is no GPU"):
        on_cpu = ort.InferenceSession(model, providers=[intels])
    monkeypatch.setattr(type(opencl_device), "is_gpu", True)
    for provider, name in ((own, own), (intels, intels[0])):
        session = ort.InferenceSession(model, providers=[provider])
        assert session.get_providers() == [name, "CPUExecutionProvider"]
        assert session._model._machine.target.gpu.cpu == opencl_device.arch
        assert_same(session.run(None, feed), on_cpu.run(None, feed))


def test_our_numbers_and_functions_are_the_headers():
    vendors = Path(os.environ.get("OCL_ICD_VENDORS", "/etc/OpenCL/vendors"))
    folders = [x for x in (vendors / "../../../include/CL", Path("/usr/include/CL")) if x.is_dir()]
    if not folders:
        pytest.skip("needs OpenCL's headers")
    text = "".join((folders[0] / name).read_text() for name in ("cl.h", "cl_ext.h"))
    for name, number in (opencl.NUMBERS | opencl.STATUSES).items():
        defined = re.search(rf"#define {name} +(?:\(1 << (\d+)\)|(\S+))", text)
        assert number == (1 << int(defined[1]) if defined[1] else int(defined[2], 0)), name
    for name, (_, types) in (opencl.CORE_FUNCTIONS | opencl.USM_FUNCTIONS).items():
        parameters = re.search(rf"^{name}\(((?:[^()]|\([^()]*\))*)\)", text, re.MULTILINE)[1]
        declared = re.sub(r"\([^()]*\)", "", parameters).split(",")
        assert len(declared) == len(types.split(",")), name
