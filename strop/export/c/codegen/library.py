"""Emit the functions that make and free a model and its sessions."""

from collections.abc import Sequence

from strop.lowering.codegen.code import Value, Variable, constant, loop, select, when
from strop.lowering.codegen.pointer import Pointer
from strop.mhlo_builder.core.dtypes import bool_, int32, int64
from strop.runtime.native.pool import MOST_THREADS
from strop.runtime.program import TABLE_VERSION, Frame, Table

from ..signature import Signature
from . import calls, weights
from .buffers import Buffers
from .calls import CallOutcome, Status, c_call, is_set
from .cpu import CpuEmitter
from .device import DeviceEmitter
from .gpu import GpuEmitter
from .inference import InferenceEmitter
from .opencl import OpenClEmitter
from .structs import Build, CStruct, ModelStruct, SessionStruct


class LibraryEmitter:
    def __init__(self, signature: Signature, builds: Sequence[Build], stamp: weights.Stamp) -> None:
        """The builds of a variant are adjacent, the best first."""
        self._signature, self._builds, self._stamp = signature, builds, stamp
        model, session = ModelStruct(builds), SessionStruct(builds, signature)
        host, gpu = CpuEmitter(model, session), builds[0].target.gpu
        for_gpu = OpenClEmitter if gpu and gpu.is_spirv else GpuEmitter
        device: DeviceEmitter = for_gpu(model, session, builds, stamp.nbytes) if gpu else host
        self._model, self._session, self._device = model, session, device
        self._buffers, self._results = Buffers(session, device), Buffers(session, host)
        self._inference = InferenceEmitter(signature, builds, model, self._buffers, self._results)

    def emit(self, name: str) -> list[str]:
        """Return the symbols of the interface. Each is defined before another calls it."""
        is_for_opencl = isinstance(self._device, OpenClEmitter)
        interface: dict[str, calls.Routine] = {
            "model_free": self._model_free,
            **({"model_load_for": self._model_load_for} if is_for_opencl else {}),
            "model_load": self._model_load,
            "session_free": self._session_free,
            "session_create": self._session_create,
            "infer": self._inference.infer,
        }
        if self._builds[0].target.gpu:
            interface["infer_on_gpu"] = self._inference.infer_on_gpu
        return [calls.define(routine, f"{name}_{verb}") for verb, routine in interface.items()]

    def _model_load(self, path: Pointer, result: Pointer, error: Pointer) -> Value:
        return calls.call(self._model_load_for, path, 0, result, error)

    def _model_load_for(
        self, path: Pointer, stream: Value, result: Pointer, error: Pointer
    ) -> Value:
        outcome = CallOutcome.start(error)
        outcome.require(is_set(path), Status.INPUT_ERROR, "the path is null")
        model = _new(self._model, result, outcome)
        with outcome.going():
            weights.emit_read(self._stamp, path, self._model.weights(model), outcome)
        with outcome.going():
            start = self._device.open(model, outcome, stream)
            for case in self._signature.cases:
                with outcome.going():
                    self._choose([b for b in self._builds if b.case is case], model, start, outcome)
        with outcome.going():
            self._release_unused_weights(model)
        _hand_over(model, result, self._model_free, outcome)
        return outcome.status()

    def _release_unused_weights(self, model: Pointer) -> None:
        """A CPU chooses one arch for all variants, and a GPU has a copy of its own."""
        memory = self._model.weights(model).load()
        for first in (b for b in self._builds if b.case is self._signature.cases[0]):
            alike = [b for b in self._builds if b.target == first.target and not b.target.gpu]
            with when(is_set(self._model.is_chosen[first](model).load())):
                weights.emit_release(self._stamp, memory, {n for b in alike for n in b.offsets})

    def _choose(
        self, builds: Sequence[Build], model: Pointer, start: Value, outcome: CallOutcome
    ) -> None:
        """Take the first that this machine can run, or leave the last one's failure."""
        is_found = Variable(constant(False, bool_))
        for build in builds:
            with when(~is_found.get()):
                outcome.clear()
                self._device.load(model, build, outcome)
                is_found.set(outcome.is_ok())
                self._model.is_chosen[build](model).store(outcome.is_ok().to(int64))
                constants = self._model.constants[build](model)
                for n in loop(0, len(build.offsets)):
                    (constants + n).store(start + calls.among(build.offsets, n))

    def _model_free(self, model: Pointer) -> None:
        with when(is_set(model)):
            self._device.close(model)
            with when(is_set(memory := self._model.weights(model).load())):
                c_call("munmap", memory, self._stamp.nbytes)
            c_call("free", model)

    def _session_create(
        self, model: Pointer, threads: Value, result: Pointer, error: Pointer
    ) -> Value:
        layout, outcome, threads = (
            self._session,
            CallOutcome.start(error),
            threads.to(int32).to(int64),
        )
        outcome.require(is_set(model), Status.INPUT_ERROR, "the model is null")
        message = f"threads must be from 1 to {MOST_THREADS}, not %lld"
        is_valid = (threads >= 1) & (threads <= MOST_THREADS)
        outcome.require(is_valid, Status.INPUT_ERROR, message, threads)
        session = _new(layout, result, outcome)
        with outcome.going():
            layout.model(session).store_address(model)
            frame, table = layout.frame(session), layout.table(session)
            (frame + Frame.TABLE).store_address(table)
            (frame + Frame.SLOTS).store_address(layout.slots(session))
            (table + Table.VERSION).store(constant(TABLE_VERSION))
            (table + Table.ALLOCATE).store_address(calls.address(self._buffers.grow_slot))
            for n in loop(0, layout.slot_count):
                self._buffers.empty(layout.own_slots(session) + n * 2)
            own = CallOutcome.start(error, layout.outcome(session).words)
            with self._device.current(model, own):
                self._device.start(session, threads)
            outcome.words.store(own.status())
        _hand_over(session, result, self._session_free, outcome)
        return outcome.status()

    def _session_free(self, session: Pointer) -> None:
        layout = self._session
        with when(is_set(session)):
            outcome = CallOutcome.start(words=layout.outcome(session).words)
            with self._device.current(layout.model_of(session), outcome):
                layout.is_on_gpu(session).store(constant(0))  # the caller's stream may be gone
                self._device.begin(session, constant(0))
                for n in loop(0, layout.buffer_count):
                    self._buffers.release(session, layout.buffers(session) + n * 2)
                self._device.stop(session)
            for result in layout.results:
                self._results.release(session, result(session))
            c_call("free", session)


def _new(struct: CStruct, result: Pointer, outcome: CallOutcome) -> Pointer:
    """Return a zeroed struct, or null after a failure."""
    outcome.require(is_set(result), Status.INPUT_ERROR, "the address for the result is null")
    new = Variable(constant(0))
    with outcome.going():
        new.set(c_call("calloc", struct.words, int64.itemsize))
        outcome.require(is_set(new.get()), Status.MEMORY_ERROR, "there is no memory")
    return calls.at(new.get())


def _hand_over(struct: Pointer, result: Pointer, free: calls.Routine, outcome: CallOutcome) -> None:
    with when(~outcome.is_ok()):
        calls.call(free, struct)
    with when(is_set(result)):
        result.store(select(outcome.is_ok(), calls.word(struct), 0))
