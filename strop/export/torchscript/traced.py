"""The `forward` of a plain module or an exported program, which tries each of its graphs in turn.

Nothing is declared, so the parameters' types follow from the calls that were exported. What the
frontend checks in Python before it runs a graph is checked here in TorchScript.
"""

import inspect
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import torch
from torch.utils._sympy.printers import PythonPrinter

from strop.frontends.pytorch.capture.base import FlatInput, GraphSignature
from strop.frontends.pytorch.ir.dtypes import code_of
from strop.frontends.pytorch.ir.graph import Attribute, Graph
from strop.frontends.pytorch.ir.shape_guards import ShapeGuards
from strop.jit.torch.segments import Segment
from strop.support.pytree import mapped

from .statements import Lines, Statements, indented, variable
from .syntax import TENSOR, ModuleScope, Type, as_tuple, identifier, refusal, type_of, unified

_Parameter = inspect.Parameter
_UNCOVERED = (
    "no saved program covers these arguments' types, sizes or values, and a loaded model does not "
    "compile. Before to_torchscript(), use `dynamic` or make such a call"
)


def forward(
    declared: Sequence[_Parameter],
    cases: Sequence[GraphSignature],
    segments: Mapping[Graph, Segment],
    scope: ModuleScope,
) -> Lines:
    parameters = {p.name: p for p in _parameters(declared, cases)}
    calls = [
        {name: case.arguments.get(name, p.default) for name, p in parameters.items()}
        for case in cases
    ]
    names = {name: identifier(name, n) for n, name in enumerate(parameters)}
    types = {
        name: _type([p.default, *(call[name] for call in calls)]) for name, p in parameters.items()
    }
    yield scope.head((names[n], types[n], p) for n, p in parameters.items()) + ":"
    attributes = dict.fromkeys(a for case in cases for a in (*case.state, *case.graph.state))
    scope.keep_state({a: _type([a.get(), *_states(a, cases)]) for a in attributes})
    for case, call in zip(cases, calls, strict=True):
        match = _Match(scope)
        for name, value in call.items():
            match.add(names[name], types[name], value)
        for attribute, value in case.state.items():
            match.add(*scope.state[attribute], value)
        stated = (
            re.sub(r"L\['(\w+)'\]", lambda m: names.get(m[1], m[0]), c) for c in case.conditions
        )
        tests = [*match.tests, *_guarded(case.guards, match.sizes()), *stated]
        yield f"    if {' and '.join(f'({test})' for test in tests) or True}:"
        yield from indented(indented(_body(case, segments[case.graph], match, scope)))
    yield f"    raise RuntimeError({_UNCOVERED!r})"


def _parameters(
    declared: Sequence[_Parameter], cases: Sequence[GraphSignature]
) -> Iterator[_Parameter]:
    """Spell out `*args` and `**kwargs`, and drop what has a default that TorchScript lacks."""
    known = {p.name for p in declared}
    more = [
        name for name in dict.fromkeys(n for c in cases for n in c.arguments) if name not in known
    ]
    kind: Any = _Parameter.POSITIONAL_OR_KEYWORD
    for p in declared:
        if p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD):
            is_positional = p.kind == p.VAR_POSITIONAL
            for name in (name for name in more if name.startswith("argument_") == is_positional):
                yield _Parameter(name, kind if is_positional else p.KEYWORD_ONLY)
        elif p.default is p.empty or isinstance(p.default, int | float | str | tuple | None):
            yield p.replace(kind=max(kind, p.kind))
        elif any(p.name in case.arguments for case in cases):
            yield _Parameter(p.name, max(kind, p.kind))
        else:
            kind = p.KEYWORD_ONLY


def _states(attribute: Attribute, cases: Sequence[GraphSignature]) -> list[Any]:
    return [case.state[attribute] for case in cases if attribute in case.state]


def _type(values: Sequence[Any]) -> Type:
    given = [value for value in values if value is not _Parameter.empty]
    kind = reduce(unified, (type_of(mapped(x, FlatInput, _example)) for x in given))
    return torch._C.OptionalType(TENSOR) if kind.kind() == "NoneType" else kind


def _example(leaf: FlatInput) -> Any:
    return torch.empty(0) if torch.is_tensor(leaf.example) else leaf.example


class _Match:
    """The tests for a call to fit a signature, and the expression for each leaf if it does."""

    def __init__(self, scope: ModuleScope) -> None:
        self.tests, self.leaves, self._scope = (
            list[str](),
            dict[int, tuple[str, FlatInput]](),
            scope,
        )

    def add(self, text: str, kind: Type, value: Any) -> None:
        if value is _Parameter.empty:
            raise refusal(f"some calls give {text}, and others do not")
        is_none = (value.example if isinstance(value, FlatInput) else value) is None
        if kind.kind() == "OptionalType":
            self.tests.append(f"{text} is {'' if is_none else 'not '}None")
            if not is_none:
                kind, text = kind.getElementType(), self._scope.unwrapped(text, kind)
        inner = kind.containedTypes()
        if isinstance(value, FlatInput):
            self._leaf(text, kind, value)
        elif isinstance(value, Mapping):
            self.tests.append(
                f"list({text}.keys()) == {[*value]!r}" if value else f"len({text}) == 0"
            )
            for key, item in value.items():
                self.add(f"{text}[{key!r}]", inner[1], item)
        elif isinstance(value, list | tuple):
            is_list = kind.kind() == "ListType"
            self.tests += [f"len({text}) == {len(value)}"] * is_list
            for n, item in enumerate(value):
                self.add(f"{text}[{n}]", inner[0 if is_list else n], item)
        elif value is not None:
            self.tests.append(f"{text} == {self._scope.constant(value, kind)}")

    def _leaf(self, text: str, kind: Type, leaf: FlatInput) -> None:
        self.leaves[leaf.position], x = (text, leaf), leaf.example
        if torch.is_tensor(x):
            self.tests.append(f"{text}.dtype == {code_of(x.dtype)}")
            self.tests.append(f"{text}.dim() == {x.ndim}")
            if leaf.strides is True:
                self.tests.append(f"{text}.is_contiguous()")
            elif leaf.strides:
                self.tests.append(f"{text}.stride() == {[*leaf.strides]}")
        elif x is not None and type(x) is not int:  # the guards cover an integer
            self.add(text, kind, x)

    def sizes(self) -> Iterator[str]:
        for _, (text, leaf) in sorted(self.leaves.items()):
            if torch.is_tensor(leaf.example):
                yield from (f"{text}.size({axis})" for axis in range(leaf.example.ndim))
            elif type(leaf.example) is int:
                yield text


def _guarded(guards: ShapeGuards, sizes: Iterator[str]) -> Iterator[str]:
    pairs, symbols = list(zip(guards.expected, sizes, strict=True)), dict[str, str]()

    def spelled(expression: Any) -> str:
        text = PythonPrinter().doprint(expression)
        return re.sub(r"\w+", lambda word: symbols.get(word[0], word[0]), text)

    for expression, size in sorted(pairs, key=lambda pair: not pair[0].is_Symbol):
        for symbol in (s for s in expression.free_symbols if s.name not in symbols):
            offset, factor = spelled(expression.subs(symbol, 0)), expression.coeff(symbol)
            symbols[symbol.name] = (
                size if expression.is_Symbol else f"(({size} - ({offset})) // {factor})"
            )
        if spelled(expression) != size:
            yield f"{size} == {spelled(expression)}"
    yield from map(spelled, guards.conditions)


@dataclass(frozen=True)
class _Text:
    """An expression, in the place of a value."""

    text: str


def _body(case: GraphSignature, segment: Segment, match: _Match, scope: ModuleScope) -> Lines:
    graph = case.graph
    for position, number in enumerate(graph.body.inputs):
        yield f"{variable(number)} = {match.leaves[position][0]}"
    statements = Statements(graph, dict(_types(case)), scope)
    yield from statements.segment(segment)
    (output,), flat = graph.body.outputs, statements.value(graph.body.outputs[0])
    (count,) = (len(op.inputs) for op in graph.body.operations if output in op.outputs)
    result = graph.pack([[_Text(f"{flat}[{n}]") for n in range(count)]])
    yield f"return {_result(result, scope)}"


def _types(case: GraphSignature) -> Iterator[tuple[int, Type]]:
    """FX leaves to the schema whether 1 is a float, or what an empty list is of."""
    known, operations = case.graph.known, list(case.graph.body.walk())
    lists = {op.outputs[0]: op.inputs for op in operations if op.kind == "prim::ListConstruct"}
    for op in operations:
        if op.kind == "prim::GetAttr" and known[op.inputs[0]] in case.state:
            yield op.outputs[0], _type([case.state[known[op.inputs[0]]]])
        for number, argument in zip(
            op.inputs, op.schema.arguments if op.schema else (), strict=False
        ):
            kind = argument.type
            kind = kind.getElementType() if kind.kind() == "OptionalType" else kind
            if re.search(r"\bt\b", str(kind)):
                continue
            if number in lists and kind.kind() == "ListType":
                yield number, kind
                yield from ((n, kind.getElementType()) for n in lists[number] if n in known)
            elif number in known:
                yield number, kind


def _result(value: Any, scope: ModuleScope) -> str:
    if isinstance(value, _Text):
        return value.text
    if isinstance(value, Mapping):  # as transformers' outputs are
        return f"{{{', '.join(f'{key!r}: {_result(x, scope)}' for key, x in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(_result(item, scope) for item in value)}]"
    if isinstance(value, tuple):
        items = as_tuple([_result(item, scope) for item in value])
        return scope.name(type(value)) + items if hasattr(value, "_fields") else items
    if isinstance(value, int | float | str | None):
        return scope.constant(value, None)
    raise refusal(f"it returns a {type(value).__name__}")
