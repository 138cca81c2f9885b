"""Emit the host program: it launches the kernels, reads sizes, branches, loops and allocates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from strop.mhlo_builder import regions, sizes
from strop.mhlo_builder.builder import Function, current
from strop.mhlo_builder.dtypes import float64, int64, uint8
from strop.mhlo_builder.facts import Assumption
from strop.mhlo_builder.sizes import Dim
from strop.mhlo_builder.tensor import Tensor
from strop.runtime.program import MISFIT, RUN_FUNCTION, Argument, Check, Frame, Table

from . import code, slots
from .arguments import ADDRESS
from .code import Value, Variable, constant, select, when, while_
from .cpu.schedule import spare_work
from .grid import Grid
from .placement import Home, Placement, is_sized_by_data, nbytes
from .planning import holds
from .point import Point
from .pointer import Pointer
from .scopes import Control, Scope
from .stitching import Kernel


@dataclass(frozen=True)
class Launch:
    number: int
    function: str
    grid: Grid


@dataclass(frozen=True)
class Host:
    main: Scope
    symbols: Sequence[str]  # the inputs' free sizes, and then those that are set at run time
    launches: Mapping[Kernel, Launch]
    placement: Placement
    on_gpu: bool

    def emit(self) -> list[Check]:
        """Return the ways in which a call can fail, in the order of their numbers."""
        slots.emit_reserve()
        with code.function(RUN_FUNCTION, [ADDRESS], exported=True) as (address,):
            run = _Run(self, Pointer(address, int64))
            run.report_sizes(self.main.function, run.scope(self.main, run.point))
        return run.checks


class _Run:
    """Once the call has stopped, launches have no tasks and all else is skipped."""

    def __init__(self, host: Host, frame: Pointer) -> None:
        self.host, self.frame, self.checks = host, frame, list[Check]()
        self.table, self.threads = (
            (frame + Frame.TABLE).load_address(),
            (frame + Frame.THREADS).load(),
        )
        self.failure = (frame + Frame.FAILURE).load_address()
        self.first_buffer = Argument.SIZES + len(host.symbols)
        most = max((len(kernel.buffers) for kernel in host.launches), default=0)
        self.arguments = Pointer(code.stack_words(self.first_buffer + most), int64)
        (self.arguments + Argument.CHECK).store(constant(0))
        (self.arguments + Argument.FAILURE).store_address(self.failure)
        free = [name for name in host.symbols if not current().facts.needs_data(sizes.symbol(name))]
        self.given = frame + (Frame.SIZES + len(free))
        self.point = Point({name: (frame + n).load() for n, name in enumerate(free, Frame.SIZES)})
        for name in host.symbols:
            self._word(name).store(self.point.values.get(name, constant(0)))
        self.arena = [(frame + Frame.ARENA).load_address(uint8)]
        for size in host.placement.arena:
            self.arena.append(self.arena[-1] + self.point.number(size))
        self.task_slot = host.placement.new_slot()

    def scope(self, scope: Scope, point: Point) -> Point:
        """Emit its steps, given the sizes at its start. Return those at its end."""
        outer, self.point, homes = self.point, point, self.host.placement.homes[scope]
        pending = [a for a in scope.function.assumptions if current().facts.needs_data(a.size)]
        pending = self._require(pending)
        for step in scope.steps:
            if isinstance(step, Kernel):
                self._launch(step, homes)
                continue
            with when(self._going()):
                {"size": self._size, "branch": self._branch, "loop": self._loop}[step.node.op](
                    step, homes
                )
            for name in regions.defined_by(step.node):
                self.point = self.point.at(name, self._word(name).load())
            pending = self._require(pending)
        point, self.point = self.point, outer
        return point

    def report_sizes(self, function: Function, point: Point) -> None:
        first = len(function.parameters) + len(function.results)
        lengths = (n for x in function.results if is_sized_by_data(x) for n in x.shape)
        for position, length in enumerate(lengths, first):
            (self.given + position).store(point.number(length))

    def _word(self, symbol: Dim | str) -> Pointer:
        """Return where the kernels find a symbol's value."""
        return self.arguments + (Argument.SIZES + self.host.symbols.index(str(symbol)))

    def _going(self) -> Value:
        return (self.frame + Frame.STOPPED).load().equals(0)

    def _number(self, message: str, place: str) -> int:
        self.checks.append(Check(message, place))
        return len(self.checks)

    def _stop_unless(self, condition: Value, message: str, place: str, value: Value) -> None:
        with when(self._going() & ~condition):
            (self.frame + Frame.STOPPED).store(constant(self._number(message, place)))
            (self.frame + Frame.VALUE).store(value)

    def _require(self, assumptions: Sequence[Assumption]) -> list[Assumption]:
        """Check those whose symbols have values, and return the others."""
        ready = [a for a in assumptions if sizes.symbols(a.size) <= self.point.values.keys()]
        for a in ready:
            self._stop_unless(holds(a, self.point), MISFIT, a.place, constant(0))
        return [a for a in assumptions if a not in ready]

    def _address(self, home: Home) -> Pointer:
        match home.kind:
            case "arena":
                return self.arena[home.number]
            case "slot":
                return slots.address(self.frame, home.number)
            case "given":
                return (self.given + home.number).load_address()
        return ((self.frame + Frame.CONSTANTS).load_address() + home.number).load_address()

    def _reserve(self, home: Home, size: Dim, copies: Value | None = None) -> None:
        if home.kind == "slot":
            # Sizes from data may be so large that their product wraps around.
            rough = sizes.interpret(
                size, lambda atom: self.point.number(sizes.polynomial([((atom,), 1)])).to(float64)
            )
            need = self.point.number(size) * (1 if copies is None else copies)
            if isinstance(rough, Value):
                need = select(rough < float(slots.TOO_MANY_BYTES), need, slots.TOO_MANY_BYTES)
            slots.reserve(self.frame, home.number, need)

    def _launch(self, kernel: Kernel, homes: Mapping[Tensor, Home]) -> None:
        launch, point, arguments = self.host.launches[kernel], self.point, self.arguments
        for x in dict.fromkeys(stage.output for stage in kernel.stages if stage.output in homes):
            self._reserve(homes[x], nbytes(x))
        memory, task_bytes = self.arena[-1], launch.grid.task_bytes
        if not self.host.on_gpu and current().facts.needs_data(task_bytes):
            self._reserve(self.task_slot, task_bytes, self.threads)
            memory = self._address(self.task_slot)
        (arguments + Argument.TASK_MEMORY).store_address(memory)
        (arguments + Argument.LAUNCH).store(constant(launch.number))
        if is_check := (root := kernel.stages[0].root).op == "check":
            number = self._number(root.attributes["message"], root.place)
            (arguments + Argument.CHECK).store(constant(number))
        for position, x in enumerate(kernel.buffers, self.first_buffer):
            (arguments + position).store_address(self._address(homes[x]))
        tasks = select(self._going(), point.number(launch.grid.tasks), 0)
        if self.host.on_gpu:  # it goes on after a failure, with safe indices, so as not to wait
            self._call(Table.LAUNCH, arguments.raw, tasks.raw, point.number(task_bytes).raw)
            return
        if root.op == "copy" and [homes[x].kind for x in kernel.buffers] == ["given"] * 2:
            source, copy = ((arguments + (self.first_buffer + n)).load() for n in range(2))
            tasks = select(source.equals(copy), 0, tasks)  # an output in its input's place
        workers = select(point.number(spare_work(launch.grid)) >= 0, self.threads, 1)
        function = code.address_of(launch.function)
        self._call(Table.PARALLEL_FOR, function, arguments.raw, tasks.raw, workers.raw)
        if is_check:
            self._stop_on_failure()

    def _call(self, entry: Table, *arguments: object, result: object = None) -> object:
        return code.call((self.table + entry).load_address().raw, *arguments, result=result)

    def _stop_on_failure(self) -> None:
        with when(~self._load(self.failure).equals(0)):
            (self.frame + Frame.STOPPED).store(constant(-1))

    def _load(self, address: Pointer) -> Value:
        """Return an integer or a bool that a kernel has written."""
        if not self.host.on_gpu:
            return address.load().to(int64)
        count = constant(address.dtype.itemsize)
        return Value(
            self._call(Table.READ, address.raw, count.raw, result=code.type_of(int64)), int64
        )

    def _read(self, x: Tensor, home: Home) -> Value:
        """Return a scalar, or 0 if the call has stopped and there is none."""
        if self.host.on_gpu and any(k.stages[0].kind == "check" for k in self.host.launches):
            self._stop_on_failure()
        result = Variable(constant(0))
        with when(self._going()):
            result.set(self._load(self._address(home).of(x.dtype)))
        return result.get()

    def _size(self, step: Control, homes: Mapping[Tensor, Home]) -> None:
        node, (x,) = step.node, step.node.operands
        size = self._read(x, homes[x])
        is_valid = (size >= 0) & (size <= sizes.LARGEST_AXIS)
        self._stop_unless(is_valid, "{} from the data is not a valid size", node.place, size)
        self._word(node.attributes["symbol"]).store(select(is_valid, size, 0))

    def _branch(self, step: Control, homes: Mapping[Tensor, Home]) -> None:
        predicate = self._read(step.node.operands[0], homes[step.node.operands[0]])
        for scope, is_taken in zip(step.scopes, [predicate > 0, predicate.equals(0)], strict=True):
            with when(is_taken & self._going()):
                point = self.scope(scope, self.point)
                for axis in step.node.attributes["varying"]:
                    size = scope.function.results[axis.position].shape[axis.axis]
                    self._word(axis.after).store(point.number(size))

    def _loop(self, step: Control, homes: Mapping[Tensor, Home]) -> None:
        """The sizes that vary are kept in the words that hold them after the loop."""
        node, (body,), a = step.node, step.scopes, step.node.attributes
        counter, count, flag = (
            Variable(constant(0)),
            self.point.number(a["count"]),
            node.operands[0],
        )

        def set_sizes(values: Sequence[Tensor], point: Point) -> None:
            for axis in a["varying"]:
                self._word(axis.after).store(point.number(values[axis.position].shape[axis.axis]))

        def goes_on() -> Value:
            more = counter.get() < count
            return (
                more if a["is_counted"] else more & (self._read(flag, homes[flag]) > 0)
            ) & self._going()

        set_sizes(node.operands, self.point)
        with while_(goes_on):
            values = {axis.within: self._word(axis.after).load() for axis in a["varying"]}
            point = self.point
            for name, value in {a["counter"]: counter.get(), **values}.items():
                self._word(name).store(value)
                point = point.at(name, value)
            set_sizes(body.function.results, self.scope(body, point))
            for first, second in self.host.placement.swaps[step]:
                slots.swap(self.frame, first.number, second.number)
            counter.set(counter.get() + 1)
