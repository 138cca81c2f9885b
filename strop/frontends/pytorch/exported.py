"""Read the graph of an `ExportedProgram`, and tell its inputs from its weights."""

from collections.abc import Mapping
from functools import reduce
from types import SimpleNamespace
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind

from strop.errors import UnsupportedError

from . import fx
from .ir import Attribute, Block
from .state import Snapshots, settle
from .watching import Slot


def user_inputs(program: ExportedProgram) -> list[torch.fx.Node]:
    pairs = zip(
        program.graph.find_nodes(op="placeholder"), program.graph_signature.input_specs, strict=True
    )
    return [node for node, spec in pairs if spec.kind == InputKind.USER_INPUT]


def lifted(program: ExportedProgram) -> dict[str, tuple[str, Any]]:
    """Return the model's name and the value for each placeholder that the caller does not fill."""
    values = {**program.constants, **program.state_dict}
    return {
        spec.arg.name: (spec.target or "", values.get(spec.target or ""))
        for spec in program.graph_signature.input_specs
        if spec.kind != InputKind.USER_INPUT
    }


def read(
    module: torch.fx.GraphModule,
    tensors: Mapping[str, tuple[str, Any]],
    snapshots: Snapshots,
    live: Any = None,
) -> tuple[Block, dict[int, Any]]:
    """Return a body whose state is its slots and those `lifted` tensors that it changes.

    With a `live` model, all the tensors that are its attributes are state.
    """
    reader = fx.Reader(snapshots)
    used = {node.name for node in module.graph.find_nodes(op="placeholder") if node.users}
    given: dict[str, Attribute | None] = dict.fromkeys(tensors)
    for placeholder in used & tensors.keys():
        name, value = tensors[placeholder]
        slot = _slot(live, name)
        if live is not None and slot is None and getattr(value, "requires_grad", False):
            raise UnsupportedError(f"{name!r} needs gradients, but is no attribute of the model")
        given[placeholder] = slot or Attribute(SimpleNamespace(**{name: value}), name)
    return settle(
        reader.read(module, given), reader.known, snapshots, lambda a: isinstance(a, Slot)
    )


def _slot(model: Any, path: str) -> Slot | None:
    *parents, name = path.split(".")
    owner = reduce(lambda module, child: getattr(module, child, None), parents, model)
    slot = Slot(owner, name)
    return slot if isinstance(owner, torch.nn.Module) and torch.is_tensor(slot.get()) else None
