"""The `forward` of a model from TorchScript, which states its signature and its values' types."""

import inspect
from collections.abc import Iterator
from typing import Any

import torch

from strop.frontends.pytorch.ir.graph import Attribute
from strop.jit.torch.segments import Segment

from .statements import Lines, Statements, indented, variable
from .syntax import ModuleScope, Type, identifier


def forward(
    script: Any, signature: inspect.Signature, segment: Segment, scope: ModuleScope
) -> Lines:
    is_module, graph = isinstance(script, torch.jit.ScriptModule), segment.graph
    schema = script._c._get_method("forward").schema if is_module else script.schema
    inlined = script.inlined_graph  # it numbers its values as it did for the frontend
    types = dict(_types(inlined))
    names = [identifier(name, n) for n, name in enumerate(signature.parameters)]
    taken = (argument.type for argument in schema.arguments[is_module:])
    head = scope.head(zip(names, taken, signature.parameters.values(), strict=True))
    yield f"{head} -> {scope.type(schema.returns[0].type)}:"
    state = {
        graph.known[op.inputs[0]]: types[op.outputs[0] if op.outputs else op.inputs[1]]
        for kind in ("prim::SetAttr", "prim::GetAttr")  # a read has the declared type
        for op in graph.body.walk()
        if op.kind == kind and isinstance(graph.known.get(op.inputs[0]), Attribute)
    }
    scope.keep_state(state)
    statements = Statements(graph, types, scope)
    entry = (f"{variable(n)} = {name}" for n, name in zip(graph.body.inputs, names, strict=True))
    yield from indented([*entry, *statements.segment(segment)])
    yield f"    return {', '.join(map(statements.value, graph.body.outputs))}"


def _types(block: Any) -> Iterator[tuple[int, Type]]:
    yield from ((value.unique(), value.type()) for value in block.inputs())
    for node in block.nodes():
        yield from ((value.unique(), value.type()) for value in node.outputs())
        for inner in node.blocks():
            yield from _types(inner)
