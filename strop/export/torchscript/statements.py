"""Write a graph's segments and the operations between them as TorchScript's statements."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import torch

from strop.errors import warn
from strop.export.pytorch import effects_of
from strop.frontends.pytorch.ir import schemas
from strop.frontends.pytorch.ir.graph import Attribute, Block, Graph, Operation
from strop.jit.torch import eager
from strop.jit.torch.segments import Segment
from strop.jit.torch.split import Split
from strop.runtime.archive import Entry

from . import interfaces
from .interfaces import COUNT, FLAG, TENSOR
from .syntax import ModuleScope, Type, as_tuple, placeholder, refusal, type_of

Lines: TypeAlias = Iterator[str]
PROGRAMS = "_programs"  # the attribute that holds the archive
# FX's functions of numbers have no schema. These are the ones that TorchScript spells otherwise.
_ARITHMETIC = {
    "aten::max": "max({}, {})",
    "aten::min": "min({}, {})",
    "aten::abs": "abs({})",
    "aten::Int": "int({})",
    "aten::Float": "float({})",
    "aten::ite": "({1} if {0} else {2})",
}
_TYPED = ("prim::unchecked_cast", "prim::tolist")  # their schemas do not say what they give


def indented(lines: Iterable[str]) -> Lines:
    return (f"    {line}" for line in [*lines] or ["pass"])


def variable(number: int) -> str:
    return f"_v{number}"


class Statements:
    """Writes one graph. A value's type is stated where it is known, and else left to inference."""

    def __init__(self, graph: Graph, types: Mapping[int, Type], scope: ModuleScope) -> None:
        self._known, self._types, self._scope = graph.known, dict(types), scope
        self._state, self._saved = scope.state, scope.segments

    def value(self, number: int) -> str:
        if number not in self._known:
            return variable(number)
        if isinstance(known := self._known[number], Attribute):
            return self._state[known][0]
        return self._scope.constant(eager.real(known), self._types.get(number))

    def segment(self, segment: Segment) -> Lines:
        """Yield what sets the variables of the segment's outputs."""
        body, split = segment.graph.body, segment.split
        arguments = [*map(variable, body.inputs), *(self._state[a][0] for a in segment.graph.state)]
        given = f"torch.jit.annotate(List[Any], [{', '.join(arguments)}])"
        if not segment.variants.current():
            if split is None:
                warn(
                    f"no call has reached {body.operations[0].node.place}, so the segment that "
                    "starts there is not compiled and stays in TorchScript"
                )
            yield from self._steps(body, split)
            return
        self._saved.append(entries := list[Entry]())
        call = f"(self.{PROGRAMS}, {len(self._saved) - 1}, {given})"
        run = [
            f"_tensors, _numbers, _texts = torch.ops.strop.run{call}",
            *self._results(segment, entries),
        ]
        if split is None:
            yield from run
        else:
            yield f"if torch.ops.strop.covers{call}:"
            yield from indented(run)
            yield "else:"
            yield from indented(self._steps(body, split))

    def _results(self, segment: Segment, entries: list[Entry]) -> Lines:
        variants, outputs = (
            sorted(segment.variants.current(), key=lambda each: len(each.guesses)),
            segment.graph.body.outputs,
        )
        for number, example in zip(outputs, interfaces.examples(variants[0]), strict=True):
            if number not in self._types:
                self._types[number] = type_of(example)
        effects = [effects_of(variant) for variant in variants]
        assigned = {a: self._state[a][1] for each in effects for a in each.assignments}
        types = [self._types[number] for number in outputs]
        for variant in variants:
            entries += interfaces.entries(variant, types, assigned)
        if any(each.writes for each in effects):
            yield f"for _ in range({COUNT}):"
            yield f"    {TENSOR}.copy_({TENSOR})"
        else:
            yield "_numbers.pop()"
        for attribute, kind in assigned.items():
            yield f"if {FLAG}:"
            yield f"    {self._state[attribute][0]} = {interfaces.taken(kind, self._scope)}"
        for number, kind in zip(outputs, types, strict=True):
            name = "_" if number in self._known else variable(number)
            yield f"{name} = {interfaces.taken(kind, self._scope)}"

    def _steps(self, body: Block, split: Split | None) -> Lines:
        if split and split.changes_inputs and split.segments:
            inputs = ", ".join(map(variable, body.inputs))
            yield f"torch.ops.strop.require_apart(torch.jit.annotate(List[Any], [{inputs}]))"
        yield from self._block(body, split)

    def _block(self, block: Block, split: Split | None) -> Lines:
        for step in split.steps[block] if split else block.operations:
            if isinstance(step, Block):
                assert split is not None
                yield from self.segment(split.segments[step])
            elif step.kind == "prim::If":
                yield from self._branch(step, split)
            elif step.kind == "prim::Loop":
                yield from self._loop(step, split)
            else:
                yield from self._operation(step)

    def _branch(self, branch: Operation, split: Split | None) -> Lines:
        heads = f"if {self.value(branch.inputs[0])}:", "else:"
        for head, side in zip(heads, branch.blocks, strict=True):
            yield head
            yield from indented(
                [*self._block(side, split), *self._assign(branch.outputs, side.outputs)]
            )

    def _loop(self, loop: Operation, split: Split | None) -> Lines:
        (limit, going, *initial), (block,) = loop.inputs, loop.blocks
        counter, carried = variable(block.inputs[0]), block.inputs[1:]
        yield from self._assign(carried, initial)
        yield f"{counter}, {counter}_going = 0, {self.value(going)}"
        yield f"while {counter}_going and {counter} < {self.value(limit)}:"
        yield from indented(
            [
                *self._block(block, split),
                f"{counter}_going = {self.value(block.outputs[0])}",
                *self._assign(carried, block.outputs[1:]),
                f"{counter} += 1",
            ]
        )
        yield from self._assign(loop.outputs, carried)

    def _assign(self, targets: Sequence[int], sources: Sequence[int]) -> Lines:
        """Set all at once, as a loop may swap its values."""
        pairs = zip(targets, sources, strict=True)
        values = [self._scope.annotated(self.value(s), self._types.get(t)) for t, s in pairs]
        if values:
            yield f"{as_tuple([*map(variable, targets)])} = {as_tuple(values)}"

    def _operation(self, operation: Operation) -> Lines:
        targets = [variable(number) for number in operation.outputs]
        if eager.function_of(operation) is None and operation.kind not in _TYPED:
            raise refusal(f"{operation.node.place} runs only as a part of its own model")
        if operation.kind == "prim::SetAttr":
            yield " = ".join(map(self.value, self._access(operation)))
        elif not targets:
            yield self._expression(operation)
        else:
            is_one = len(targets) == 1 and not operation.kind.endswith("Unpack")
            yield f"{targets[0] if is_one else as_tuple(targets)} = {self._expression(operation)}"

    def _access(self, operation: Operation) -> Sequence[int]:
        if not isinstance(self._known.get(operation.inputs[0]), Attribute):
            raise refusal(f"{operation.node.place} uses an object outside the segments")
        return operation.inputs

    def _expression(self, operation: Operation) -> str:
        if operation.schema is not None and operation.kind not in _TYPED:
            return self._call(operation)
        inputs, scope = [self.value(number) for number in operation.inputs], self._scope
        kind: Type = self._types.get(operation.outputs[0]) if operation.outputs else None
        match operation.kind:
            case "prim::GetAttr":
                text, held = self._state[self._known[self._access(operation)[0]]]
                is_narrower = kind and kind.kind() != held.kind() == "OptionalType"
                return scope.unwrapped(text, held) if is_narrower else text
            case "prim::ListConstruct":
                return scope.annotated(f"[{', '.join(inputs)}]", kind)
            case "prim::DictConstruct":
                pairs = map(": ".join, zip(inputs[::2], inputs[1::2], strict=True))
                return scope.annotated(f"{{{', '.join(pairs)}}}", kind)
            case "prim::TupleConstruct":
                return scope.tuple_of(inputs, kind)
            case "prim::ListUnpack" | "prim::TupleUnpack":
                return inputs[0]
            case "prim::TupleIndex":
                return f"{inputs[0]}[{inputs[1]}]"
            case "prim::unchecked_cast":
                if kind.kind() in ("OptionalType", "NoneType"):
                    return scope.annotated(inputs[0], kind) if kind.containedTypes() else "None"
                return scope.unwrapped(inputs[0], torch._C.OptionalType(kind))
            case "prim::tolist":
                return scope.annotated(f"{inputs[0]}.tolist()", kind)
            case "prim::Uninitialized":
                return scope.annotated(scope.constant(placeholder(kind), kind), kind)
            case "prim::Print":
                return f"print({', '.join(inputs)})"
            case name if name in _ARITHMETIC:
                return _ARITHMETIC[name].format(*inputs)
            case name if operation.is_arithmetic:
                return f"torch.ops.{name.replace('::', '.')}({', '.join(inputs)})"
        raise refusal(f"{operation.node.place} is outside the segments, and has no schema")

    def _call(self, operation: Operation) -> str:
        values = [
            self._scope.constant(self._known[number], None)
            if _takes_number(operation, position, self._known.get(number))
            else self.value(number)
            for position, number in enumerate(operation.inputs)
        ]
        positional, keywords = operation.traits.split(values)
        arguments = [*positional, *(f"{name}={value}" for name, value in keywords.items())]
        return f"torch.ops.{operation.kind.replace('::', '.')}({', '.join(arguments)})"


def _takes_number(operation: Operation, position: int, value: Any) -> bool:
    """A Python number in the place of a tensor keeps its weak type by the overload for numbers."""
    types = list(operation.traits.types)
    if not isinstance(value, int | float) or types[position : position + 1] != ["Tensor"]:
        return False
    types[position] = "number"
    return schemas.overload_taking(operation.kind, tuple(types)) is not None
