"""Emit the function that checks a call, finds a program that covers it, and runs that."""

import operator
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import islice, pairwise

from strop.lowering.codegen.code import (
    Value,
    Variable,
    constant,
    greatest,
    least,
    loop,
    select,
    when,
)
from strop.lowering.codegen.pointer import Pointer
from strop.mhlo_builder.core.dtypes import DType, bool_, float64, int32, int64
from strop.mhlo_builder.core.sizes import LARGEST_AXIS
from strop.runtime.program import FAILURE_WORDS, PLAN_FUNCTION, TOO_MANY_BYTES, Check, Frame, Plan
from strop.runtime.value_guards import ValueGuard

from ..signature import Port, Signature
from . import calls
from .buffers import Buffers
from .calls import CallOutcome, Status, c_call, is_set, word
from .structs import Build, Field, ModelStruct

_WORD_BYTES = int64.itemsize


@dataclass(frozen=True)
class _Tensor:
    data: Value
    shape: Sequence[Value]
    dtype: DType

    def nbytes(self) -> Value:
        """It is at most TOO_MANY_BYTES, and never wraps around."""
        factors = [constant(self.dtype.itemsize), *self.shape]
        rough = reduce(operator.mul, (n.to(float64) for n in factors))
        return select(rough >= float(TOO_MANY_BYTES), TOO_MANY_BYTES, reduce(operator.mul, factors))

    def overlaps(self, other: "_Tensor") -> Value:
        ends = self.data + self.nbytes(), other.data + other.nbytes()
        return greatest(self.data, other.data) < least(*ends)


def _members(structure: Pointer, ports: Sequence[Port]) -> Iterator[tuple[Port, Pointer]]:
    """Each is an address, and then a size for each axis."""
    for port in ports:
        yield port, structure
        structure += 1 + len(port.shape)


def _loads(start: Pointer) -> Iterator[Value]:
    while True:
        yield start.load()
        start += 1


def _every(conditions: Sequence[Value]) -> Value:
    return reduce(operator.and_, conditions, constant(True, bool_))


class InferenceEmitter:
    def __init__(
        self,
        signature: Signature,
        builds: Sequence[Build],
        model: ModelStruct,
        buffers: Buffers,
        results: Buffers,
    ) -> None:
        self._signature, self._builds, self._model = signature, builds, model
        self._buffers, self._results = buffers, results
        self._layout, self._device = buffers.layout, buffers.device
        self._on_gpu = builds[0].target.gpu is not None

    def infer(self, session: Pointer, inputs: Pointer, outputs: Pointer, error: Pointer) -> Value:
        outcome, signature = CallOutcome.start(error), self._signature
        outcome.require(is_set(session), Status.INPUT_ERROR, "the session is null")
        for name, given in (("inputs", inputs), ("outputs", outputs)):
            if getattr(signature, name):
                outcome.require(is_set(given), Status.INPUT_ERROR, f"the {name} are null")
        with outcome.going():
            own = CallOutcome.start(error, self._layout.outcome(session).words)
            self._dispatch(session, inputs, outputs, own)
            outcome.words.store(own.status())
        with when(~outcome.is_ok() & is_set(outputs)):
            words = sum(1 + len(port.shape) for port in signature.outputs)
            c_call("memset", outputs, 0, words * _WORD_BYTES)
        return outcome.status()

    def _given(self, inputs: Pointer) -> list[_Tensor]:
        return [
            _Tensor(member.load(), list(islice(_loads(member + 1), len(port.shape))), port.dtype)
            for port, member in _members(inputs, self._signature.inputs)
        ]

    def _dispatch(
        self, session: Pointer, inputs: Pointer, outputs: Pointer, outcome: CallOutcome
    ) -> None:
        model, given = self._layout.model_of(session), self._given(inputs)
        self._check(session, given, outcome)
        is_covered = Variable(constant(False, bool_))
        with outcome.going(), self._device.current(model, outcome):
            for build in self._builds:
                with when(~is_covered.get() & is_set(self._model.is_chosen[build](model).load())):
                    covers = calls.call(partial(self._attempt, build), session, inputs, outputs)
                    is_covered.set(is_set(covers))
        ports = self._signature.inputs
        shapes = (f"{port.field}[{', '.join(['%lld'] * len(port.shape))}]" for port in ports)
        has_guards = any(case.value_guards for case in self._signature.cases)
        outcome.require(
            is_covered.get(),
            Status.INPUT_ERROR,
            f"the model was not compiled for the {'values or the ' * has_guards}shapes "
            + ", ".join(shapes)
            + ": use `dynamic` or make such a call in Python, and export again",
            *(size for x in given for size in x.shape),
        )

    def _check(self, session: Pointer, given: Sequence[_Tensor], outcome: CallOutcome) -> None:
        """Refuse what no program could take."""

        def require(condition: Value, message: str, *values: Value) -> None:
            outcome.require(condition, Status.INPUT_ERROR, message, *values)

        ports = list(zip(self._signature.inputs, given, strict=True))
        for port, x in ports:
            for axis, (stated, size) in enumerate(zip(port.shape, x.shape, strict=True)):
                message = f"{port.field}.shape[{axis}] is %lld, but must be"
                if stated is None:
                    is_valid = (size >= 0) & (size <= LARGEST_AXIS)
                    require(is_valid, f"{message} from 0 to {LARGEST_AXIS}", size)
                else:
                    require(size.equals(stated), f"{message} {stated}", size)
            require(x.nbytes() < TOO_MANY_BYTES, f"{port.field} has too many elements")
            require(is_set(x.data) | x.nbytes().equals(0), f"{port.field}.data is null")
            require((x.data % x.dtype.itemsize).equals(0), f"{port.field}.data is misaligned")
        for port, x in (pair for pair in ports if pair[0].is_changed):
            message = f"the model changes {port.field}, which therefore must not share memory with"
            require(~self._is_output(session, x), f"{message} an output")
            for other, y in (pair for pair in ports if pair[0] is not port):
                require(~x.overlaps(y), f"{message} {other.field}")

    def _attempt(self, build: Build, session: Pointer, inputs: Pointer, outputs: Pointer) -> Value:
        """Run the build if it covers the call, and return whether it does."""
        layout, given, program = self._layout, self._given(inputs), build.program
        shapes, fits = [x.shape for x in given], list[Value]()
        for position, guard in build.case.value_guards.items():
            is_met, free = _meets(given[position], guard)
            fits.append(is_met)
            shapes += [(size, constant(0)) for size in free]
        axes = [
            pair
            for x, shape in zip(program.inputs, shapes, strict=False)  # a seed may follow
            for pair in zip(x.shape, shape, strict=True)
        ]
        fits += [size.equals(stated) for stated, size in axes if isinstance(stated, int)]
        sizes = [size for stated, size in axes if isinstance(stated, str)]
        first, plan = layout.frame(session) + Frame.SIZES, layout.plan(session)
        (plan + Plan.VALID).store(constant(0))
        with when(_every(fits)):
            for n, size in enumerate(sizes):
                (first + n).store(size)
            calls.linked_call(build.symbol(PLAN_FUNCTION), first, plan)
        with when(is_covered := is_set((plan + Plan.VALID).load())):
            self._run(build, session, given, first + len(sizes), outputs)
            self._device.wait(session)
        return is_covered

    def _run(
        self,
        build: Build,
        session: Pointer,
        given: Sequence[_Tensor],
        addresses: Pointer,
        outputs: Pointer,
    ) -> None:
        layout, program, outcome = self._layout, build.program, self._layout.outcome(session)
        taken = self._inputs(build, session, given)
        planned = _loads(layout.plan(session) + Plan.OUTPUT_SIZES)
        results = []
        for x, buffer in zip(program.outputs, layout.outputs, strict=False):
            result = _Tensor(constant(0), list(islice(planned, x.rank)), x.dtype)
            data = self._buffers.reserve(session, buffer(session), result.nbytes())
            results.append(replace(result, data=data))
        for n, address in enumerate([*taken, *(x.data for x in results)]):
            (addresses + n).store(address)
        with outcome.going():
            self._execute(build, session)
        with outcome.going():
            lengths = _loads(addresses + (len(taken) + len(results)))
            late = [(n, x) for n, x in enumerate(program.outputs) if x.sized_by_data]
            for slot, (n, x) in enumerate(late):
                data = (layout.slots(session) + 2 * slot).load()
                results[n] = _Tensor(data, list(islice(lengths, x.rank)), x.dtype)
            results += [
                _Tensor(word(calls.data(x.tobytes())), (), x.dtype) for x in build.case.constants
            ]
            self._deliver([results[n] for n in build.case.results], session, outputs)
            for position, n in build.case.writes.items():
                changed = given[position]
                with outcome.going():
                    self._device.copy(session, changed.data, results[n].data, changed.nbytes())

    def _inputs(self, build: Build, session: Pointer, given: Sequence[_Tensor]) -> list[Value]:
        """Return the addresses of the program's inputs."""
        layout = self._layout
        taken = [self._staged(session, x, b) for x, b in zip(given, layout.inputs, strict=False)]
        taken += [word(session)] * sum(len(each.free) for each in build.case.value_guards.values())
        if build.case.is_random:
            seed, status = layout.seed(session), Status.DEVICE_ERROR
            failed = c_call("getentropy", seed, _WORD_BYTES, result=int32)
            layout.outcome(session).require(~is_set(failed), status, "there is no entropy: %m")
            (seed + 1).store(count := layout.calls(session).load())
            layout.calls(session).store(count + 1)
            x = _Tensor(word(seed), [constant(2)], int64)
            taken.append(self._staged(session, x, layout.inputs[-1]))
        return taken

    def _staged(self, session: Pointer, x: _Tensor, buffer: Field) -> Value:
        """Return an address at which the kernels can read the tensor until the call ends."""
        address = Variable(select(x.nbytes() > 0, x.data, word(session)))  # it may have been null
        # An output of the last call would be overwritten while it is read.
        with nullcontext() if self._on_gpu else when(self._is_output(session, x)):
            address.set(self._buffers.reserve(session, buffer(session), x.nbytes()))
            with self._layout.outcome(session).going():
                self._device.copy(session, address.get(), x.data, x.nbytes())
        return address.get()

    def _is_output(self, session: Pointer, x: _Tensor) -> Value:
        return (x.nbytes() > 0) & self._buffers.holds(session, x.data)

    def _execute(self, build: Build, session: Pointer) -> None:
        """Complete the frame, run the program, and report a check that failed."""
        layout, outcome = self._layout, self._layout.outcome(session)
        frame, plan, failure = layout.frame(session), layout.plan(session), layout.failure(session)
        arena = (plan + Plan.THREAD_BYTES).load() * (frame + Frame.THREADS).load()
        arena += (plan + Plan.ARENA_BYTES).load()
        (frame + Frame.ARENA).store(self._buffers.reserve(session, layout.arena(session), arena))
        constants = self._model.constants[build](layout.model_of(session))
        (frame + Frame.CONSTANTS).store_address(constants)
        (frame + Frame.STOPPED).store(constant(0))
        for k in loop(0, 2 * build.program.slots):
            (layout.slots(session) + k).store((layout.own_slots(session) + k).load())
        for n in range(FAILURE_WORDS):
            (failure + n).store(constant(0))
        record = _Tensor(word(failure), [constant(FAILURE_WORDS)], int64)
        is_remote = self._on_gpu and any(k.kind == "check" for k in build.program.kernels)
        kept = self._staged(session, record, layout.device_failure) if is_remote else record.data
        (frame + Frame.FAILURE).store(kept)
        with outcome.going():
            self._device.run(session, build)
        if is_remote:
            self._device.copy(session, record.data, kept, record.nbytes())
            self._device.wait(session)
        formats = [*map(_format, build.program.checks)]
        # What a kernel has recorded comes before what the host program has.
        for start, count in ((failure, FAILURE_WORDS), (frame + Frame.STOPPED, 2)):
            number, *values = islice(_loads(start), count)
            with when(number > 0):
                outcome.fail(Status.INPUT_ERROR, calls.text_among(formats, number - 1), *values)

    def _deliver(self, results: Sequence[_Tensor], session: Pointer, outputs: Pointer) -> None:
        members = _members(outputs, self._signature.outputs)
        for x, (_, member), buffer in zip(results, members, self._layout.results, strict=True):
            data = x.data
            if self._on_gpu:
                data = self._results.reserve(session, buffer(session), x.nbytes())
                self._device.copy(session, data, x.data, x.nbytes())
            for n, value in enumerate([data, *x.shape]):
                (member + n).store(value)


def _format(check: Check) -> str:
    message, place = (text.replace("%", "%%") for text in (check.message, check.place))
    return f"{message.replace('{}', '%lld', FAILURE_WORDS - 1)}, at {place}"


def _meets(x: _Tensor, guard: ValueGuard) -> tuple[Value, list[Value]]:
    """Return whether the tensor is as the value guard requires, and its free elements."""
    example, width = guard.example, x.dtype.itemsize
    is_met, free = Variable(constant(False, bool_)), [Variable(constant(0)) for _ in guard.free]
    with when(_every([a.equals(b) for a, b in zip(x.shape, example.shape, strict=True)])):
        conditions = []
        for before, end in pairwise([-1, *guard.free, example.size]):
            if fixed := example.reshape(-1)[before + 1 : end].tobytes():
                start, wanted = x.data + (before + 1) * width, calls.data(fixed, alignment=1)
                order = c_call("memcmp", start, wanted, len(fixed), result=int32)
                conditions.append(~is_set(order))
        for variable, position in zip(free, guard.free, strict=True):
            variable.set(size := (calls.at(x.data, x.dtype) + position).load().to(int64))
            conditions.append((size >= 0) & (size <= LARGEST_AXIS))
        is_met.set(_every(conditions))
    return is_met.get(), [variable.get() for variable in free]
