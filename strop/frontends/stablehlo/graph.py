"""A module as plain data, which outlives MLIR's context. Values are numbered across functions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from strop.converters.registry import Node
from strop.mhlo_builder.stablehlo.reader import Type


@dataclass(frozen=True, eq=False)
class HloOperation:
    node: Node
    operands: Sequence[int]
    results: Sequence[int]
    types: Sequence[Type | None]  # of the results; None for one that strop lacks
    attributes: Mapping[str, Any] = field(default_factory=dict)
    regions: Sequence[HloBlock] = ()
    callee: HloBlock | None = None  # of a call, or a composite's decomposition
    problem: str | None = None  # why no converter could take it


@dataclass(frozen=True, eq=False)
class HloBlock:
    """A function's body, or a region."""

    arguments: Sequence[int]
    types: Sequence[Type | None]  # of the arguments
    operations: Sequence[HloOperation]
    results: Sequence[int]
    size: int  # in operations, with functions inlined
    depth: int  # of the functions and regions inside

    def producer(self, value: int, schema: str) -> HloOperation | None:
        """Return the operation here that gives the value, if it is of this kind."""
        found = next((op for op in self.operations if value in op.results), None)
        return found if found and found.node.schema == schema else None
