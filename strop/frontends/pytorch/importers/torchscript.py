"""Read a TorchScript graph."""

import os
import re
from collections import namedtuple
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import torch

from strop.converters.registry import Node
from strop.support import limits
from strop.support.pytree import found

from ..ir.graph import Attribute, Block, Operation, TensorType
from ..ir.state import Constants, freeze

_TORCH = os.path.join(os.path.dirname(torch.__file__), "")
_GRADIENT_MODE = re.compile(r"^__torch__\.torch\.autograd\.grad_mode\b")


def schema_text(node: torch.Node) -> str:
    schema = node.schema()
    return node.kind() if schema == "(no schema)" else schema


def read(script: Any, constants: Constants, trainable: bool) -> tuple[Block, dict[int, Any]]:
    """Return the body of a module's `forward` or of a function, and the values known up front.

    If it is `trainable`, its attributes are read in each call.
    """
    graph, importer = script.inlined_graph, _ScriptImporter(constants, trainable)
    limits.require(_count(graph, 0), limits.NODES, "a graph of {} nodes")
    inputs, assigned = list(graph.inputs()), set[tuple[str, str]]()
    if isinstance(script, torch.jit.ScriptModule):
        importer.known[inputs.pop(0).unique()] = script._c
        assigned = set(_assignments(script))
    body = importer.block(graph, inputs)
    return freeze(
        body,
        importer.known,
        constants,
        lambda a: (trainable and _is_trained(a)) or (str(a.owner._type()), a.name) in assigned,
    )


def _count(block: Any, depth: int) -> int:
    """Count the nodes in a block, but for those that only name a constant or an attribute."""
    limits.require(depth, limits.NESTING, "a branch or a loop that is {} deep")
    return sum(
        1 + sum(_count(inner, depth + 1) for inner in node.blocks())
        for node in block.nodes()
        if node.kind() not in ("prim::Constant", "prim::GetAttr")
    )


class _GradientMode(Attribute):
    """Whether gradients are enabled, which a trainable graph reads as it reads its state."""

    def read(self) -> bool:
        return torch.is_grad_enabled()

    def write(self, value: bool) -> None:
        """A graph only reads it."""


def _is_trained(attribute: Attribute) -> bool:
    """An integer stays a constant, as it may decide sizes."""
    value = attribute.get()
    return isinstance(value, bool | float) or bool(found(value, torch.Tensor))


def _assignments(script: Any) -> Iterator[tuple[str, str]]:
    """Yield the class and the name of each attribute that any of the modules' methods sets."""
    for module in script.modules():
        for name in module._c._method_names():
            for node in module._c._get_method(name).graph.findAllNodes("prim::SetAttr"):
                yield str(node.inputsAt(0).type()), node.s("name")


class _ScriptImporter:
    def __init__(self, constants: Constants, trainable: bool) -> None:
        self._constants, self._trainable = constants, trainable
        self._detached = [False]  # outside, and in each open `torch.no_grad()`
        self.known: dict[int, Any] = {}
        self._same: dict[int, int] = {}  # the outputs of a branch that is decided already
        self._attributes: dict[tuple[Any, str], int] = {}
        self._numbers = count(-1, -1)  # for the values that TorchScript does not have
        self._schemas: dict[str, Any] = {"(no schema)": None}

    def block(self, block: Any, inputs: Any) -> Block:
        operations = tuple(self._operations(block))
        return Block(self._ids(inputs), operations, self._ids(block.outputs()))

    def _ids(self, values: Any) -> tuple[int, ...]:
        return tuple(self._same.get(value.unique(), value.unique()) for value in values)

    def _operations(self, block: Any) -> Iterator[Operation]:
        for node in block.nodes():
            kind, inputs, outputs = node.kind(), self._ids(node.inputs()), self._ids(node.outputs())
            first = self.known.get(inputs[0]) if inputs else None
            if kind == "prim::Constant":
                is_code = node.output().type().kind() == "FunctionType"
                self.known[outputs[0]] = (
                    None if is_code else self._constants.take(node.output().toIValue(), "")
                )
            elif kind == "prim::If" and isinstance(first, bool):
                taken = list(node.blocks())[not first]
                yield from self._operations(taken)
                self._same.update(zip(outputs, self._ids(taken.outputs()), strict=True))
            elif kind not in ("prim::GetAttr", "prim::SetAttr"):
                yield self._operation(node, inputs)
            elif not isinstance(first, torch._C.ScriptModule):  # an object's field
                self.known[name := next(self._numbers)] = node.s("name")
                yield self._operation(node, (inputs[0], name, *inputs[1:]))
            elif outputs and self._is_fixed(first, node.s("name")):
                self.known[outputs[0]] = self._constants.read(Attribute(first, node.s("name")))
            else:
                yield self._operation(node, (self._attribute(first, node.s("name")), *inputs[1:]))

    def _is_fixed(self, module: Any, name: str) -> bool:
        is_mode = name == "training" and not self._trainable
        return is_mode or isinstance(getattr(module, name), torch._C.ScriptModule)

    def _attribute(self, owner: Any, name: str) -> int:
        if (owner, name) not in self._attributes:
            number = self._attributes[owner, name] = next(self._numbers)
            self.known[number] = Attribute(owner, name)
        return self._attributes[owner, name]

    def _operation(self, node: Any, inputs: tuple[int, ...]) -> Operation:
        if (text := node.schema()) not in self._schemas:
            self._schemas[text] = torch._C.parse_schema(text)
        schema, kind = self._schemas[text], node.kind()
        if kind in ("prim::Enter", "prim::Exit") and _GRADIENT_MODE.search(
            str(node.inputsAt(0).type())
        ):
            self._detached.append(True) if kind == "prim::Enter" else self._detached.pop()
            kind = "aten::set_grad_enabled"
        elif kind == "aten::set_grad_enabled":
            self._detached[-1] = self.known.get(inputs[0]) is False
        elif kind == "aten::is_grad_enabled" and self._trainable and not self._detached[-1]:
            self.known[mode := next(self._numbers)] = _GradientMode(None, kind)
            kind, inputs = "prim::GetAttr", (mode,)
        return Operation(
            Node(schema_text(node), _place(node), node.outputsSize()),
            kind,
            schema.overload_name if schema else "",
            schema,
            inputs,
            self._ids(node.outputs()),
            tuple(self.block(block, block.inputs()) for block in node.blocks()),
            named_tuple(node.output().type()) if kind == "prim::TupleConstruct" else None,
            self._detached[-1],
            traced=None if kind.startswith(("aten::", "prim::")) else _types(node),
        )


def _types(node: Any) -> Any:
    def of(value: Any) -> TensorType | None:
        kind = value.type()
        is_complete = kind.kind() == "TensorType" and kind.dtype() and kind.sizes() is not None
        return (kind.dtype(), tuple(kind.sizes())) if is_complete else None

    return [*map(of, node.inputs())], [*map(of, node.outputs())]


def named_tuple(tuple_type: Any) -> Any:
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
    scope = node.scopeName().rpartition("/")[2].removeprefix("__module.")
    lines = re.findall(
        r'File "(.+?)", line (\d+)|^(.+?)\((\d+)\): ', node.sourceRange(), re.MULTILINE
    )
    files = [(scripted or traced, a or b) for scripted, a, traced, b in lines]
    return place(node.kind(), scope, files)


def place(kind: str, scope: str, frames: Sequence[tuple[str, str]]) -> str:
    """Name an operator, its submodule, and the first file and line that is not PyTorch's."""
    own = (f" ({Path(file).name}:{line})" for file, line in frames if not file.startswith(_TORCH))
    return kind + (f" in {scope}" if scope else "") + next(own, "")
