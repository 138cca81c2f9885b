"""What a traced FX node does beside giving its result: write to a storage, or draw numbers."""

from collections.abc import Iterable
from typing import Any

import torch
from torch.fx import Node

from strop.frontends.pytorch.ir import schemas
from strop.support.pytree import found


def storage_of(node: Any) -> Any:
    value: Any = node.meta.get("val") if isinstance(node, Node) else None
    is_dense = isinstance(value, torch.Tensor) and value.layout == torch.strided
    return value.untyped_storage() if is_dense else None


def is_random(node: Node) -> bool:
    return hasattr(node.target, "_schema") and schemas.draws(node.target, _arguments(node)[1])


def writes_to(node: Node, inputs: Iterable[Node]) -> bool:
    written = written_storages(node)
    return bool(written) and not written.isdisjoint(map(storage_of, inputs))


def written_storages(node: Node) -> set[Any]:
    if not hasattr(node.target, "_schema"):
        return set()
    traits, given = _arguments(node)
    changed = [given[traits.names[n]] for n in traits.written]
    if given.get("training") or given.get("use_input_stats"):
        changed.append(given.get("running_mean"))
    return {storage_of(x) for x in found(changed, Node)} - {None}


def _arguments(node: Any) -> tuple[schemas.Traits, dict[str, Any]]:
    traits = schemas.traits_of(schema := node.target._schema)
    return traits, traits.named(schemas.bind(schema, node.args, node.kwargs))
