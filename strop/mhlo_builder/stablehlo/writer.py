"""Write a function as a verified StableHLO module."""

from collections import ChainMap
from collections.abc import Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from strop.support.weights import Weight

from ..core import dtypes, extensions, regions, sizes
from ..core.builder import Function
from ..core.folding import SMALL, is_literal
from ..core.opcodes import ELEMENTWISE, Op, identity
from ..core.sizes import Dim
from ..core.tensor import Tensor
from . import dialect
from .mlir import ir, new_context, stablehlo
from .size_writer import SizeValue, SizeWriter


@dataclass(frozen=True)
class Module:
    """All that lowering gets: StableHLO, and the arrays for the trailing arguments of `@main`."""

    stablehlo: Any
    weights: Mapping[str, np.ndarray]
    replaceable: Mapping[str, Weight] = field(default_factory=dict)  # where some of them came from

    def text(self) -> str:
        return self.stablehlo.operation.get_asm(enable_debug_info=True, use_local_scope=True)

    def standalone_text(self) -> str:
        """Like `text`, with the small weights written in as constants."""
        with self.stablehlo.context, ir.Location.unknown():
            module = self.stablehlo.operation.clone()
            main = module.regions[0].blocks[0].operations[0].operation
            body, described = main.regions[0].blocks[0], list(main.attributes["arg_attrs"])
            first = len(described) - len(self.weights)
            for n, values in reversed([*enumerate(self.weights.values(), first)]):
                if values.size <= SMALL:
                    with ir.InsertionPoint.at_block_begin(body):
                        body.arguments[n].replace_all_uses_with(
                            dialect.constant(values, values.dtype)
                        )
                    body.erase_argument(n)
                    del described[n]
            results = main.attributes["function_type"].value.results
            signature = ir.FunctionType.get([x.type for x in body.arguments], results)
            main.attributes["function_type"] = ir.TypeAttr.get(signature)
            main.attributes["arg_attrs"] = ir.ArrayAttr.get(described)
        return Module(module, {}).text()


def write(function: Function) -> Module:
    constants = (x for x in function.all_nodes() if x.op == Op.CONSTANT)
    weights = [x for x in constants if not is_literal(x) or x.attributes["value"].size > SMALL]
    names = [f"{i}:{x.attributes['name']}" for i, x in enumerate(weights)]
    arguments = [*function.parameters, *weights]
    with new_context(), ir.Location.unknown():
        module = ir.Module.create()
        described = [*map(_describe, function.parameters)]
        described += [{extensions.WEIGHT: ir.StringAttr.get(name)} for name in names]
        attributes = {
            "sym_name": ir.StringAttr.get("main"),
            "arg_attrs": ir.ArrayAttr.get([*map(ir.DictAttr.get, described)]),
        }
        main = ir.Operation.create(
            "func.func", attributes=attributes, regions=1, ip=ir.InsertionPoint(module.body)
        )
        types = [dialect.tensor_type(x.stated_shape, x.dtype) for x in arguments]
        body = main.regions[0].blocks.append(*types)
        with ir.InsertionPoint(body):
            writer = _FunctionWriter(
                dict(zip(arguments, body.arguments, strict=True)), SizeWriter()
            )
            for x in function.parameters:
                for axis, size in enumerate(x.stated_shape):
                    writer.sizes.measure(size, writer.values[x], axis)
            results = writer.body(function)
            ir.Operation.create("func.return", operands=results)
        signature = ir.FunctionType.get(types, [result.type for result in results])
        main.attributes["function_type"] = ir.TypeAttr.get(signature)
        module.operation.verify()
    named = dict(zip(names, weights, strict=True))
    return Module(
        module,
        {name: x.attributes["value"] for name, x in named.items()},
        {name: x.attributes["weight"] for name, x in named.items() if not is_literal(x)},
    )


def _describe(parameter: Tensor) -> dict[str, Any]:
    shape = parameter.stated_shape
    described = {extensions.NAME: ir.StringAttr.get(parameter.attributes["name"])}
    if not sizes.is_static(*shape):
        names = [ir.StringAttr.get("" if isinstance(s, int) else str(s)) for s in shape]
        examples = [-1 if (value := sizes.example(s)) is None else value for s in shape]
        described |= {
            extensions.SIZES: ir.ArrayAttr.get(names),
            extensions.EXAMPLE: dialect.array(examples),
        }
    return described


def _reduction(name: str, x: Tensor, operand: Any, **attributes: Any) -> Any:
    start = dialect.constant(identity(x.attributes["combine"], x.dtype), x.dtype)
    return _combining(name, x, [operand, start], **attributes)


def _combining(name: str, x: Tensor, operands: list[Any], **attributes: Any) -> Any:
    """Write an operation whose region combines two elements, or else keeps the second."""
    combine, scalar = x.attributes["combine"], dialect.tensor_type((), x.dtype)
    result = [dialect.tensor_type(x.shape, x.dtype)]
    op = ir.Operation.create(f"stablehlo.{name}", result, operands, attributes, regions=1)
    with dialect.block(op.regions[0], [scalar, scalar]) as (old, new):
        dialect.give([dialect.op(combine.value, scalar, old, new) if combine else new])
    return op.result


class _FunctionWriter:
    """Writes each primitive in its static form if it can, and else in its dynamic form."""

    def __init__(self, arguments: MutableMapping[Tensor, Any], sizes: SizeWriter) -> None:
        self.values, self.sizes = arguments, sizes

    def body(self, function: Function) -> list[Any]:
        """Write the function's operations, and each assumption as soon as it can be checked."""
        checked_after = regions.assumptions_after(function)
        self.sizes.assume(checked_after.get(None, ()))
        for x in function.nodes():
            if x not in self.values:
                with ir.Location.name(x.place):
                    self.values[x] = self.primitive(x)
                self.sizes.assume(checked_after.get(x, ()))
        return [self.values[x] for x in function.results]

    def _inner(self, captured: Mapping[Tensor, Tensor]) -> "_FunctionWriter":
        """Return a writer for a region, which sees this one's values."""
        stand_ins = {x: self.values[outer] for x, outer in captured.items()}
        return _FunctionWriter(ChainMap(stand_ins, self.values), self.sizes.inner())

    def _control(self, x: Tensor, operands: list[Any]) -> Sequence[Any]:
        types = [dialect.tensor_type(shape, dtype) for shape, dtype in x.attributes["types"]]
        results = (self._branch if x.op == Op.BRANCH else self._loop)(x, operands, types)
        for axis in x.attributes["varying"]:
            self.sizes.measure(axis.after, results[axis.position], axis.axis)
        return results

    def _branch(self, x: Tensor, operands: list[Any], types: list[Any]) -> Sequence[Any]:
        op = ir.Operation.create("stablehlo.if", types, operands[:1], regions=2)
        arms = zip(op.regions, x.attributes["regions"], regions.captured(x), strict=True)
        for region, function, captured in arms:
            with dialect.block(region, []):
                dialect.give(dialect.as_types(self._inner(captured).body(function), types))
        return list(op.results)

    def _loop(self, x: Tensor, operands: list[Any], types: list[Any]) -> Sequence[Any]:
        """It carries a counter, whether to go on, and then the values."""
        (function,), (captured,) = x.attributes["regions"], regions.captured(x)
        count, zero = self.sizes.size(x.attributes["count"]).value, self.sizes.size(0).value
        start, all_types = (
            [zero, *dialect.as_types(operands[: len(types)], types)],
            [zero.type, *types],
        )
        op = ir.Operation.create("stablehlo.while", all_types, start, regions=2)
        with dialect.block(op.regions[0], all_types) as (counter, going, *_):
            dialect.give(
                [dialect.op("and", going.type, dialect.compare("LT", counter, count), going)]
            )
        with dialect.block(op.regions[1], all_types) as (counter, *carried):
            inner = self._inner(captured)
            inner.values.update(zip(function.parameters, carried, strict=False))
            inner.sizes.define(x.attributes["counter"], counter)
            for axis in x.attributes["varying"]:
                inner.sizes.measure(axis.within, carried[axis.position], axis.axis)
            dialect.give(
                [(SizeValue(counter) + 1).value, *dialect.as_types(inner.body(function), types)]
            )
        return list(op.results)[1:]

    def _sort(self, x: Tensor, keys: Any, result: Any) -> Any:
        axis = dialect.integer(x.ndim - 1)
        if sizes.is_static(*x.shape):
            positions = dialect.op("iota", result, iota_dimension=axis)
        else:
            positions = dialect.op(
                "dynamic_iota", result, self.sizes.shape(x.shape), iota_dimension=axis
            )
        attributes = {"dimension": axis, "is_stable": ir.BoolAttr.get(True)}
        op = ir.Operation.create(
            "stablehlo.sort", [keys.type, result], [keys, positions], attributes, regions=1
        )
        key, position = (
            dialect.tensor_type((), x.operands[0].dtype),
            dialect.tensor_type((), x.dtype),
        )
        with dialect.block(op.regions[0], [key, key, position, position]) as (a, b, *_):
            dialect.give([dialect.compare("LT", a, b)])
        return op.results[1]

    def primitive(self, x: Tensor) -> Any:
        result, operands = (
            dialect.tensor_type(x.shape, x.dtype),
            [self.values[y] for y in x.operands],
        )
        a = x.attributes

        def shaped(name: str, dynamic: str, **attributes: Any) -> Any:
            if sizes.is_static(*x.shape):
                return dialect.op(name, result, *operands, **attributes)
            return dialect.op(dynamic, result, *operands, self.sizes.shape(x.shape), **attributes)

        match x.op:
            case Op.DETACH | Op.HOOK:
                return operands[0]
            case Op.CONSTANT:
                return dialect.constant(a["value"], x.dtype)
            case Op.SIZES:
                values = dialect.op(
                    "reshape",
                    dialect.tensor_type(x.shape, dtypes.int64),
                    self.sizes.shape(a["sizes"]),
                )
                return values if x.dtype == dtypes.int64 else dialect.op("convert", result, values)
            case Op.CHECK:
                return dialect.effect(extensions.CHECK, operands, a["message"])
            case Op.ERF:
                return dialect.custom(extensions.ERF, result, *operands)
            case Op.SIZE:
                self.sizes.define(
                    a["symbol"], size := dialect.custom(extensions.SIZE, result, *operands)
                )
                return size
            case Op.SCAN:
                config = f"{a['combine']} {a['axes'][0]}"
                return dialect.custom(extensions.SCAN, result, *operands, backend_config=config)
            case Op.SORT:
                return self._sort(x, operands[0], result)
            case Op.SCATTER:
                return _scatter(x, operands)
            case Op.BRANCH | Op.LOOP:
                return self._control(x, operands)
            case Op.RESULT:
                return operands[0][a["position"]]
            case Op.COMPARE:
                direction = stablehlo.ComparisonDirectionAttr.get(a["direction"])
                return dialect.op("compare", result, *operands, comparison_direction=direction)
            case op if op in ELEMENTWISE:
                return dialect.op(op, result, *operands)
            case Op.IOTA:
                return shaped("iota", "dynamic_iota", iota_dimension=dialect.integer(a["axis"]))
            case Op.RESHAPE:
                return shaped("reshape", "dynamic_reshape")
            case Op.BROADCAST:
                axes = dialect.array(a["axes"])
                return shaped(
                    "broadcast_in_dim", "dynamic_broadcast_in_dim", broadcast_dimensions=axes
                )
            case Op.TRANSPOSE:
                return dialect.op(
                    "transpose", result, *operands, permutation=dialect.array(a["order"])
                )
            case Op.REVERSE:
                return dialect.op("reverse", result, *operands, dimensions=dialect.array(a["axes"]))
            case Op.CONCATENATE:
                return dialect.op(
                    "concatenate", result, *operands, dimension=dialect.integer(a["axis"])
                )
            case Op.SLICE:
                ends = {
                    "start_indices": a["starts"],
                    "limit_indices": a["limits"],
                    "strides": a["strides"],
                }
                return self._with_sizes("slice", "real_dynamic_slice", result, operands, ends)
            case Op.PAD:
                amounts = {
                    "edge_padding_low": a["low"],
                    "edge_padding_high": a["high"],
                    "interior_padding": a["interior"],
                }
                return self._with_sizes("pad", "dynamic_pad", result, operands, amounts)
            case Op.GATHER:
                return self._gather(x, result, operands)
            case Op.REDUCE:
                return _reduction("reduce", x, *operands, dimensions=dialect.array(a["axes"]))
            case Op.REDUCE_WINDOW:
                ones = (1,) * (x.ndim - len(a["sizes"]))
                names = {"dimensions": "sizes", "strides": "strides", "dilations": "dilations"}
                window = {
                    f"window_{name}": dialect.array(ones + a[key]) for name, key in names.items()
                }
                return _reduction("reduce_window", x, *operands, **window)
            case Op.DOT_GENERAL:
                numbers = stablehlo.DotDimensionNumbers.get(*a["batch"], *a["contract"])
                return dialect.op("dot_general", result, *operands, dot_dimension_numbers=numbers)
            case Op.CONVOLUTION:
                return _convolution(x, result, operands)
        raise AssertionError(f"{x.op} is not a primitive")

    def _with_sizes(
        self,
        name: str,
        dynamic: str,
        result: Any,
        operands: list[Any],
        lists: Mapping[str, Sequence[Dim]],
        **attributes: Any,
    ) -> Any:
        """Write an operation whose lists of sizes are attributes, or else operands."""
        if all(sizes.is_static(*values) for values in lists.values()):
            attributes |= {key: dialect.array(values) for key, values in lists.items()}
            return dialect.op(name, result, *operands, **attributes)
        return dialect.op(
            dynamic, result, *operands, *map(self.sizes.shape, lists.values()), **attributes
        )

    def _gather(self, x: Tensor, result: Any, operands: list[Any]) -> Any:
        (source, points), axes = x.operands, x.attributes["axes"]
        batch = points.ndim - 1
        numbers = stablehlo.GatherDimensionNumbers.get(
            range(batch, x.ndim), axes, [], [], axes, batch
        )
        # A slice of an empty axis cannot have one element.
        lengths = [
            (1 if size != 0 else 0) if a in axes else size for a, size in enumerate(source.shape)
        ]
        lists = {"slice_sizes": lengths}
        return self._with_sizes(
            "gather", "dynamic_gather", result, operands, lists, dimension_numbers=numbers
        )


def _scatter(x: Tensor, operands: list[Any]) -> Any:
    axes, batch = x.attributes["axes"], x.attributes["batch"]
    window = range(len(batch) + 1, x.operands[2].ndim)
    numbers = stablehlo.ScatterDimensionNumbers.get(
        window, axes, batch, range(len(batch)), axes, len(batch) + 1
    )
    unique = ir.BoolAttr.get(x.attributes["unique"])
    return _combining(
        "scatter", x, operands, scatter_dimension_numbers=numbers, unique_indices=unique
    )


def _convolution(x: Tensor, result: Any, operands: list[Any]) -> Any:
    spatial = list(range(2, x.ndim))
    return dialect.op(
        "convolution",
        result,
        *operands,
        dimension_numbers=stablehlo.ConvDimensionNumbers.get(
            0, 1, spatial, 1, 0, spatial, 0, 1, spatial
        ),
        window_strides=dialect.array(x.attributes["strides"]),
        rhs_dilation=dialect.array(x.attributes["dilations"]),
        feature_group_count=dialect.integer(x.attributes["groups"]),
        batch_group_count=dialect.integer(1),
    )
