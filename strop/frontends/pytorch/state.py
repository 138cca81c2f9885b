"""Tell a module's state from its weights, and take a snapshot of the weights."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from strop.errors import UnsupportedError
from strop.tensors import to_array

from . import schemas
from .aliases import Aliases
from .ir import Attribute, Block, Opaque, Weight
from .nested import found, mapped


class Snapshots:
    """Gives one `Weight` for each tensor, however many names or graphs it has."""

    def __init__(self, *, copy: bool) -> None:
        self._copy = copy
        self._weights: dict[Any, tuple[torch.Tensor, Weight]] = {}

    def take(self, value: Any, name: str) -> Any:
        """Return a constant as the `ir` spells it."""
        return mapped(value, torch.Tensor | torch.device, lambda x: self._take(x, name))

    def _take(self, x: torch.Tensor | torch.device, name: str) -> Any:
        if isinstance(x, torch.device):
            return str(x)
        if _is_python_number(x):
            return x.item()
        try:
            key = x.data_ptr(), x.shape, x.stride(), x.dtype
            if key not in self._weights:  # the tensor is kept, so that its address stays its own
                self._weights[key] = x, Weight(name, np.array(to_array(x), copy=self._copy))
        except (TypeError, RuntimeError, UnsupportedError) as error:
            return Opaque(x, f"cannot take the model's tensor {name!r}: {error}")
        return self._weights[key][1]


def _is_python_number(tensor: torch.Tensor) -> bool:
    """A trace holds a Python number as a tensor with a hidden mark, which only promotion shows."""
    if tensor.ndim or tensor.dtype not in (torch.float64, torch.int64):
        return False
    narrow = torch.float32 if tensor.is_floating_point() else torch.int32
    return torch.result_type(torch.zeros((), dtype=narrow), tensor) == narrow


def settle(
    body: Block,
    known: Mapping[int, Any],
    snapshots: Snapshots,
    is_set_elsewhere: Callable[[Attribute], bool],
) -> tuple[Block, dict[int, Any]]:
    """Make constants of the attributes that nothing sets or changes in place."""
    attributes = {n: a for n, a in known.items() if isinstance(a, Attribute)}
    reads = {op.outputs[0]: op.inputs[0] for op in body.walk() if _accesses(op, "Get", attributes)}
    owners = {output: attributes[n].owner for output, n in reads.items()}
    aliases = Aliases(body, {**_likely_flags(body, owners), **known})
    state = {op.inputs[0] for op in body.walk() if _accesses(op, "Set", attributes)}
    state |= {n for n, a in attributes.items() if is_set_elsewhere(a)}
    mutable = {n for n in attributes if aliases.is_changed(n) and _is_mutable(attributes[n].get())}
    memory = {address for n in mutable for address in _addresses(attributes[n])}
    state |= mutable | {n for n, a in attributes.items() if memory & _addresses(a)}
    constants = {
        output: snapshots.take(attributes[n].get(), attributes[n].name)
        for output, n in reads.items()
        if n not in state
    }

    def without_reads(block: Block) -> Block:
        kept = (op for op in block.operations if constants.keys().isdisjoint(op.outputs))
        operations = (replace(op, blocks=tuple(map(without_reads, op.blocks))) for op in kept)
        return replace(block, operations=tuple(operations))

    return without_reads(body), {**known, **constants}


def _likely_flags(body: Block, owners: Mapping[int, Any]) -> dict[int, bool]:
    """Take a computed flag to follow its module's mode. If not, a write to a weight is refused."""
    flags: dict[int, bool] = {}
    for operation in body.walk():
        if places := schemas.statistics(operation):
            mean, _, flag = (operation.inputs[n] for n in places)
            flags[flag] = flags.get(flag) or getattr(owners.get(mean), "training", True)
    return flags


def _accesses(operation: Any, how: str, attributes: Mapping[int, Attribute]) -> bool:
    return operation.kind == f"prim::{how}Attr" and operation.inputs[0] in attributes


def _is_mutable(value: Any) -> bool:
    return isinstance(value, torch.Tensor | list | dict | tuple)


def _addresses(attribute: Attribute) -> set[int]:
    dense = (x for x in found(attribute.get(), torch.Tensor) if x.layout == torch.strided)
    return {x.untyped_storage().data_ptr() for x in dense if x.numel()}
