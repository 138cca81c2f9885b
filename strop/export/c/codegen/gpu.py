"""Emit the code that finds a GPU's driver, loads the kernels, and hands calls to the launcher."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from strop.lowering.codegen.code import Value, Variable, constant, loop, select, when
from strop.lowering.codegen.pointer import Pointer
from strop.mhlo_builder.core.dtypes import int32, int64, uint8
from strop.runtime.gpu import blas, launcher, vendors
from strop.runtime.gpu.launcher import ROLES, Gpu, KernelRow, Refusal, Session
from strop.runtime.gpu.library import VENDORS, image_of
from strop.runtime.program import FAILURE_WORDS, RUN_FUNCTION, Frame, Table

from . import calls
from .calls import CallOutcome, Operand, Status, c_call, is_set, linked_call, scratch, word
from .structs import Build, ModelStruct, SessionStruct

_RTLD_NOW = 2


class GpuEmitter:
    """It uses no pool: a session's memory only grows, and a caller's graph may refer to it."""

    def __init__(
        self, model: ModelStruct, session: SessionStruct, builds: Sequence[Build], nbytes: int
    ) -> None:
        assert builds[0].target.gpu is not None
        self._vendor = VENDORS[builds[0].target.gpu.kind]
        self._model, self._session, self._weights_bytes = model, session, nbytes
        names = {**self._vendor.functions, **blas.functions(self._vendor)}
        self._names = [names.get(role, "") for role in ROLES]
        self._needs_blas = any(build.program.calls_blas for build in builds)
        self._gpu, self._device = model.field(launcher.GPU_WORDS), model.field()
        self._is_open, self._weights = model.field(), model.field()
        self._modules = {build: model.field() for build in builds}
        self._rows = {b: model.field(len(b.program.kernels) * len(KernelRow)) for b in builds}
        self._launcher, self._stream = session.field(launcher.SESSION_WORDS), session.field()

    def _attempt(self, model: Pointer, role: str, *arguments: Operand) -> Value:
        """Call the driver, and return its status."""
        return c_call((self._gpu(model) + ROLES[role]).load_address(), *arguments, result=int32)

    def _call(self, model: Pointer, outcome: CallOutcome, role: str, *arguments: Operand) -> None:
        """Call the driver, unless something has failed."""
        with outcome.going(), when(is_set(status := self._attempt(model, role, *arguments))):
            calls.call(self._fail, model, outcome.words, ROLES[role], status)

    def _get(self, model: Pointer, outcome: CallOutcome, role: str, *arguments: Operand) -> Value:
        """Return the result that a function gives through its first argument, or 0."""
        result = scratch()
        self._call(model, outcome, role, result, *arguments)
        return select(outcome.is_ok(), result.load(), 0)

    def _fail(self, model: Pointer, outcome: Pointer, role: Value, status: Value) -> None:
        name = calls.text_among(self._names, role - Gpu.FUNCTIONS)
        is_driver = role < ROLES[blas.ROLES[0]]
        message = "%s failed with the status %lld"
        CallOutcome(outcome).require(is_driver, Status.DEVICE_ERROR, message, name, status)
        is_exhausted = status.equals(vendors.OUT_OF_MEMORY)
        kind = select(is_exhausted, Status.MEMORY_ERROR, Status.DEVICE_ERROR)
        CallOutcome(outcome).fail(kind, "%s failed with %s", name, self._reason(model, status))

    def _reason(self, model: Pointer, status: Value) -> Value:
        """Return the address of the driver's name for a status."""
        if self._vendor.is_hip:
            self._attempt(model, "clear_error")
            return c_call((self._gpu(model) + ROLES["error_name"]).load_address(), status)
        reason = scratch()
        with when(is_set(self._attempt(model, "error_name", status, reason))):
            reason.store(word("an unknown error"))
        return reason.load()

    def _open_driver(self, model: Pointer, outcome: CallOutcome) -> None:
        vendor = self._vendor
        driver = self._library(outcome, vendor.libraries, "the GPU's driver is missing")
        self._find(model, outcome, driver, [*vendors.FUNCTIONS], "the driver")
        if self._needs_blas:
            library = self._library(outcome, blas.libraries(vendor), blas.missing(vendor))
            self._find(model, outcome, library, blas.ROLES, blas.title(vendor))
        self._call(model, outcome, "initialize", 0)

    def open(self, model: Pointer, outcome: CallOutcome, stream: Value) -> Value:
        self._open_driver(model, outcome)
        self._acquire(model, outcome, stream)
        self._is_open(model).store(word(outcome.is_ok()))
        nbytes, direction = self._weights_bytes, [vendors.ANY_DIRECTION] * self._vendor.is_hip
        with self.current(model, outcome):
            weights = self._get(model, outcome, "allocate", nbytes)
            self._weights(model).store(weights)
            on_host = self._model.weights(model).load()
            self._call(model, outcome, "copy", weights, on_host, nbytes, *direction, 0)
            self._call(model, outcome, "wait", 0)
        return self._weights(model).load()

    def _library(self, outcome: CallOutcome, names: Sequence[str], missing: str) -> Value:
        library = Variable(constant(0))
        for name in names:
            with when(~is_set(library.get())):
                library.set(c_call("dlopen", name, _RTLD_NOW))
        with when(~is_set(library.get())):
            outcome.fail(Status.DEVICE_ERROR, f"{missing}: %s", c_call("dlerror"))
        return library.get()

    def _find(
        self, model: Pointer, outcome: CallOutcome, library: Value, roles: Sequence[str], title: str
    ) -> None:
        """Look up the functions of some consecutive roles."""
        first, needed = ROLES[roles[0]] - Gpu.FUNCTIONS, {*roles} - vendors.OPTIONAL
        for n in loop(first, first + len(roles)):
            own = calls.text_among(self._names, n)
            with when(outcome.is_ok() & is_set(own.of(uint8).load())):
                found = c_call("dlsym", library, own)
                (self._gpu(model) + Gpu.FUNCTIONS + n).store(found)
                is_fine = is_set(found) | ~is_set(calls.among([x in needed for x in ROLES], n))
                outcome.require(is_fine, Status.DEVICE_ERROR, f"{title} lacks %s", own)

    def _acquire(self, model: Pointer, outcome: CallOutcome, stream: Value) -> None:
        """Take the calling thread's device."""
        vendor, gpu, device = self._vendor, self._gpu(model), self._device(model)
        if vendor.is_hip:
            is_recent = self._get(model, outcome, "version") >= vendors.LEAST_HIP
            outcome.require(is_recent, Status.DEVICE_ERROR, f"the model needs {vendor.needs}")
            device.store(self._get(model, outcome, "current"))
        else:
            device.store(self._get(model, outcome, "device", 0))
            with when(is_set(self._get(model, outcome, "context"))):
                device.store(self._get(model, outcome, "current"))
        self._note_limits(model, outcome, number := device.load())
        context = number if vendor.is_hip else self._get(model, outcome, "retain", number)
        (gpu + Gpu.CONTEXT).store(context)

    def _note_limits(self, model: Pointer, outcome: CallOutcome, device: Value) -> None:
        vendor, gpu = self._vendor, self._gpu(model)
        (gpu + Gpu.IS_HIP).store(word(vendor.is_hip))
        (gpu + Gpu.MOST_THREADS).store(word(vendor.most_threads))
        limits = {Gpu.MOST_BLOCKS: vendor.most_blocks, Gpu.SHARED_BYTES: vendor.shared_bytes}
        for limit, which in limits.items():
            (gpu + limit).store(self._get(model, outcome, "attribute", which, device))

    @contextmanager
    def current(self, model: Pointer, outcome: CallOutcome) -> Iterator[None]:
        back = self._get(model, outcome, "current") if self._vendor.is_hip else scratch()
        self._call(model, outcome, "enter", (self._gpu(model) + Gpu.CONTEXT).load())
        with outcome.going():
            yield
            self._attempt(model, "leave", back)

    def load(self, model: Pointer, build: Build, outcome: CallOutcome) -> None:
        """The driver refuses code that is not for its GPU."""
        program, rows = build.program, self._rows[build](model)
        assert program.device is not None
        known = np.array(launcher.kernel_rows(program, [0] * len(program.kernels)), int64)
        c_call("memcpy", rows, calls.data(known.tobytes()), known.nbytes)
        with self.current(model, outcome):
            module = self._get(model, outcome, "load", calls.data(image_of(program.device)))
            self._modules[build](model).store(module)
            for n in loop(0, len(program.kernels)):
                name = calls.text_among(launcher.function_names(program), n)
                with when(is_set(name.of(uint8).load())):
                    kernel = self._kernel(model, outcome, module, name)
                    (rows + n * len(KernelRow) + KernelRow.FUNCTION).store(kernel)

    def _kernel(self, model: Pointer, outcome: CallOutcome, module: Value, name: Pointer) -> Value:
        kernel = self._get(model, outcome, "kernel", module, name)
        if not self._vendor.is_hip:
            most = (self._gpu(model) + Gpu.SHARED_BYTES).load()
            self._call(model, outcome, "configure", kernel, vendors.DYNAMIC_SHARED_BYTES, most)
        return kernel

    def close(self, model: Pointer) -> None:
        with when(is_set(self._is_open(model).load())):
            with self.current(model, CallOutcome.start()):
                held = [("free", self._weights), *(("unload", x) for x in self._modules.values())]
                for role, field in held:
                    with when(is_set(handle := field(model).load())):
                        self._attempt(model, role, handle)
            if not self._vendor.is_hip:
                self._attempt(model, "release", self._device(model).load())

    def start(self, session: Pointer, threads: Value) -> None:
        model, outcome = self._session.model_of(session), self._session.outcome(session)
        (self._session.frame(session) + Frame.THREADS).store(constant(1))
        (self._launcher(session) + Session.GPU).store_address(self._gpu(model))
        for entry in (Table.LAUNCH, Table.READ):
            (self._session.table(session) + entry).store_address(
                calls.symbol(launcher.TABLE[entry])
            )
        self._stream(session).store(self._get(model, outcome, "new_stream", vendors.NON_BLOCKING))

    def stop(self, session: Pointer) -> None:
        linked_call("strop_gpu_close", self._launcher(session))
        with when(is_set(stream := self._stream(session).load())):
            self._attempt(self._session.model_of(session), "end_stream", stream)

    def _ask(self, session: Pointer, verb: str, *arguments: Pointer | Value) -> None:
        """Call one of the launcher's functions that return nothing."""
        linked_call(f"strop_gpu_{verb}", self._launcher(session), *arguments)
        calls.call(self._report, session)

    def _report(self, session: Pointer) -> None:
        """Make the launcher's failure the call's."""
        words, outcome = self._launcher(session), self._session.outcome(session)
        status, cause = (words + Session.STATUS).load(), (words + Session.CAUSE).load()
        with when(status > 0):
            calls.call(self._fail, self._session.model_of(session), outcome.words, cause, status)
        outcome.require(~status.equals(Refusal.CAPTURED), Status.DEVICE_ERROR, launcher.CAPTURED)
        has_memory = ~status.equals(Refusal.NO_HOST_MEMORY)
        outcome.require(has_memory, Status.MEMORY_ERROR, "there is no memory")

    def begin(self, session: Pointer, stream: Value) -> None:
        is_given = is_set(self._session.is_on_gpu(session).load())
        with when(is_given):
            self.check_stream(session, stream)
        is_given &= self._session.outcome(session).is_ok()
        self._ask(session, "begin", select(is_given, stream, self._stream(session).load()))

    def check_stream(self, session: Pointer, stream: Value) -> None:
        """Fail if the caller's stream is not for the model's device. CUDA and HIP do that."""

    def end(self, session: Pointer) -> None:
        self._ask(session, "end")

    def run(self, session: Pointer, build: Build) -> None:
        layout, words, program = self._session, self._launcher(session), build.program
        (words + Session.KERNELS).store_address(self._rows[build](layout.model_of(session)))
        (words + Session.HAS_CHECKS).store(word(launcher.has_checks(program)))
        (words + Session.IS_PROGRAMMATIC).store(word(launcher.is_programmatic(program)))
        self._ask(session, "run", calls.symbol(build.symbol(RUN_FUNCTION)), layout.frame(session))
        with when((words + Session.STATUS).load().equals(Refusal.TOO_LARGE)):
            places = [kernel.places[0] for kernel in program.kernels]
            layout.outcome(session).fail(
                Status.DEVICE_ERROR,
                "%s needs %lld blocks with %lld bytes of shared memory, more than this GPU allows",
                calls.text_among(places, (words + Session.CAUSE).load()),
                (words + Session.WANTED_BLOCKS).load(),
                (words + Session.WANTED_BYTES).load(),
            )
        for n in range(FAILURE_WORDS):
            (layout.failure(session) + n).store((words + (Session.FAILURE + n)).load())

    def may_grow(self, session: Pointer) -> None:
        self._session.outcome(session).require(
            ~is_set((self._launcher(session) + Session.IS_CAPTURED).load()),
            Status.DEVICE_ERROR,
            "the stream is being captured, and the session needs more memory: "
            "make a call with these sizes before",
        )

    def allocate(self, session: Pointer, nbytes: Value) -> Value:
        memory = calls.linked_word("strop_gpu_allocate", self._launcher(session), nbytes)
        calls.call(self._report, session)
        return memory

    def free(self, session: Pointer, memory: Value) -> None:
        self._ask(session, "free", memory)

    def copy(self, session: Pointer, destination: Value, source: Value, nbytes: Value) -> None:
        with when((nbytes > 0) & self._session.outcome(session).is_ok()):
            self._ask(session, "copy", destination, source, nbytes)

    def wait(self, session: Pointer) -> None:
        self._ask(session, "wait")
