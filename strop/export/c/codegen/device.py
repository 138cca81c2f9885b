"""What differs between a library for a CPU and one for a GPU."""

from contextlib import AbstractContextManager
from typing import Protocol

from strop.lowering.codegen.code import Value
from strop.lowering.codegen.pointer import Pointer

from .calls import CallOutcome
from .structs import Build


class DeviceEmitter(Protocol):
    """Where the kernels run. Closing and stopping also undo what was only half done."""

    def open(self, model: Pointer, outcome: CallOutcome, stream: Value) -> Value:
        """Return the address at which the kernels find the weights.

        The `stream` is 0, or else an OpenCL queue whose device and context to take.
        """

    def load(self, model: Pointer, build: Build, outcome: CallOutcome) -> None:
        """Make the build ready to run, or fail."""

    def close(self, model: Pointer) -> None: ...

    def current(self, model: Pointer, outcome: CallOutcome) -> AbstractContextManager[None]:
        """Make this the calling thread's device. All that takes a session happens in there."""

    def start(self, session: Pointer, threads: Value) -> None: ...

    def stop(self, session: Pointer) -> None: ...

    def begin(self, session: Pointer, stream: Value) -> None:
        """Start a call, which is in the caller's stream if its tensors are on the GPU."""

    def end(self, session: Pointer) -> None: ...

    def may_grow(self, session: Pointer) -> None:
        """Fail if the session cannot get other memory now."""

    def run(self, session: Pointer, build: Build) -> None: ...

    def allocate(self, session: Pointer, nbytes: Value) -> Value:
        """Return the address of a multiple of ALIGNMENT bytes, or 0."""

    def free(self, session: Pointer, memory: Value) -> None: ...

    def copy(self, session: Pointer, destination: Value, source: Value, nbytes: Value) -> None:
        """Queue a copy between any two memories."""

    def wait(self, session: Pointer) -> None: ...
