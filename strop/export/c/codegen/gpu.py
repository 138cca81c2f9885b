"""Emit the calls of a GPU's driver, which the library finds with dlopen."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import ClassVar

from strop.lowering.codegen.code import Value, Variable, constant, loop, select, when
from strop.lowering.codegen.pointer import Pointer
from strop.mhlo_builder.core.dtypes import int32
from strop.runtime.program import RUN_FUNCTION, Argument, Frame, Table

from . import calls
from .calls import CallOutcome, Operand, Status, c_call, is_set, scratch, word
from .device import DeviceEmitter
from .structs import Build, ModelStruct, SessionStruct

_RTLD_NOW = 2
_OUT_OF_MEMORY, _NON_BLOCKING = 2, 1  # a status and a stream's flag, the same for both vendors
_RUNNING = "strop.running"  # the thread's session: the table's functions are not told


class GpuEmitter(DeviceEmitter):
    libraries: ClassVar[Sequence[str]]
    functions: ClassVar[Mapping[str, str]]  # the driver's names, by ours
    copy_options: ClassVar[Sequence[int]]
    most_threads: ClassVar[int]  # in a launch

    def __init__(
        self, model: ModelStruct, session: SessionStruct, builds: Sequence[Build], nbytes: int
    ) -> None:
        self._model, self._session, self._weights_bytes = model, session, nbytes
        self._entries = {name: model.field() for name in self.functions}
        self._is_open, self._weights = model.field(), model.field()
        self.device, self.context, self.shared_bytes = model.field(), model.field(), model.field()
        self._modules = {build: model.field() for build in builds}
        self._kernels = {build: model.field(len(build.program.kernels)) for build in builds}
        self._stream = session.field()
        counts = (kernel.words for build in builds for kernel in build.program.kernels)
        self._parameters = session.field(max(counts, default=0))

    @abstractmethod
    def acquire(self, model: Pointer, outcome: CallOutcome) -> None:
        """Take the calling thread's device."""

    @abstractmethod
    def release(self, model: Pointer) -> None: ...

    @abstractmethod
    def image(self, compiled: bytes) -> bytes:
        """Return what the driver loads."""

    @abstractmethod
    def prepare(
        self, model: Pointer, build: Build, kernel: Value, outcome: CallOutcome
    ) -> None: ...

    @abstractmethod
    def error_name(self, model: Pointer, status: Value) -> Value: ...

    def entry(self, model: Pointer, name: str) -> Pointer:
        return self._entries[name](model).load_address()

    def attempt(self, model: Pointer, name: str, *arguments: Operand) -> Value:
        """Call the driver, and return its status."""
        return c_call(self.entry(model, name), *arguments, result=int32)

    def call(self, model: Pointer, outcome: CallOutcome, name: str, *arguments: Operand) -> None:
        """Call the driver, unless something has failed."""
        with outcome.going():
            self._note(model, outcome, name, self.attempt(model, name, *arguments))

    def get(self, model: Pointer, outcome: CallOutcome, name: str, *arguments: Operand) -> Value:
        """Return the result that a function gives through its first argument, or 0."""
        result = scratch()
        self.call(model, outcome, name, result, *arguments)
        return select(outcome.is_ok(), result.load(), 0)

    def _note(self, model: Pointer, outcome: CallOutcome, name: str, status: Value) -> None:
        with when(is_set(status)):
            kind = select(status.equals(_OUT_OF_MEMORY), Status.MEMORY_ERROR, Status.DEVICE_ERROR)
            reason = self.error_name(model, status)
            outcome.fail(kind, "%s failed with %s", self.functions[name], reason)

    def open(self, model: Pointer, outcome: CallOutcome) -> Value:
        self._find_driver(model, outcome)
        self.call(model, outcome, "initialize", 0)
        self.acquire(model, outcome)
        self._is_open(model).store(word(outcome.is_ok()))
        nbytes = self._weights_bytes
        with self.current(model, outcome):
            weights = self.get(model, outcome, "allocate", nbytes)
            self._weights(model).store(weights)
            on_host = self._model.weights(model).load()
            self.call(model, outcome, "copy", weights, on_host, nbytes, *self.copy_options, 0)
            self.call(model, outcome, "wait", 0)
        return self._weights(model).load()

    def _find_driver(self, model: Pointer, outcome: CallOutcome) -> None:
        library = Variable(constant(0))
        for name in self.libraries:
            with when(~is_set(library.get())):
                library.set(c_call("dlopen", name, _RTLD_NOW))
        with when(~is_set(library.get())):
            outcome.fail(Status.DEVICE_ERROR, "the GPU's driver is missing: %s", c_call("dlerror"))
        for name, own in self.functions.items():
            with outcome.going():
                self._entries[name](model).store(found := c_call("dlsym", library.get(), own))
                outcome.require(is_set(found), Status.DEVICE_ERROR, "the driver lacks %s", own)

    def load(self, model: Pointer, build: Build, outcome: CallOutcome) -> None:
        """The driver refuses code that is not for its GPU."""
        device, kernels = build.program.device, build.program.kernels
        assert device is not None
        with self.current(model, outcome):
            module = self.get(model, outcome, "load", calls.data(self.image(device.image)))
            self._modules[build](model).store(module)
            for n in loop(0, len(kernels)):
                name = calls.text_among([kernel.name for kernel in kernels], n)
                kernel = self.get(model, outcome, "kernel", module, name)
                (self._kernels[build](model) + n).store(kernel)
                self.prepare(model, build, kernel, outcome)

    def close(self, model: Pointer) -> None:
        with when(is_set(self._is_open(model).load())):
            with self.current(model, CallOutcome.start()):
                held = [("free", self._weights), *(("unload", x) for x in self._modules.values())]
                for name, field in held:
                    with when(is_set(handle := field(model).load())):
                        self.attempt(model, name, handle)
            self.release(model)

    def start(self, session: Pointer, threads: Value) -> None:
        model, outcome = self._session.model_of(session), self._session.outcome(session)
        (self._session.frame(session) + Frame.THREADS).store(constant(1))
        (self._session.table(session) + Table.READ).store_address(calls.address(self._read))
        self._stream(session).store(self.get(model, outcome, "new_stream", _NON_BLOCKING))

    def stop(self, session: Pointer) -> None:
        with when(is_set(stream := self._stream(session).load())):
            self.attempt(self._session.model_of(session), "end_stream", stream)

    def run(self, session: Pointer, build: Build) -> None:
        launch = calls.address(partial(self._launch, build))
        (self._session.table(session) + Table.LAUNCH).store_address(launch)
        calls.global_word(_RUNNING, per_thread=True).store_address(session)
        calls.linked_call(build.symbol(RUN_FUNCTION), self._session.frame(session))

    def allocate(self, session: Pointer, nbytes: Value) -> Value:
        model, outcome = self._session.model_of(session), self._session.outcome(session)
        return self.get(model, outcome, "allocate", nbytes)

    def free(self, session: Pointer, memory: Value) -> None:
        self.wait(session)
        self.attempt(self._session.model_of(session), "free", memory)

    def copy(self, session: Pointer, destination: Value, source: Value, nbytes: Value) -> None:
        model, outcome = self._session.model_of(session), self._session.outcome(session)
        last: list[Operand] = [*self.copy_options, self._stream(session).load()]
        with when(nbytes > 0):
            self.call(model, outcome, "copy", destination, source, nbytes, *last)

    def wait(self, session: Pointer) -> None:
        """It waits after a failure too, as the caller may free what a copy reads."""
        model, outcome = self._session.model_of(session), self._session.outcome(session)
        status = self.attempt(model, "wait", self._stream(session).load())
        self._note(model, outcome, "wait", status)

    @contextmanager
    def _from_program(self) -> Iterator[Pointer]:
        """Give the session whose program calls, and stop that if the block fails."""
        session = calls.global_word(_RUNNING, per_thread=True).load_address()
        yield session
        with when(~self._session.outcome(session).is_ok()):
            (self._session.frame(session) + Frame.STOPPED).store(constant(-1))

    def _read(self, source: Pointer, nbytes: Value) -> Value:
        result = scratch()
        with self._from_program() as session:
            self.copy(session, word(result), word(source), nbytes)
            self.wait(session)
        return result.load()

    def _launch(self, build: Build, arguments: Pointer, blocks: Value, shared: Value) -> None:
        assert build.program.device is not None
        kernels, threads = build.program.kernels, build.program.device.threads
        number = (arguments + Argument.LAUNCH).load()
        with when(blocks > 0), self._from_program() as session:
            model, outcome = self._session.model_of(session), self._session.outcome(session)
            outcome.require(
                (blocks <= min(2**31 - 1, self.most_threads // threads))
                & (shared <= self.shared_bytes(model).load()),
                Status.DEVICE_ERROR,
                "%s needs %lld blocks with %lld bytes of shared memory, more than this GPU allows",
                calls.text_among([kernel.places[0] for kernel in kernels], number),
                blocks,
                shared,
            )
            parameters = self._parameters(session)
            for n in loop(0, calls.among([kernel.words for kernel in kernels], number)):
                (parameters + n).store_address(arguments + n)
            kernel = (self._kernels[build](model) + number).load()
            sizes, stream = (blocks, 1, 1, threads, 1, 1, shared), self._stream(session).load()
            self.call(model, outcome, "launch", kernel, *sizes, stream, parameters, 0)
