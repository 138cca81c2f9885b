"""Whether a graph is a function of its inputs and weights, which PyTorch can run at any time."""

from typing import Any

from strop.frontends.pytorch.ir import schemas
from strop.frontends.pytorch.ir.aliases import Aliases
from strop.frontends.pytorch.ir.graph import Graph, Operation

from . import eager

_BUILT_IN = ("aten::", "prim::", "prims::")


def is_pure(graph: Graph) -> bool:
    aliases = Aliases(graph.body, graph.known)
    if graph.state or any(map(aliases.is_changed, graph.body.inputs)):
        return False
    return all(
        operation.blocks or (eager.function_of(operation) and not _may_draw(operation, graph))
        for operation in graph.body.walk()
    )


def has_custom_operators(graph: Graph) -> bool:
    """Nothing tells whether those draw random numbers."""
    return any(not operation.kind.startswith(_BUILT_IN) for operation in graph.body.walk())


def operator_of(operation: Operation) -> Any:
    return operation.schema and schemas.overload_of(operation.kind, operation.overload)


def _may_draw(operation: Operation, graph: Graph) -> bool:
    pairs = zip(operation.traits.names, operation.inputs, strict=False)
    return schemas.draws(operator_of(operation), {name: graph.known.get(n) for name, n in pairs})
