"""Read a TorchScript graph into plain Python values, with a snapshot of the module's attributes."""

import os
import re
from collections import namedtuple
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from strop.converters.registry import Node
from strop.errors import UnsupportedError

from .arrays import to_array

_TORCH = os.path.join(os.path.dirname(torch.__file__), "")


@dataclass(frozen=True, eq=False)
class Weight:
    name: str
    array: np.ndarray


@dataclass(frozen=True)
class Operation:
    node: Node
    kind: str
    schema: Any  # a torch.FunctionSchema, or None
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    blocks: tuple["Block", ...]
    fields: Any  # the class of a named tuple that it makes, or None


@dataclass(frozen=True)
class Block:
    inputs: tuple[int, ...]
    operations: tuple[Operation, ...]
    outputs: tuple[int, ...]

    def walk(self) -> Iterator[Operation]:
        for operation in self.operations:
            yield operation
            for block in operation.blocks:
                yield from block.walk()


def schema_text(node: torch.Node) -> str:
    schema = node.schema()
    return node.kind() if schema == "(no schema)" else schema


def read(script: Any, *, copy: bool) -> tuple[Block, dict[int, Any]]:
    """Return the body of a module's `forward` or of a function, and the values known up front."""
    graph, reader = script.inlined_graph, _Reader(copy)
    inputs = list(graph.inputs())
    if isinstance(script, torch.jit.ScriptModule):
        reader.known[inputs.pop(0).unique()] = script._c
    return reader.block(graph, inputs), reader.known


class _Reader:
    def __init__(self, copy: bool) -> None:
        self._copy = copy
        self.known: dict[int, Any] = {}
        self._weights: dict[Any, Weight] = {}
        self._schemas: dict[str, Any] = {"(no schema)": None}

    def block(self, block: Any, inputs: Any) -> Block:
        operations = []
        for node in block.nodes():
            owner = (
                self.known.get(node.inputsAt(0).unique())
                if node.kind() == "prim::GetAttr"
                else None
            )
            if node.kind() == "prim::Constant":
                is_code = node.output().type().kind() == "FunctionType"
                self.known[node.output().unique()] = (
                    None if is_code else self._snapshot(node.output().toIValue(), "")
                )
            elif isinstance(owner, torch._C.ScriptModule):
                name = node.s("name")
                self.known[node.output().unique()] = self._snapshot(getattr(owner, name), name)
            else:
                operations.append(self._operation(node))
        return Block(_ids(inputs), tuple(operations), _ids(block.outputs()))

    def _operation(self, node: Any) -> Operation:
        if (text := node.schema()) not in self._schemas:
            self._schemas[text] = torch._C.parse_schema(text)
        return Operation(
            Node(schema_text(node), _place(node), node.outputsSize()),
            node.kind(),
            self._schemas[text],
            _ids(node.inputs()),
            _ids(node.outputs()),
            tuple(self.block(block, block.inputs()) for block in node.blocks()),
            _named_tuple(node.output().type()) if node.kind() == "prim::TupleConstruct" else None,
        )

    def _snapshot(self, value: Any, name: str) -> Any:
        if isinstance(value, list | tuple):
            items = [self._snapshot(item, name) for item in value]
            return items if isinstance(value, list) else tuple(items)
        if isinstance(value, dict):
            return {key: self._snapshot(item, name) for key, item in value.items()}
        if not isinstance(value, torch.Tensor):
            return str(value) if isinstance(value, torch.device) else value
        if _is_python_number(value):
            return value.item()
        try:
            key = value.data_ptr(), value.shape, value.stride(), value.dtype  # tied weights are one
            if key not in self._weights:
                self._weights[key] = Weight(name, np.array(to_array(value), copy=self._copy))
        except (TypeError, RuntimeError) as error:
            raise UnsupportedError(f"cannot take the model's tensor {name!r}: {error}") from error
        return self._weights[key]


def _ids(values: Any) -> tuple[int, ...]:
    return tuple(value.unique() for value in values)


def _is_python_number(tensor: torch.Tensor) -> bool:
    """A trace holds a Python number as a tensor with a hidden mark, which only promotion shows."""
    if tensor.ndim or tensor.dtype not in (torch.float64, torch.int64):
        return False
    narrow = torch.float32 if tensor.is_floating_point() else torch.int32
    return torch.result_type(torch.zeros((), dtype=narrow), tensor) == narrow


def _named_tuple(tuple_type: Any) -> Any:
    match = re.fullmatch(r"(?:.*\.)?(\w+)", tuple_type.annotation_str)
    if match is None:
        return None
    # Only the type's text has the names: "NamedTuple(a : Tensor, b : (int, int))".
    text, fields = tuple_type.str().removeprefix("NamedTuple("), []
    for element in tuple_type.elements():
        field, _, text = text.partition(" : ")
        fields.append(field)
        text = text[len(element.str()) :].removeprefix(", ")
    return namedtuple(match[1], fields, rename=True)


def _place(node: Any) -> str:
    """Name the operator, the submodule and the line that a node came from."""
    scope = node.scopeName().rpartition("/")[2].removeprefix("__module.")
    lines = re.findall(
        r'File "(.+?)", line (\d+)|^(.+?)\((\d+)\): ', node.sourceRange(), re.MULTILINE
    )
    files = [(scripted or traced, a or b) for scripted, a, traced, b in lines]
    own = [f"{Path(file).name}:{line}" for file, line in files if not file.startswith(_TORCH)]
    return node.kind() + (f" in {scope}" if scope else "") + (f" ({own[0]})" if own else "")
