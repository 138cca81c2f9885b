"""A stand-in for a vendor's driver, over the emulator. Work waits in its stream until a wait."""

import ctypes
import traceback
from importlib.metadata import files

import numpy as np

from strop.lowering import target
from strop.runtime.gpu.driver import LaunchDimensions, runs_on
from strop.runtime.gpu.linker import link
from strop.testing.emulator.device import emulated
from tests.export.c.client import HERE, Word, run

_FORWARD = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.POINTER(Word), ctypes.c_int)
_NAMES = {"cuda": b"libcuda.so.1", "rocm": b"libamdhip64.so.6"}
_NEED_CONTEXT = {"load", "unload", "allocate", "free", "copy", "launch", "new_stream", "wait"}
OUT_OF_MEMORY, NO_BINARY, CONTEXT = 2, 209, 77


def _give(address, value, kind=Word):
    kind.from_address(address).value = value


class Driver:
    def __init__(self, client, fast, arch, folder):
        """It plays a GPU of this arch for the client."""
        (header,) = (x.locate() for x in files("nvidia-cuda-runtime") if x.name == "cuda.h")
        options = "-shared", "-fPIC", "-Wno-int-conversion", f"-I{header.parent}"
        run("cc", *options, HERE / "driver.c", "-o", "driver.so", cwd=folder)
        gpu = target.with_gpu(fast._machine.target.gpu.kind, arch).gpu
        self.gpu, self.faults, self.refusals, self.calls = emulated(gpu), [], {}, []
        self.programs = [p for v in fast._all_variants()[0].compiled for p in v.programs()]
        self.held, self.contexts, self.queues, self.kernels = {}, [], {0: []}, [None]
        self._library, self._forward = ctypes.CDLL(folder / "driver.so"), _FORWARD(self._call)
        ctypes.c_void_p.in_dll(self._library, "forward").value = ctypes.cast(
            self._forward, ctypes.c_void_p
        ).value
        (ctypes.c_char * 64).in_dll(client.library, "driver_name").value = _NAMES[gpu.kind]
        (ctypes.c_char * 4096).in_dll(client.library, "driver_path").value = bytes(
            folder / "driver.so"
        )

    def assert_clean(self):
        assert (self.faults, self.held, self.contexts, self.queues) == ([], {}, [], {0: []})

    def _call(self, name, arguments, count):
        self.calls.append(job := name.decode())
        try:
            assert self.contexts or self.gpu.kind == "rocm" or job not in _NEED_CONTEXT
            with self.gpu.current():
                return self.refusals.get(job) or getattr(self, job)(*arguments[:count]) or 0
        except Exception:
            self.faults.append(traceback.format_exc())
            return 1

    def initialize(self, flags):
        assert flags == 0

    def context(self, result):
        _give(result, self.contexts[-1] if self.contexts else 0)

    def device(self, result, number=0):
        _give(result, number, ctypes.c_int)

    def select(self, number):
        assert number == 0

    def shared_bytes(self, result, is_that_attribute, device):
        assert is_that_attribute
        _give(result, self.gpu.shared_bytes, ctypes.c_int)

    def retain(self, result, device):
        self.held[CONTEXT] = None
        _give(result, CONTEXT)

    def release(self, device):
        del self.held[CONTEXT]

    def push(self, context):
        assert context in self.held
        self.contexts.append(context)

    def pop(self, result):
        _give(result, self.contexts.pop())

    def load(self, result, image):
        def is_given(code):
            wanted = code.image + b"\0" if code.kind == "cuda" else link(code.image)
            return all(ctypes.string_at(image + n, 1)[0] == x for n, x in enumerate(wanted))

        program = next(p for p in self.programs if is_given(p.device))
        if not runs_on(program.device.arch, self.gpu.arch):
            return NO_BINARY
        words = {kernel.name: kernel.words for kernel in program.kernels}
        module, functions = self.gpu.load(program.device, list(words))
        named = {f[0]: (f, words[f[0]], program.device.threads) for f in functions}
        self.held[image] = module, named
        _give(result, image)

    def unload(self, module):
        del self.held[module]

    def kernel(self, result, module, name):
        self.kernels.append(self.held[module][1][ctypes.string_at(name).decode()])
        _give(result, len(self.kernels) - 1)

    def configure(self, kernel, is_that_attribute, nbytes):
        assert is_that_attribute and nbytes == self.gpu.shared_bytes

    def launch(self, kernel, blocks, threads, shared, stream, parameters, is_flat):
        function, words, wanted = self.kernels[kernel]
        assert is_flat and blocks > 0 and threads == wanted
        values = np.int64(
            [Word.from_address(x).value for x in (Word * words).from_address(parameters)]
        )

        def work():
            addresses = values.ctypes.data + 8 * np.arange(words)
            size = LaunchDimensions(blocks, threads, shared)
            self.gpu.launch(function, size, stream, addresses.ctypes.data)

        self.queues[stream].append(work)

    def allocate(self, result, nbytes):
        assert nbytes > 0
        self.held[address := self.gpu.allocate(nbytes, 0)] = None
        _give(result, address)

    def free(self, address):
        del self.held[address]
        self.gpu.free(address, 0)

    def copy(self, destination, source, nbytes, stream, is_any_direction=True):
        assert is_any_direction
        self.queues[stream].append(lambda: self.gpu.copy(destination, source, nbytes, stream))

    def new_stream(self, result, is_non_blocking):
        assert is_non_blocking
        self.queues[stream := max(self.queues) + 1] = []
        _give(result, stream)

    def end_stream(self, stream):
        assert not self.queues.pop(stream)

    def wait(self, stream):
        while self.queues[stream]:
            self.queues[stream].pop(0)()
