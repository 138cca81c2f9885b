"""Cut a graph into the fewest, largest segments around the operations that stay in PyTorch."""

from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from functools import cache
from itertools import groupby
from typing import TypeAlias

from strop.frontends.pytorch.interpret import containers
from strop.frontends.pytorch.ir import schemas
from strop.frontends.pytorch.ir.aliases import Aliases, changed_by
from strop.frontends.pytorch.ir.graph import Attribute, Block, Graph, Operation

_OUTSIDE = "outside"  # what an error or a print changes
_SHARES = "its result shares memory with a tensor that is changed later"
_STRIDES = "a later operator depends on the strides of its result"


Step: TypeAlias = Operation | Block  # one that PyTorch or Python runs, or a segment


def does_work(operation: Operation) -> bool:
    """Return whether it computes on tensors, beyond viewing, measuring and holding them."""
    if operation.blocks or containers.container_function(operation) or operation.is_arithmetic:
        return False
    if operation.schema is None or operation.traits.written:
        return True
    gives_tensors = any("Tensor" in name for name in operation.traits.returns)
    return gives_tensors and (operation.kind in schemas.MAY_PASS_ON or not operation.returns_alias)


def reused_results(graph: Graph) -> set[int]:
    """Return the tensors that the model gives out, and that it also computes more tensors from."""
    working = [op for op in graph.body.walk() if op.kind != "prim::GetAttr" and not _packs(op)]
    on_tensors = (op for op in working if any("Tensor" in name for name in op.traits.returns))
    read = {number for op in on_tensors for number in op.inputs}
    return _given_out(graph)[0] & read & {number for op in working for number in op.outputs}


def _given_out(graph: Graph) -> tuple[set[int], set[Operation]]:
    """Return the values that the caller can get at, and the operations that hand them on."""
    given, givers = set(graph.body.outputs), set[Operation]()
    for op in reversed([*graph.body.walk()]):
        holders = op.inputs[:1] if op.traits.written else op.outputs
        if op.kind == "prim::SetAttr" or (_packs(op) and not given.isdisjoint(holders)):
            given.update(op.inputs)
            givers.add(op)
        for block in op.blocks if op.kind == "prim::If" else ():
            given.update(n for n, m in zip(block.outputs, op.outputs, strict=True) if m in given)
    return given, givers


def _packs(operation: Operation) -> bool:
    is_container = containers.container_function(operation) is not None
    return is_container and bool(operation.kind.endswith("Construct") or operation.traits.written)


class Partition:
    """Has the steps of the graph's body, and of each block of an operation that is a step."""

    def __init__(
        self, graph: Graph, reasons: Mapping[Operation, str], cuts: Collection[int] = ()
    ) -> None:
        """No segment both makes and reads one of the `cuts`."""
        self._graph, self.reasons, self._cuts = graph, dict(reasons), set(cuts)
        self.aliases, self._strided = Aliases(graph.body, graph.known), set[Operation]()
        self._order = {operation: n for n, operation in enumerate(graph.body.walk())}
        self._makers = {number: op for op in self._order for number in op.outputs}
        self._givers = _given_out(graph)[1] if cuts else set()
        for operation in reasons:
            if schemas.SEES_STRIDES.fullmatch(operation.kind):
                self._keep_strides(operation)
        while True:  # keeping an operation out of a segment moves the boundaries
            count, self.steps = len(self.reasons), dict[Block, list[Step]]()
            self._cut(graph.body, in_loop=False)
            if len(self.reasons) == count:
                break

    def _keep_strides(self, operation: Operation) -> None:
        pending = [operation]
        while pending:
            for number in pending.pop().reads:
                if (maker := self._makers.get(number)) and maker not in self._strided:
                    self._strided.add(maker)
                    pending.append(maker)
                    for each in maker.walk():
                        self.reasons.setdefault(each, _STRIDES)

    def _is_eager(self, operation: Operation) -> bool:
        """A segment would give a copy of a cut, where the caller must get the very tensor."""
        inner = (n for block in operation.blocks for op in block.walk() for n in op.outputs)
        is_kept = any(each in self.reasons or each in self._givers for each in operation.walk())
        return is_kept or not self._cuts.isdisjoint(inner)

    def _gap(self, maker: Operation, reader: Operation) -> int:
        """Return how many levels must lie between the two."""
        return int(
            bool(self._cuts) and any(n in self._cuts and n in reader.reads for n in maker.outputs)
        )

    def _cut(self, block: Block, in_loop: bool) -> None:
        steps = self.steps[block] = []
        levels = self._levels(block.operations)
        needed = {*block.outputs} | {
            number
            for op, level in levels.items()
            for number in op.reads
            if number in self._makers and levels.get(self._makers[number]) != level
        }
        for level, group in groupby(sorted(levels, key=levels.__getitem__), levels.__getitem__):
            members = list(group)
            if level % 2 == 0 and any(does_work(each) for op in members for each in op.walk()):
                steps.append(self._segment(members, needed, in_loop))
                continue
            for op in members:
                steps.append(op)
                for inner in op.blocks:
                    self._cut(inner, in_loop or op.kind == "prim::Loop")

    def _levels(self, operations: Sequence[Operation]) -> dict[Operation, int]:
        """Segments have even levels. Each starts as early as it can, and ends as late."""
        needs, levels = self._dependencies(operations), dict[Operation, int]()
        for operation in operations:
            level = max(
                (levels[other] + self._gap(other, operation) for other in needs[operation]),
                default=0,
            )
            levels[operation] = level + (level % 2 != self._is_eager(operation))
        working = sorted(
            level
            for op, level in levels.items()
            if level % 2 == 0 and any(map(does_work, op.walk()))
        )
        latest = dict.fromkeys(operations, max(levels.values(), default=0))
        for operation in reversed(operations):  # so that work on weights stays beside its user
            if levels[operation] % 2 == 0 and (count := bisect(working, latest[operation])):
                levels[operation] = max(levels[operation], working[count - 1])
            for other in needs[operation]:
                latest[other] = min(latest[other], levels[operation] - self._gap(other, operation))
        return levels

    def _dependencies(self, operations: Sequence[Operation]) -> dict[Operation, set[Operation]]:
        needs, own = dict[Operation, set[Operation]](), set(operations)
        writer, readers = dict[object, Operation](), defaultdict[object, list[Operation]](list)
        for operation in operations:
            written = set(self._changes(operation))
            used = {
                *map(self.aliases.group, operation.reads),
                *written,
                *[_OUTSIDE] * bool(written),
            }
            needs[operation] = own & {self._makers[n] for n in operation.reads if n in self._makers}
            needs[operation] |= {writer[group] for group in used if group in writer}
            for group in used:
                if group in written:
                    needs[operation].update(readers.pop(group, ()))
                    writer[group] = operation
                else:
                    readers[group].append(operation)
        return needs

    def _changes(self, operation: Operation) -> Iterator[object]:
        for each in operation.walk():
            constants = self._graph.known
            changed = (
                each.inputs[:1] if each.kind == "prim::SetAttr" else changed_by(each, constants)
            )
            yield from (
                self.aliases.group(n)
                for n in changed
                if n not in constants or isinstance(constants[n], Attribute)
            )
            if not (each.outputs or changed or each.blocks):
                yield _OUTSIDE

    def _segment(
        self, members: Sequence[Operation], needed: Container[int], in_loop: bool
    ) -> Block:
        known = self._graph.known
        outputs = tuple(n for op in members for n in op.outputs if n in needed)
        reads = Block((), tuple(members), ()).reads
        state = [n for n in reads if isinstance(known.get(n), Attribute)]
        segment = Block(tuple(n for n in reads if n not in known), tuple(members), outputs)
        self._keep_sharing(segment, [*segment.inputs, *state, *outputs], in_loop)
        return segment

    def _keep_sharing(self, segment: Block, crossing: Collection[int], in_loop: bool) -> None:
        """A segment's outputs are copies, which shows if a write follows that two should see."""
        inside, group = set(segment.walk()), self.aliases.group
        counts = Counter(map(group, crossing))

        @cache
        def last_write(shared: int) -> int:
            writers = reversed(self.aliases.writers.get(shared, ()))
            return next((self._order[each] for each in writers if each not in inside), -1)

        for operation in segment.walk():
            is_list = containers.container_function(operation) and operation.traits.written
            if is_list and self._makers.get(operation.inputs[0]) not in inside:
                self.reasons.setdefault(operation, _SHARES)
            aliases = (
                operation.inputs[1:] if operation.kind == "prim::SetAttr" else operation.outputs
            )
            for number in aliases if operation.may_share else ():
                if counts[group(number)] > 1 and (
                    self.aliases.is_changed(number)
                    if in_loop
                    else last_write(group(number)) > self._order[operation]
                ):
                    self.reasons.setdefault(operation, _SHARES)
                    if operation.kind in schemas.NEEDS_CONTIGUOUS:
                        self._keep_strides(operation)
