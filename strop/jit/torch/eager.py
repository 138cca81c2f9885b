"""Run a graph's operations on real values, as PyTorch would."""

from collections.abc import Callable
from typing import Any

import torch

from strop.frontends.pytorch.interpret import containers
from strop.frontends.pytorch.ir import schemas
from strop.frontends.pytorch.ir.aliases import changes_inputs
from strop.frontends.pytorch.ir.graph import Attribute, Graph, Opaque, Operation
from strop.guards.writes import TensorWeight
from strop.support.pytree import mapped
from strop.support.tensors import to_tensor
from strop.support.weights import Weight


def real(constant: Any, tensor_of: Callable[[TensorWeight], Any] | None = None) -> Any:
    """Return a constant as PyTorch takes it, in containers of its own."""

    def value(x: Weight | Opaque) -> Any:
        if isinstance(x, TensorWeight):
            return tensor_of(x) if tensor_of else x.tensor.detach()
        return to_tensor(x.array) if isinstance(x, Weight) else x.value

    return mapped(constant, Weight | Opaque, value)


def function_of(operation: Operation) -> Callable[..., Any] | None:
    """Return None if only the model's own interpreter can run it."""
    if operation.kind in ("prim::GetAttr", "prim::SetAttr"):
        return _access
    if operation.kind == "prim::Print":
        return print
    if function := containers.container_function(operation) or operation.function:
        return function
    schema, operator = operation.schema, operation.operator
    if operator is None or "..." in str(schema):
        return None
    return lambda *values: mapped(schemas.call(operator, schema, *values), torch.device, str)


def is_pure(graph: Graph) -> bool:
    """Return whether PyTorch could run it at any time, on its inputs and weights alone."""
    if graph.state or changes_inputs(graph):
        return False
    return all(
        operation.blocks or (function_of(operation) and not _may_draw(operation, graph))
        for operation in graph.body.walk()
    )


def has_custom_operators(graph: Graph) -> bool:
    """Nothing tells whether those draw random numbers."""
    return not all(operation.kind.startswith(schemas.BUILT_IN) for operation in graph.body.walk())


def _may_draw(operation: Operation, graph: Graph) -> bool:
    constants = [graph.known.get(number) for number in operation.inputs]
    return schemas.draws(operation.operator, operation.traits.named(constants))


def _access(owner: Any, *rest: Any) -> Any:
    if isinstance(owner, Attribute):
        return owner.set(*rest) if rest else owner.get()
    name, *value = rest
    if isinstance(owner, dict):
        return owner.update({name: value[0]}) if value else owner[name]
    return setattr(owner, name, *value) if value else getattr(owner, name)
