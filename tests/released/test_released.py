"""Files that commit c41de5f wrote. Every release must open them, so never write them again.

They are `strop.compile` of what `sources` has, with the default arch on an AMD Zen 3. So each lists
all of that CPU's features. They are opened here on a CPU that has only those of x86-64-v3.

opencl.strop is of format version 5, for the arch spirv-sg16-64k.
"""

import pickle
from pathlib import Path

import numpy as np
import pytest
import torch

import strop
import strop.torchscript
from strop.testing import emulate
from tests.building import assert_close, randn
from tests.cpus import V3, cpu, needs_v3
from tests.released.sources import WEIGHT, Accumulating

HERE, X = Path(__file__).parent, randn(5, 16)
pytestmark = needs_v3


@pytest.fixture(autouse=True)
def _haswell():
    with cpu(V3):
        yield


def opened(name):
    path = HERE / name
    if path.suffix == ".pickle":
        return pickle.loads(path.read_bytes())
    return torch.jit.load(path) if path.suffix == ".pt" else strop.load(path)


@pytest.mark.parametrize("name", ["onnx.strop", "onnx.pickle"])
def test_an_onnx_model(name):
    for model in (loaded := opened(name), pickle.loads(pickle.dumps(loaded))):
        assert_close(model(x=X), np.tanh(X @ WEIGHT))


@pytest.mark.parametrize("name", ["cuda.strop", "opencl.strop"])
def test_a_gpu_model(name):
    assert_close(emulate(opened(name))(X), np.tanh(X @ WEIGHT))


def test_spirv_on_a_driver(opencl_device):
    assert_close(opened("opencl.strop")(X), np.tanh(X @ WEIGHT))


@pytest.mark.parametrize("name", ["module.strop", "module.pickle", "module.pt"])
def test_a_pytorch_model(name):
    model, source, x = opened(name), Accumulating(), torch.tensor(X)
    for rows in (5, 2):
        y, total = model(x[:rows])
        assert isinstance(y, np.ndarray if name.endswith(".strop") else torch.Tensor)
        for actual, expected in zip((y, total), source(x[:rows]), strict=True):
            assert_close(np.asarray(actual), expected)


def test_a_result():
    result = opened("result.pickle")
    assert (result.pair.y.tolist(), result["pair"][1].tolist(), result[1]) == ([2, 4], [2, 3], 2)
