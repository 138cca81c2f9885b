"""Read a verified module's entry function, and all that it calls, into a graph."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np

from strop.converters.registry import Node
from strop.converters.stablehlo.conventions import custom_call
from strop.errors import ModelError, UnsupportedError
from strop.mhlo_builder.stablehlo import reader
from strop.mhlo_builder.stablehlo.mlir import ir
from strop.mhlo_builder.stablehlo.reader import Type
from strop.support import limits

from .graph import HloBlock, HloOperation
from .parser import resources

_DIALECTS = ("stablehlo", "chlo", "mhlo", "sdy", "func")
# How XLA would make a custom call, which says nothing of what it computes.
_CALLING_CONVENTION = (
    "api_version",
    "has_side_effect",
    "operand_layouts",
    "result_layouts",
    "output_operand_aliases",
)
_DEEP = "a nesting of {} functions and regions"


class ModuleReader:
    def __init__(self, module: Any) -> None:
        self._module = module
        self.functions = {
            op.attributes["sym_name"].value: op.operation
            for op in module.body.operations
            if op.operation.name == "func.func" and len(op.regions[0].blocks) == 1
        }
        self._bodies: dict[str, HloBlock | None] = {}  # None while it is being read
        self._numbers: dict[Any, int] = {}
        self._positions = count(1)

    def entry(self) -> str:
        """Return the name of `@main`, or of the only public function."""
        public = [
            name
            for name, op in self.functions.items()
            if reader.attributes(op).get("sym_visibility", "public") == "public"
        ]
        if "main" not in self.functions and len(public) != 1:
            raise ModelError(f"the module has no @main, and {len(public)} public functions")
        return "main" if "main" in self.functions else public[0]

    def function(self, name: str, level: int = 0) -> HloBlock:
        if name not in self.functions:
            raise UnsupportedError(f"@{name} is not a function with one block")
        if name not in self._bodies:
            self._bodies[name] = None
            self._bodies[name] = self._block(self.functions[name].regions[0].blocks[0], level)
        if (body := self._bodies[name]) is None:
            raise UnsupportedError(f"@{name} calls itself")
        return body

    def _block(self, block: Any, level: int) -> HloBlock:
        limits.require(level, limits.NESTING, _DEEP)
        arguments = self._numbered(block.arguments)
        *views, end = block.operations
        if end.operation.name not in ("func.return", "stablehlo.return"):
            raise ModelError(f"a block ends in {end.operation.name}, and not in a return")
        operations = [self._operation(view.operation, level + 1) for view in views]
        inner = [b for op in operations for b in (*op.regions, op.callee) if b]
        size = len(operations) + sum(b.size for b in inner)
        depth = max((b.depth + 1 for b in inner), default=0)
        limits.require(size, limits.NODES, "a module of {} operations")
        limits.require(level + depth, limits.NESTING, _DEEP)
        types = [_type(x.type) for x in block.arguments]
        return HloBlock(arguments, types, operations, self._numbered(end.operands), size, depth)

    def _numbered(self, values: Sequence[Any]) -> list[int]:
        return [self._numbers.setdefault(value, len(self._numbers)) for value in values]

    def _operation(self, op: Any, level: int) -> HloOperation:
        name = "stablehlo.constant" if op.name == "arith.constant" else op.name  # torch-mlir's
        types = [_type(x.type) for x in op.results]
        is_known = name.partition(".")[0] in _DIALECTS
        node = Node(name.replace(".", "::", 1) if is_known else name, self._place(op), len(types))
        if name == "stablehlo.custom_call":
            node = replace(node, schema=custom_call(op.attributes["call_target_name"].value))
        bare = HloOperation(node, self._numbered(op.operands), self._numbered(op.results), types)
        try:
            for x in (*op.operands, *op.results):
                reader.element_type(x.type)
            if not is_known or any(len(region.blocks) != 1 for region in op.regions):
                raise UnsupportedError("it is not an operation of StableHLO")
            attributes = reader.attributes(op)
        except UnsupportedError as error:
            return replace(bare, problem=str(error))
        regions, callee = [self._block(region.blocks[0], level) for region in op.regions], None
        if name == "func.call":
            callee = self.function(attributes["callee"], level)
        elif name == "stablehlo.composite":
            callee = self.function(attributes["decomposition"], level)
            if attributes["name"].startswith("chlo."):  # ours is better than its decomposition
                bare = replace(bare, node=replace(node, schema=f"chlo::{attributes['name'][5:]}"))
            attributes = attributes.get("composite_attributes", {})
        elif name == "stablehlo.custom_call":
            regions = [self.function(f, level) for f in attributes.pop("called_computations", ())]
            attributes = _configuration(attributes)
        elif name == "stablehlo.constant" and isinstance(attributes["value"], str):
            attributes = {"value": self._resource(attributes["value"], types[0], node)}
        if "mode<DEFAULT>" in str(attributes.get("result_accuracy")):
            del attributes["result_accuracy"]
        # A name with a dot is another tool's note, which MLIR lets anyone drop.
        attributes = {key: value for key, value in attributes.items() if "." not in key}
        return replace(bare, attributes=attributes, regions=regions, callee=callee)

    def _place(self, op: Any) -> str:
        location, position = op.location, next(self._positions)
        if isinstance(location, ir.FileLineColLoc) and location.filename == "-":
            return f"{op.name} in line {location.start_line}"
        label = f" {location.name_str!r}" if isinstance(location, ir.NameLoc) else ""
        return f"{op.name}{label} (operation {position})"

    @cached_property
    def _resources(self) -> dict[str, bytes]:
        return resources(self._module)

    def _resource(self, text: str, stated: Any, node: Node) -> np.ndarray:
        if not text.startswith("dense_resource<"):
            raise UnsupportedError(f"the constant is not dense, at {node.place}")
        data = self._resources.get(text.partition("<")[2].rpartition("> :")[0], b"")
        if len(data) != math.prod(stated.shape) * stated.dtype.itemsize:
            raise ModelError(f"the file has {len(data)} bytes for {text}, at {node.place}")
        return reader.from_bytes(data, stated.dtype).reshape(stated.shape)


def _type(given: Any) -> Type | None:
    found = None
    with suppress(UnsupportedError):
        found = reader.tensor_type(given)
    if found:
        size = math.prod(filter(None, found.shape)) * found.dtype.itemsize
        limits.require(len(found.shape), limits.RANK, "a tensor of rank {}")
        limits.require(size, limits.TENSOR_BYTES, "a tensor of {} bytes")
    return found


def _configuration(attributes: dict[str, Any]) -> dict[str, Any]:
    """Return a custom call's own attributes, with the entries of its dictionaries among them."""
    own: dict[str, Any] = {}
    for name, value in attributes.items():
        if name in ("backend_config", "mhlo.backend_config", "mhlo.attributes"):
            own |= value if isinstance(value, dict) else {name: value} if value else {}
        elif name not in ("call_target_name", *_CALLING_CONVENTION):
            own[name] = value
    return own
