"""Emit the code that runs a program on the CPU, in the memory of the process."""

from contextlib import AbstractContextManager, nullcontext

from strop.lowering.codegen.code import Value, when
from strop.lowering.codegen.pointer import Pointer
from strop.runtime.program import ALIGNMENT, RUN_FUNCTION, Frame, Table

from . import features
from .calls import CallOutcome, address, c_call, global_word, linked_call, symbol
from .structs import Build, ModelStruct, SessionStruct


class CpuEmitter:
    def __init__(self, model: ModelStruct, session: SessionStruct) -> None:
        self._model, self._session = model, session

    def open(self, model: Pointer, outcome: CallOutcome, stream: Value) -> Value:
        return self._model.weights(model).load()

    def load(self, model: Pointer, build: Build, outcome: CallOutcome) -> None:
        features.require(build.target, outcome)

    def close(self, model: Pointer) -> None:
        """It holds nothing."""

    def current(self, model: Pointer, outcome: CallOutcome) -> AbstractContextManager[None]:
        return nullcontext()

    def start(self, session: Pointer, threads: Value) -> None:
        entry = self._session.table(session) + Table.PARALLEL_FOR
        entry.store_address(symbol("strop_parallel_for"))
        (self._session.frame(session) + Frame.THREADS).store(threads)
        with when(threads > 1):
            c_call("pthread_once", global_word("strop.once"), address(_set_up_pool))
            linked_call("strop_enter_pool", threads)

    def stop(self, session: Pointer) -> None:
        with when((self._session.frame(session) + Frame.THREADS).load() > 1):
            linked_call("strop_leave_pool")

    def begin(self, session: Pointer, stream: Value) -> None:
        """Its calls never overlap."""

    def end(self, session: Pointer) -> None:
        """Its work is done by then."""

    def may_grow(self, session: Pointer) -> None:
        """It always may."""

    def run(self, session: Pointer, build: Build) -> None:
        linked_call(build.symbol(RUN_FUNCTION), self._session.frame(session))

    def allocate(self, session: Pointer, nbytes: Value) -> Value:
        return c_call("aligned_alloc", ALIGNMENT, nbytes)

    def free(self, session: Pointer, memory: Value) -> None:
        c_call("free", memory)

    def copy(self, session: Pointer, destination: Value, source: Value, nbytes: Value) -> None:
        with when(nbytes > 0):
            c_call("memmove", destination, source, nbytes)

    def wait(self, session: Pointer) -> None:
        """Nothing is ever pending."""


def _set_up_pool() -> None:
    linked_call("strop_reset_pool")
    c_call("pthread_atfork", 0, 0, symbol("strop_reset_pool"))
