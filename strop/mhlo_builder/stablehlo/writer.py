"""Write a function as a verified StableHLO module."""

from collections import ChainMap
from collections.abc import Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from strop.support.weights import Weight, bounds, is_uniform

from ..core import dtypes, extensions, regions, sizes
from ..core.builder import Function
from ..core.folding import SMALL, is_literal
from ..core.opcodes import ELEMENTWISE, Op, identity
from ..core.tensor import Tensor
from . import dialect
from .dialect import create, give, op, tensor_type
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
                        written = dialect.constant(values, values.dtype)
                    body.arguments[n].replace_all_uses_with(written)
                    body.erase_argument(n)
                    del described[n]
            results = main.attributes["function_type"].value.results
            signature = ir.FunctionType.get([x.type for x in body.arguments], results)
            main.attributes["function_type"] = ir.TypeAttr.get(signature)
            main.attributes["arg_attrs"] = ir.ArrayAttr.get(described)
        return Module(module, {}).text()


def write(function: Function) -> Module:
    weights = [x for x in function.all_nodes() if x.op == Op.CONSTANT and _is_argument(x)]
    names = [f"{i}:{x.attributes['name']}" for i, x in enumerate(weights)]
    arguments = [*function.parameters, *weights]
    with new_context(), ir.Location.unknown():
        module = ir.Module.create()
        described = [*map(_describe, function.parameters)]
        described += map(_describe_weight, names, weights)
        attributes = {
            "sym_name": ir.StringAttr.get("main"),
            "arg_attrs": ir.ArrayAttr.get([*map(ir.DictAttr.get, described)]),
        }
        main = ir.Operation.create(
            "func.func", attributes=attributes, regions=1, ip=ir.InsertionPoint(module.body)
        )
        types = [tensor_type(x.stated_shape, x.dtype) for x in arguments]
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
        {name: x.attributes["weight"] for name, x in named.items() if _is_replaceable(x)},
    )


def _is_argument(constant: Tensor) -> bool:
    """Only single numbers and short lists of sizes are written in. Any others may be learned."""
    if not is_literal(constant) or (values := constant.attributes["value"]).size > SMALL:
        return True
    is_index = constant.dtype in (dtypes.bool_, dtypes.int32, dtypes.int64)
    return not (is_index or is_uniform(values))


def _is_replaceable(constant: Tensor) -> bool:
    return not is_literal(constant) and constant.attributes["weight"].is_replaceable


def _describe_weight(name: str, constant: Tensor) -> dict[str, Any]:
    described = {extensions.WEIGHT: ir.StringAttr.get(name)}
    if not _is_replaceable(constant) and (ends := bounds(constant.attributes["value"])):
        described[extensions.BOUNDS] = dialect.attribute(ends)
    return described


def _describe(parameter: Tensor) -> dict[str, Any]:
    shape = parameter.stated_shape
    described = {extensions.NAME: ir.StringAttr.get(parameter.attributes["name"])}
    if not sizes.is_static(*shape):
        names = [ir.StringAttr.get("" if isinstance(s, int) else str(s)) for s in shape]
        examples = [-1 if (value := sizes.example(s)) is None else value for s in shape]
        described |= {
            extensions.SIZES: ir.ArrayAttr.get(names),
            extensions.EXAMPLE: dialect.attribute(examples),
        }
    return described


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
        types = [tensor_type(shape, dtype) for shape, dtype in x.attributes["types"]]
        results = (self._branch if x.op == Op.BRANCH else self._loop)(x, operands, types)
        for axis in x.attributes["varying"]:
            self.sizes.measure(axis.after, results[axis.position], axis.axis)
        return results

    def _branch(self, x: Tensor, operands: list[Any], types: list[Any]) -> Sequence[Any]:
        branch = create("if", types, operands[0], regions=2)
        arms = zip(branch.regions, x.attributes["regions"], regions.captured(x), strict=True)
        for region, function, captured in arms:
            with dialect.block(region, []):
                give(*dialect.as_types(self._inner(captured).body(function), types))
        return list(branch.results)

    def _loop(self, x: Tensor, operands: list[Any], types: list[Any]) -> Sequence[Any]:
        """It carries a counter, whether to go on, and then the values."""
        (function,), (captured,) = x.attributes["regions"], regions.captured(x)
        count, zero = self.sizes.size(x.attributes["count"]).value, self.sizes.size(0).value
        start, all_types = dialect.as_types(operands[: len(types)], types), [zero.type, *types]
        loop = create("while", all_types, zero, *start, regions=2)
        with dialect.block(loop.regions[0], all_types) as (counter, going, *_):
            give(op("and", going.type, dialect.compare("LT", counter, count), going))
        with dialect.block(loop.regions[1], all_types) as (counter, *carried):
            inner = self._inner(captured)
            inner.values.update(zip(function.parameters, carried, strict=False))
            inner.sizes.define(x.attributes["counter"], counter)
            for axis in x.attributes["varying"]:
                inner.sizes.measure(axis.within, carried[axis.position], axis.axis)
            give((SizeValue(counter) + 1).value, *dialect.as_types(inner.body(function), types))
        return list(loop.results)[1:]

    def primitive(self, x: Tensor) -> Any:
        result, a = tensor_type(x.shape, x.dtype), x.attributes
        operands = [self.values[y] for y in x.operands]
        match x.op:
            case Op.ERF:
                return dialect.custom(extensions.ERF, result, *operands)
            case Op.COMPARE:
                return dialect.compare(a["direction"], operands[0], operands[1], x.shape)
            case _ if x.op in ELEMENTWISE:
                return op(str(x.op), result, *operands)
            case Op.DETACH | Op.HOOK:
                return operands[0]
            case Op.CONSTANT:
                return dialect.constant(a["value"], x.dtype)
            case Op.SIZES:
                wide = tensor_type(x.shape, dtypes.int64)
                values = op("reshape", wide, self.sizes.shape(a["sizes"]))
                return values if x.dtype == dtypes.int64 else op("convert", result, values)
            case Op.CHECK:
                return dialect.effect(extensions.CHECK, operands, a["message"])
            case Op.SIZE:
                size = dialect.custom(extensions.SIZE, result, *operands)
                self.sizes.define(a["symbol"], size)
                return size
            case Op.SCAN:
                config = f"{a['combine']} {a['axes'][0]}"
                return dialect.custom(extensions.SCAN, result, *operands, backend_config=config)
            case Op.FOREST:
                config = str(a["combine"])
                return dialect.custom(extensions.FOREST, result, *operands, backend_config=config)
            case Op.SORT:
                return _sort(x, operands[0], self._shaped("iota", x, iota_dimension=x.ndim - 1))
            case Op.SCATTER:
                return _scatter(x, operands)
            case Op.BRANCH | Op.LOOP:
                return self._control(x, operands)
            case Op.RESULT:
                return operands[0][a["position"]]
            case Op.IOTA:
                return self._shaped("iota", x, iota_dimension=a["axis"])
            case Op.RESHAPE:
                return self._shaped("reshape", x, *operands)
            case Op.BROADCAST:
                axes = a["axes"]
                return self._shaped("broadcast_in_dim", x, *operands, broadcast_dimensions=axes)
            case Op.TRANSPOSE:
                return op("transpose", result, *operands, permutation=a["order"])
            case Op.REVERSE:
                return op("reverse", result, *operands, dimensions=a["axes"])
            case Op.CONCATENATE:
                return op("concatenate", result, *operands, dimension=a["axis"])
            case Op.SLICE:
                ends = {"start_indices": a["starts"], "limit_indices": a["limits"]}
                return self._sized("slice", result, operands, ends | {"strides": a["strides"]})
            case Op.PAD:
                ends = {"edge_padding_low": a["low"], "edge_padding_high": a["high"]}
                gaps = {"interior_padding": a["interior"]}
                return self._sized("pad", result, operands, ends | gaps)
            case Op.GATHER:
                return self._gather(x, result, operands)
            case Op.REDUCE:
                return _reduction("reduce", x, *operands, dimensions=a["axes"])
            case Op.REDUCE_WINDOW:
                ones = (1,) * (x.ndim - len(a["sizes"]))
                names = {"dimensions": "sizes", "strides": "strides", "dilations": "dilations"}
                window = {f"window_{name}": ones + a[key] for name, key in names.items()}
                return _reduction("reduce_window", x, *operands, **window)
            case Op.DOT_GENERAL:
                numbers = stablehlo.DotDimensionNumbers.get(*a["batch"], *a["contract"])
                return op("dot_general", result, *operands, dot_dimension_numbers=numbers)
            case Op.CONVOLUTION:
                return _convolution(x, result, operands)
        raise AssertionError(f"{x.op} is not a primitive")

    def _shaped(self, name: str, x: Tensor, *operands: Any, **attributes: Any) -> Any:
        """Write an operation whose result's shape is in its type, or else an operand."""
        if not sizes.is_static(*x.shape):
            name, operands = f"dynamic_{name}", (*operands, self.sizes.shape(x.shape))
        return op(name, tensor_type(x.shape, x.dtype), *operands, **attributes)

    def _sized(
        self, name: str, result: Any, operands: list[Any], lists: dict[str, Any], **attributes: Any
    ) -> Any:
        """Write an operation whose lists of sizes are attributes, or else operands."""
        if all(sizes.is_static(*values) for values in lists.values()):
            return op(name, result, *operands, **attributes, **lists)
        name = "real_dynamic_slice" if name == "slice" else f"dynamic_{name}"
        return op(name, result, *operands, *map(self.sizes.shape, lists.values()), **attributes)

    def _gather(self, x: Tensor, result: Any, operands: list[Any]) -> Any:
        (source, points), axes = x.operands, x.attributes["axes"]
        batch = points.ndim - 1
        offsets = range(batch, x.ndim)
        numbers = stablehlo.GatherDimensionNumbers.get(offsets, axes, [], [], axes, batch)
        # A slice of an empty axis cannot have one element.
        lengths = [int(size != 0) if a in axes else size for a, size in enumerate(source.shape)]
        lists = {"slice_sizes": lengths}
        return self._sized("gather", result, operands, lists, dimension_numbers=numbers)


def _combining(name: str, x: Tensor, *operands: Any, **attributes: Any) -> Any:
    """Write an operation whose region combines two elements, or else keeps the second."""
    combine, scalar = x.attributes["combine"], tensor_type((), x.dtype)
    combining = create(name, [tensor_type(x.shape, x.dtype)], *operands, regions=1, **attributes)
    with dialect.block(combining.regions[0], [scalar, scalar]) as (old, new):
        give(op(str(combine), scalar, old, new) if combine else new)
    return combining.result


def _reduction(name: str, x: Tensor, operand: Any, **attributes: Any) -> Any:
    start = dialect.constant(identity(x.attributes["combine"], x.dtype), x.dtype)
    return _combining(name, x, operand, start, **attributes)


def _scatter(x: Tensor, operands: list[Any]) -> Any:
    axes, batch, unique = (x.attributes[name] for name in ("axes", "batch", "unique"))
    window = range(len(batch) + 1, x.operands[2].ndim)
    numbers = stablehlo.ScatterDimensionNumbers.get(
        window, axes, batch, range(len(batch)), axes, len(batch) + 1
    )
    return _combining(
        "scatter", x, *operands, scatter_dimension_numbers=numbers, unique_indices=bool(unique)
    )


def _sort(x: Tensor, keys: Any, positions: Any) -> Any:
    types = [keys.type, positions.type]
    sort = create("sort", types, keys, positions, regions=1, dimension=x.ndim - 1, is_stable=True)
    key, position = tensor_type((), x.operands[0].dtype), tensor_type((), x.dtype)
    with dialect.block(sort.regions[0], [key, key, position, position]) as (a, b, *_):
        give(dialect.compare("LT", a, b))
    return sort.results[1]


def _convolution(x: Tensor, result: Any, operands: list[Any]) -> Any:
    spatial = list(range(2, x.ndim))
    numbers = stablehlo.ConvDimensionNumbers.get(0, 1, spatial, 1, 0, spatial, 0, 1, spatial)
    return op(
        "convolution",
        result,
        *operands,
        dimension_numbers=numbers,
        window_strides=x.attributes["strides"],
        rhs_dilation=x.attributes["dilations"],
        feature_group_count=int(x.attributes["groups"]),
        batch_group_count=1,
    )
