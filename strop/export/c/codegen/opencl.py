"""Emit the code that opens an OpenCL device: the first, or the one of a caller's queue."""

from strop.lowering.codegen.code import Value, when
from strop.lowering.codegen.pointer import Pointer
from strop.mhlo_builder.core.dtypes import int32
from strop.runtime.gpu import opencl
from strop.runtime.gpu.launcher import ROLES, Gpu

from . import calls
from .calls import CallOutcome, Operand, Status, c_call, is_set, scratch
from .gpu import GpuEmitter


class OpenClEmitter(GpuEmitter):
    """The driver's functions are those of opencl.ll, which is linked in."""

    def _open_driver(self, model: Pointer, outcome: CallOutcome) -> None:
        for role in self._vendor.functions:
            (self._gpu(model) + ROLES[role]).store_address(calls.symbol(opencl.SYMBOLS[role]))
        self._require(model, outcome, Status.DEVICE_ERROR, self._needs, "initialize")

    @property
    def _needs(self) -> str:
        return f"the model needs {self._vendor.needs}, but finds"

    def _require(
        self,
        model: Pointer,
        outcome: CallOutcome,
        failure: Status,
        start: str,
        role: str,
        *arguments: Operand,
    ) -> None:
        """Call opencl.ll. If that fails, the message is `start` and then the reason."""
        with outcome.going():
            status = c_call(opencl.SYMBOLS[role], *arguments, result=int32)
            with when(is_set(status)):
                outcome.fail(failure, f"{start} %s", self._reason(model, status))

    def _acquire(self, model: Pointer, outcome: CallOutcome, stream: Value) -> None:
        device, context = self._device(model), self._gpu(model) + Gpu.CONTEXT
        with when(is_set(stream)):
            given = "the model cannot be loaded, as it got"
            self._require(model, outcome, Status.DEVICE_ERROR, given, "adopt", context, stream)
        with when(~is_set(stream)):
            first = scratch()
            self._require(model, outcome, Status.DEVICE_ERROR, self._needs, "device", first, 0)
            context.store(self._get(model, outcome, "retain", first.load()))
        with outcome.going():
            device.store(context.load())  # which `release` takes
            self._note_limits(model, outcome, context.load_address().load())

    def check_stream(self, session: Pointer, stream: Value) -> None:
        model, outcome = self._session.model_of(session), self._session.outcome(session)
        self._require(model, outcome, Status.INPUT_ERROR, "the call got", "owns", stream)
