"""Read an FX graph of PyTorch's operators."""

import math
import operator
import re
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import count
from typing import Any

import torch

from strop.converters.registry import Node
from strop.support import limits
from strop.support.pytree import found

from ..ir import schemas
from ..ir.graph import Attribute, Block, Opaque, Operation, TensorType
from ..ir.state import Constants
from ..ir.traits import traits_of
from .torchscript import own_line

# Python's functions of numbers, by TorchScript's names.
_ARITHMETIC: dict[Any, str] = {
    **{getattr(operator, n): f"aten::{n}" for n in ("add", "sub", "mul", "floordiv", "neg", "pow")},
    **{getattr(operator, n): f"aten::{n}" for n in ("lt", "le", "gt", "ge", "eq", "ne", "abs")},
    operator.truediv: "aten::div",
    operator.mod: "aten::remainder",
    operator.and_: "aten::__and__",
    operator.or_: "aten::__or__",
    operator.not_: "aten::__not__",
    torch.sym_not: "aten::__not__",
    torch.sym_max: "aten::max",
    torch.sym_min: "aten::min",
    torch.sym_float: "aten::Float",
    torch.sym_int: "aten::Int",
    torch._sym_sqrt: "aten::sqrt",  # type: ignore[attr-defined]
    torch.sym_ite: "aten::ite",
    math.trunc: "aten::Int",
    math.floor: "aten::floor",
    math.ceil: "aten::ceil",
    round: "aten::round_to",
}
_NUMBER_TYPES = {int: "int", torch.SymInt: "int", float: "float", torch.SymFloat: "float"}
_PLAIN: dict[Any, str] = {
    operator.getitem: "prim::TupleIndex",
    Attribute.get: "prim::GetAttr",
    Attribute.set: "prim::SetAttr",
}


def schema_text(node: torch.fx.Node) -> str:
    target: Any = node.target
    return (
        str(target._schema)
        if hasattr(target, "_schema")
        else getattr(target, "__name__", str(target))
    )


class Reader:
    def __init__(self, constants: Constants) -> None:
        self.known: dict[int, Any] = {}
        self._constants, self._numbers = constants, count()
        self._attributes: dict[Attribute, int] = {}
        self.is_detached = False  # the operations that are being read

    def read(self, module: torch.fx.GraphModule, given: Mapping[str, Any] | None = None) -> Block:
        """Return its body, which has one output. `given` has the placeholders that are no inputs.

        Those are constants or attributes, by name.
        """
        limits.require(_count(module, 0), limits.NODES, "a graph of {} nodes")
        block = _Block(self, module)
        inputs = []
        for node in module.graph.find_nodes(op="placeholder"):
            if node.name not in (given or {}):
                inputs.append(block.values.setdefault(node, self.number()))
            elif isinstance(value := (given or {})[node.name], Attribute):
                block.values[node] = block.add(
                    "prim::GetAttr", node, [self.constant(value, node.name)]
                )
            else:
                block.values[node] = self.constant(value, node.name)
        output = block.fill()
        return Block(tuple(inputs), tuple(block.operations), (output,))

    def number(self) -> int:
        return next(self._numbers)

    def constant(self, value: Any, name: str = "") -> int:
        if isinstance(value, Attribute):
            self.known[number := self._attributes.setdefault(value, self.number())] = value
            return number
        if isinstance(value, torch.dtype | torch.layout | torch.memory_format):
            value = schemas.code_of(value)
        elif isinstance(value, complex | torch.Generator | torch.ScriptObject):
            value = Opaque(value, f"a {type(value).__name__} is not supported")
        self.known[number := self.number()] = self._constants.take(value, name)
        return number


def _count(module: torch.fx.GraphModule, depth: int) -> int:
    """Count the nodes of a graph and of those that its operators take."""
    limits.require(depth, limits.NESTING, "a branch or a loop that is {} deep")
    graphs = (each for each in module.children() if isinstance(each, torch.fx.GraphModule))
    return len(module.graph.nodes) + sum(_count(each, depth + 1) for each in graphs)


def _offset_assertions(graph: torch.fx.Graph) -> set[torch.fx.Node]:
    """Find where export reads a slice's offset in its storage only to assert that it is >= 0."""
    aten, found = torch.ops.aten, set[torch.fx.Node]()
    for offset in graph.find_nodes(op="call_function", target=aten.sym_storage_offset.default):
        assertions = [user for test in offset.users for user in test.users]
        if all(test.target is operator.ge and test.args[1] == 0 for test in offset.users) and all(
            each.target is aten._assert_scalar.default for each in assertions
        ):
            found |= {offset, *offset.users, *assertions}
    return found


class _Block:
    def __init__(self, reader: Reader, module: Any) -> None:
        self.reader, self.module = reader, module
        self.values: dict[torch.fx.Node, int] = {}
        self.operations: list[Operation] = []

    def fill(self) -> int:
        """Add the operations, and return the output."""
        skipped = _offset_assertions(self.module.graph)
        for node in (node for node in self.module.graph.nodes if node not in skipped):
            if node.op == "get_attr" and not isinstance(self._attribute(node), torch.nn.Module):
                self.values[node] = self.reader.constant(self._attribute(node), node.target)
            elif node.op in ("call_function", "call_module", "call_method"):
                self.values[node] = self._call(node)
        end = self.module.graph.output_node()
        return self._value(end.args[0], end)

    def _attribute(self, node: torch.fx.Node) -> Any:
        return reduce(getattr, str(node.target).split("."), self.module)

    def add(
        self,
        kind: str,
        node: torch.fx.Node,
        inputs: Sequence[int],
        overload: str = "",
        schema: Any = None,
        outputs: Sequence[int] | None = None,
        **more: Any,
    ) -> int:
        """Return the operation's output, unless it is given others."""
        output = self.reader.number()
        text, count = (str(schema), len(schema.returns)) if schema else (kind, 1)
        self.operations.append(
            Operation(
                Node(text, _place(node, kind), count),
                kind,
                overload,
                schema,
                tuple(inputs),
                (output,) if outputs is None else tuple(outputs),
                is_detached=self.reader.is_detached or node.meta.get("is_detached", False),
                **more,
            )
        )
        return output

    def _value(self, value: Any, user: torch.fx.Node) -> int:
        if isinstance(value, torch.fx.Node):
            return (
                self.values[value]
                if value in self.values
                else self.reader.constant(self._attribute(value))
            )
        if isinstance(value, dict):
            items = [self._value(x, user) for pair in value.items() for x in pair]
            return self.add("prim::DictConstruct", user, items)
        if isinstance(value, list | tuple):
            is_tuple = isinstance(value, tuple) and not hasattr(user.target, "_schema")
            kind = "prim::TupleConstruct" if is_tuple else "prim::ListConstruct"
            return self.add(kind, user, [self._value(item, user) for item in value])
        return self.reader.constant(value)

    def _call(self, node: torch.fx.Node) -> int:
        target: Any = node.target
        if target is torch._C._set_grad_enabled:
            self.reader.is_detached = not node.args[0]
        if _is_idle(node):
            return self.reader.constant(None)
        if isinstance(target, torch._ops.OpOverload):
            schema = target._schema
            inputs = [
                self._value(_argument(node, n, a), node) for n, a in enumerate(schema.arguments)
            ]
            if pure := _without_out(node):
                result = self.add(pure.name, node, inputs[:-1], pure.overload_name, schema=pure)
                inputs = [inputs[-1], result, self.reader.constant(False)]
                schema = torch.ops.aten.copy_.default._schema
            traced = (), _types(node.meta.get("val"))
            return self.add(schema.name, node, inputs, schema.overload_name, schema, traced=traced)
        if (
            isinstance(target, torch._ops.HigherOrderOperator)
            and (output := self._nested(node)) is not None
        ):
            return output
        inputs = [self._value(argument, node) for argument in node.args]
        if target in _PLAIN:
            return self.add(_PLAIN[target], node, inputs)
        if target is torch.sym_sum:
            summed: Any = node.args[0] if len(node.args) == 1 else node.args
            terms = (self._value(term, node) for term in summed)
            return reduce(
                lambda *pair: self.add("aten::add", node, pair, "int", function=operator.add), terms
            )
        if target in _ARITHMETIC:
            kinds = (a.meta.get("val") if isinstance(a, torch.fx.Node) else a for a in node.args)
            is_int = all(type(kind) in (int, torch.SymInt) for kind in kinds)
            given = _NUMBER_TYPES.get(type(node.meta.get("val")), "")
            kind, overload = _ARITHMETIC[target], "int" * is_int
            return self.add(kind, node, inputs, overload, function=target, number_type=given)
        return self.add(f"python::{schema_text(node)}", node, inputs)

    def _nested(self, node: torch.fx.Node) -> int | None:
        """Read an operator that takes graphs, if it is one that we know."""
        arguments: Sequence[Any] = node.args
        match schema_text(node):
            case "wrap_with_set_grad_enabled":
                before, self.reader.is_detached = self.reader.is_detached, not arguments[0]
                inputs = [self._value(a, node) for a in arguments[2:]]
                output = self._inlined(arguments[1], inputs, self.operations)
                self.reader.is_detached = before
                return output
            case "wrap_with_autocast" if not arguments[2]:
                return self._inlined(
                    arguments[4], [self._value(a, node) for a in arguments[5:]], self.operations
                )
            case "cond":
                operands, blocks = [self._value(a, node) for a in arguments[3]], []
                for side in arguments[1:3]:
                    output = self._inlined(side, operands, operations := list[Operation]())
                    blocks.append(Block((), tuple(operations), (output,)))
                condition = self._truth(self._value(arguments[0], node), node)
                return self.add("prim::If", node, [condition], blocks=tuple(blocks))
            case "while_loop" if not node.kwargs.get("mutated_arg_indices"):
                return self._loop(node, *arguments)
        return None

    def _loop(self, node: torch.fx.Node, test: Any, step: Any, carried: Any, outer: Any) -> int:
        first, fixed = ([self._value(a, node) for a in values] for values in (carried, outer))
        counter, *before = (self.reader.number() for _ in range(len(first) + 1))
        body = _Block(self.reader, self.module)
        stepped = body._inlined(step, [*before, *fixed], body.operations)
        after = [
            body.add("prim::TupleIndex", node, [stepped, self.reader.constant(n)])
            for n in range(len(first))
        ]
        going, starts = (
            block._truth(block._inlined(test, [*values, *fixed], block.operations), node)
            for block, values in ((body, after), (self, first))
        )
        block = Block((counter, *before), tuple(body.operations), (going, *after))
        inputs = [self.reader.constant(2**63 - 1), starts, *first]
        last = [self.reader.number() for _ in first]
        self.add("prim::Loop", node, inputs, outputs=last, blocks=(block,))
        return self.add("prim::TupleConstruct", node, last)

    def _truth(self, value: int, node: torch.fx.Node) -> int:
        return self.add(
            "aten::Bool", node, [value], "Tensor", schema=torch.ops.aten.Bool.Tensor._schema
        )

    def _inlined(
        self, graph: torch.fx.Node, inputs: Sequence[int], operations: list[Operation]
    ) -> int:
        inner = _Block(self.reader, self._attribute(graph))
        inner.operations = operations
        inner.values.update(
            zip(inner.module.graph.find_nodes(op="placeholder"), inputs, strict=True)
        )
        return inner.fill()


def _types(results: Any) -> list[TensorType | None]:
    return [
        (x.dtype, tuple(size if isinstance(size, int) else None for size in x.shape))
        for x in found(results, torch.Tensor)
        if not x.is_nested
    ]


def _without_out(node: Any) -> Any:
    """Return the pure schema of an element-wise operator that writes to an `out` that fits."""
    out, target = node.kwargs.get("out"), node.target
    if not isinstance(out, torch.fx.Node) or torch.Tag.pointwise not in target.tags:
        return None
    shapes = [getattr(x.meta.get("val"), "shape", None) for x in (out, node)]
    if None in shapes or str(shapes[0]) != str(shapes[1]):  # `==` would guard on free sizes
        return None
    return schemas.overload_taking(target._schema.name, traits_of(target._schema).types[:-1])


def _is_idle(node: torch.fx.Node) -> bool:
    """Return whether it concerns only autograd or the profiler, or turns autocast off."""
    name = getattr(node.target, "__name__", "")
    if name == "_enter_autocast":
        return node.args[2:3] == (False,)
    return name in ("_set_grad_enabled", "_exit_autocast") or name.startswith("_record_function")


def _argument(node: torch.fx.Node, position: int, declared: Any) -> Any:
    value = (
        node.args[position]
        if position < len(node.args)
        else node.kwargs.get(declared.name, declared.default_value)
    )
    is_repeated = (
        declared.N and isinstance(value, int | torch.fx.Node) and "int" in str(declared.type)
    )
    is_list = isinstance(value, torch.fx.Node) and isinstance(value.meta.get("val"), list | tuple)
    return [value] * declared.N if is_repeated and not is_list else value


def _place(node: torch.fx.Node, kind: str) -> str:
    """Name the operator, the submodule and the line that a node came from."""
    paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
    scope = re.sub(r"^(L\['self'\]|self\b)\.?", "", paths[-1]) if paths else ""
    lines = re.findall(r'File "(.+?)", line (\d+)', node.meta.get("stack_trace") or "")
    return kind + (f" in {scope}" if scope else "") + own_line(lines[::-1])
