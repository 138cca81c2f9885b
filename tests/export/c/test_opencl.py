"""C libraries on a real OpenCL driver."""

import ctypes

import numpy as np
import pytest

import strop
from strop.runtime.gpu.opencl import NUMBERS
from tests.export.c.client import STRICT, Client, Failed, Word, example_output, printed_values, run
from tests.export.c.models import SELECTIONS, assert_same, dense, selecting
from tests.onnx_models import randn

LOADER = "libOpenCL.so.1"


def client_of(fast, folder):
    client = Client(fast, folder)
    for name in ("driver_name", "driver_path"):
        (ctypes.c_char * 4096).in_dll(client.library, name).value = LOADER.encode()
    return client


class Caller:
    """A program with a context and a queue of its own."""

    def __init__(self, device, is_out_of_order=False):
        self.device, self._library = device._handle, ctypes.CDLL(LOADER)
        self.context = self.call("clCreateContext", 0, 1, ctypes.byref(Word(self.device)), 0, 0, 0)
        properties = (Word * 3)(NUMBERS["CL_QUEUE_PROPERTIES"], is_out_of_order)
        arguments = self.context, self.device, properties, 0
        self.queue = self.call("clCreateCommandQueueWithProperties", *arguments)
        self._platform = device._attribute(NUMBERS["CL_DEVICE_PLATFORM"])

    def call(self, name, *arguments):
        if name.endswith("INTEL"):
            finder = "clGetExtensionFunctionAddressForPlatform"
            function = ctypes.CFUNCTYPE(Word)(self.call(finder, self._platform, name.encode()))
        else:
            (function := self._library[name]).restype = Word
        return function(*(Word(x) if isinstance(x, int) else x for x in arguments))

    def copy(self, destination, source, nbytes):
        if nbytes:
            self.call("clEnqueueMemcpyINTEL", self.queue, 1, destination, source, nbytes, 0, 0, 0)

    def words(self, x):
        memory = self.call(
            "clDeviceMemAllocINTEL", self.context, self.device, 0, x.nbytes + 1, 0, 0
        )
        self.copy(memory, x.ctypes.data, x.nbytes)
        return memory, *x.shape

    def fetched(self, view):
        self.copy((y := np.empty_like(view)).ctypes.data, view.ctypes.data, y.nbytes)
        return y


def test_the_example_takes_the_arch_that_the_device_runs(opencl_device, tmp_path):
    (fast := strop.compile(dense(), arch=["spirv-sg16-9999k", "spirv-sg32-32k"])).export(tmp_path)
    expected = fast(np.ones((2, 16), np.float32)).flat[:8]
    np.testing.assert_allclose(printed_values(example_output(tmp_path)), [expected], rtol=1e-6)
    run("c++", "-std=c++11", *STRICT, "-fsyntax-only", "-xc++", "example.c", cwd=tmp_path)


def test_a_session_on_the_first_device(opencl_device, tmp_path):
    fast, reference = strop.compile(selecting(), target="opencl"), strop.compile(selecting())
    with client_of(fast, tmp_path).open() as client:
        for inputs in SELECTIONS:
            assert_same(client(*inputs), reference(*inputs))
            with pytest.raises(Failed, match=r"INPUT_ERROR: .*77"):
                client(randn(9), np.int64([1, 77]), np.int64(1))


@pytest.mark.parametrize("is_out_of_order", [False, True])
def test_the_callers_queue_and_memory(opencl_device, is_out_of_order, tmp_path):
    fast, reference = strop.compile(selecting(), target="opencl"), strop.compile(selecting())
    client, caller = client_of(fast, tmp_path), Caller(opencl_device, is_out_of_order)
    client.model, client.session = Word(), Word()
    path = bytes(client.weights)
    client.call("model_load_for", path, Word(caller.queue), ctypes.byref(client.model))
    client.call("session_create", client.model, 1, ctypes.byref(client.session))
    with client:
        for inputs in SELECTIONS:
            words = [word for x in inputs for word in caller.words(np.asarray(x))]
            for foreign in (0, Caller(opencl_device).queue):
                with pytest.raises(Failed, match="INPUT_ERROR: the call got no queue of the"):
                    client.infer(*words, stream=foreign)
            views = client.infer(*words, stream=caller.queue)
            assert_same([*map(caller.fetched, views)], reference(*inputs))
            assert_same(client(*inputs), reference(*inputs))


def test_a_load_that_fails_says_why_and_keeps_nothing(opencl_device, tmp_path):
    fast = strop.compile(dense(), arch="spirv-sg16-9999k")
    client = client_of(fast, tmp_path / "unsuited")
    with pytest.raises(Failed, match=r"DEVICE_ERROR: .*lacks the subgroup, local memory"):
        client.load()
    assert client.counter("live").value == 0
    with pytest.raises(Failed, match=r"DEVICE_ERROR: .*install intel-opencl-icd.*no libOpenCL"):
        Client(fast, tmp_path / "no-loader").load()
