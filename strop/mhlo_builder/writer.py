"""Write a function as a verified StableHLO module."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import dtypes, extensions, regions, sizes
from .builder import Function
from .dtypes import DType
from .elementwise import ELEMENTWISE
from .facts import Assumption
from .folding import SMALL
from .mlir import ir, new_context, stablehlo
from .reduction import identity
from .sizes import Atom, Dim
from .tensor import Tensor


@dataclass(frozen=True)
class Module:
    """All that lowering gets: StableHLO, and the arrays for the trailing arguments of `@main`."""

    stablehlo: Any
    weights: Mapping[str, np.ndarray]

    def text(self) -> str:
        return self.stablehlo.operation.get_asm(enable_debug_info=True, use_local_scope=True)


def write(function: Function) -> Module:
    nodes = function.all_nodes()
    weights = [x for x in nodes if x.op == "constant" and x.attributes["value"].size > SMALL]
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
        types = [_type(x.stated_shape, x.dtype) for x in arguments]
        body = main.regions[0].blocks.append(*types)
        with ir.InsertionPoint(body):
            writer = _Writer(dict(zip(arguments, body.arguments, strict=True)))
            for x in function.parameters:
                for axis, size in enumerate(x.stated_shape):
                    writer.measure(size, writer.values[x], axis)
            results = writer.body(function)
            ir.Operation.create("func.return", operands=results)
        signature = ir.FunctionType.get(types, [result.type for result in results])
        main.attributes["function_type"] = ir.TypeAttr.get(signature)
        module.operation.verify()
    return Module(
        module, {name: x.attributes["value"] for name, x in zip(names, weights, strict=True)}
    )


def _describe(parameter: Tensor) -> dict[str, Any]:
    shape = parameter.stated_shape
    described = {extensions.NAME: ir.StringAttr.get(parameter.attributes["name"])}
    if not _static(shape):
        names = [ir.StringAttr.get("" if isinstance(s, int) else str(s)) for s in shape]
        examples = [-1 if (value := sizes.example(s)) is None else value for s in shape]
        described |= {
            extensions.SIZES: ir.ArrayAttr.get(names),
            extensions.EXAMPLE: _array(examples),
        }
    return described


def _static(*shapes: Sequence[Dim]) -> bool:
    return all(isinstance(size, int) for shape in shapes for size in shape)


def _type(shape: Sequence[Dim], dtype: DType) -> Any:
    axes = "".join(f"{size}x" if isinstance(size, int) else "?x" for size in shape)
    return ir.Type.parse(f"tensor<{axes}{dtypes.MLIR_NAMES[dtype]}>")


def _array(values: Sequence[Any]) -> Any:
    return ir.DenseI64ArrayAttr.get(list(values))


def _integer(value: int) -> Any:
    return ir.IntegerAttr.get(ir.IntegerType.get_signless(64), value)


def _op(name: str, result: Any, *operands: Any, **attributes: Any) -> Any:
    return ir.Operation.create(f"stablehlo.{name}", [result], operands, attributes).result


def dense_attribute(array: np.ndarray) -> Any:
    bits = np.ascontiguousarray(array).reshape(-1).view(f"u{array.itemsize}")
    return ir.DenseElementsAttr.get(bits, type=_type(array.shape, array.dtype))


def dense_values(attribute: Any, dtype: DType) -> np.ndarray:
    """Return the elements of a dense attribute of any of numpy's own types."""
    return np.array(attribute, dtype).reshape(attribute.type.shape)


def _constant(value: Any, dtype: DType) -> Any:
    if dtype == dtypes.bfloat16 or dtype in dtypes.NARROW:  # MLIR's bindings cannot read it back
        wide = _constant(value, dtypes.compute_type(dtype))
        return _op("convert", _type(np.shape(value), dtype), wide)
    elements = dense_attribute(np.array(value, dtype))
    return _op("constant", elements.type, value=elements)


def _effect(target: str, operands: Sequence[Any], message: str = "") -> None:
    attributes = {
        "call_target_name": ir.StringAttr.get(target),
        "backend_config": ir.StringAttr.get(message),
        "has_side_effect": ir.BoolAttr.get(True),
    }
    ir.Operation.create("stablehlo.custom_call", [], operands, attributes)


def _reduction(name: str, x: Tensor, operand: Any, **attributes: Any) -> Any:
    start = _constant(identity(x.attributes["combine"], x.dtype), x.dtype)
    return _combining(name, x, [operand, start], **attributes)


def _combining(name: str, x: Tensor, operands: list[Any], **attributes: Any) -> Any:
    """Write an operation whose region combines two elements, or else keeps the second."""
    combine, scalar = x.attributes["combine"], _type((), x.dtype)
    result = [_type(x.shape, x.dtype)]
    op = ir.Operation.create(f"stablehlo.{name}", result, operands, attributes, regions=1)
    with _block(op.regions[0], [scalar, scalar]) as (old, new):
        _return([_op(combine, scalar, old, new) if combine else new])
    return op.result


@contextmanager
def _block(region: Any, types: Sequence[Any]) -> Iterator[Sequence[Any]]:
    block = region.blocks.append(*types)
    with ir.InsertionPoint(block):
        yield list(block.arguments)


def _return(values: Sequence[Any]) -> None:
    ir.Operation.create("stablehlo.return", operands=values)


def _compare(direction: str, a: Any, b: Any) -> Any:
    compare = stablehlo.ComparisonDirectionAttr.get(direction)
    return _op("compare", _type((), dtypes.bool_), a, b, comparison_direction=compare)


def _as_types(values: Sequence[Any], types: Sequence[Any]) -> list[Any]:
    """Forget or state sizes, so that all ways through a branch or a loop give one type."""
    return [x if x.type == t else _op("convert", t, x) for x, t in zip(values, types, strict=True)]


def _custom(target: str, result: Any, operand: Any, **texts: str) -> Any:
    attributes = {key: ir.StringAttr.get(text) for key, text in texts.items()}
    return _op(
        "custom_call", result, operand, call_target_name=ir.StringAttr.get(target), **attributes
    )


@dataclass(frozen=True)
class _Scalar:
    """A size as a `tensor<i64>`."""

    value: Any

    def apply(self, name: str, other: "_Scalar | int") -> "_Scalar":
        return _Scalar(_op(name, self.value.type, self.value, _Scalar.of(other).value))

    @staticmethod
    def of(size: "_Scalar | int") -> "_Scalar":
        return _Scalar(_constant(size, dtypes.int64)) if isinstance(size, int) else size

    def __add__(self, other: "_Scalar | int") -> "_Scalar":
        return self.apply("add", other)

    def __mul__(self, other: "_Scalar | int") -> "_Scalar":
        return self.apply("multiply", other)


class _Writer:
    """Writes each primitive in its static form if it can, and else in its dynamic form."""

    def __init__(self, arguments: dict[Tensor, Any]) -> None:
        self.values = arguments
        self._sizes: dict[Dim, _Scalar] = {}
        self._shapes: dict[tuple[Dim, ...], Any] = {}
        self._symbols: set[str] = set()

    def body(self, function: Function) -> list[Any]:
        """Write the function's operations, and each assumption as soon as it can be checked."""
        pending = self._assume(function.assumptions)
        for x in function.nodes():
            if x not in self.values:
                with ir.Location.name(x.place):
                    self.values[x] = self.primitive(x)
                pending = self._assume(pending) if regions.defined_by(x) else pending
        return [self.values[x] for x in function.results]

    def _inner(self, captured: Mapping[Tensor, Tensor]) -> "_Writer":
        """Return a writer for a region, which sees this one's values."""
        inner = _Writer(self.values | {x: self.values[outer] for x, outer in captured.items()})
        inner._sizes, inner._shapes = dict(self._sizes), dict(self._shapes)
        inner._symbols = set(self._symbols)
        return inner

    def _define(self, symbol: Dim, value: Any) -> None:
        self._sizes[symbol] = _Scalar(value)
        self._symbols.add(str(symbol))

    def measure(self, symbol: Dim | None, value: Any, axis: int) -> None:
        """Let a symbol be the size of a value's axis."""
        if isinstance(symbol, sizes.Size):
            length = _op(
                "get_dimension_size", _type((), dtypes.int32), value, dimension=_integer(axis)
            )
            self._define(symbol, _op("convert", _type((), dtypes.int64), length))

    def size(self, size: Dim) -> _Scalar:
        if size not in self._sizes:
            self._sizes[size] = _Scalar.of(sizes.interpret(size, self._atom))
        return self._sizes[size]

    def _atom(self, atom: Atom) -> _Scalar:
        if atom.kind == "symbol":
            return self._sizes[sizes.polynomial([((atom,), 1)])]
        a, b = atom.operands
        if atom.kind in ("min", "max"):
            return self.size(a).apply(f"{atom.kind}imum", self.size(b))
        divisor = self.size(b if sizes.nonnegative(b) else sizes.max_size(b, 1))
        if sizes.nonnegative(a):
            return self.size(a).apply("divide" if atom.kind == "div" else "remainder", divisor)
        # StableHLO's division truncates, so each sign takes its own.
        above, below = (self.size(sizes.max_size(part, 0)) for part in (a, -a))
        floor = (
            above.apply("divide", divisor) + (below + divisor + -1).apply("divide", divisor) * -1
        )
        return floor if atom.kind == "div" else self.size(a) + floor * divisor * -1

    def shape(self, shape: Sequence[Dim]) -> Any:
        """Return sizes as a `tensor<Nxi64>`."""
        if _static(shape):
            return _constant(shape, dtypes.int64)
        if (key := tuple(shape)) not in self._shapes:
            parts = [_op("reshape", _type([1], dtypes.int64), self.size(s).value) for s in shape]
            result = _type([len(shape)], dtypes.int64)
            self._shapes[key] = _op("concatenate", result, *parts, dimension=_integer(0))
        return self._shapes[key]

    def _assume(self, assumptions: Sequence[Assumption]) -> list[Assumption]:
        """Write those whose symbols have values, and return the others."""
        for a in assumptions:
            if sizes.symbols(a.size) <= self._symbols:
                with ir.Location.name(a.place):
                    operands = self.size(0).value, self.size(a.size).value
                    _effect(extensions.ASSUME, [_compare("EQ" if a.exact else "LE", *operands)])
        return [a for a in assumptions if not sizes.symbols(a.size) <= self._symbols]

    def _control(self, x: Tensor, operands: list[Any]) -> Sequence[Any]:
        types = [_type(shape, dtype) for shape, dtype in x.attributes["types"]]
        results = (self._branch if x.op == "branch" else self._loop)(x, operands, types)
        for axis in x.attributes["varying"]:
            self.measure(axis.after, results[axis.position], axis.axis)
        return results

    def _branch(self, x: Tensor, operands: list[Any], types: list[Any]) -> Sequence[Any]:
        op = ir.Operation.create("stablehlo.if", types, operands[:1], regions=2)
        arms = zip(op.regions, x.attributes["regions"], regions.captured(x), strict=True)
        for region, function, captured in arms:
            with _block(region, []):
                _return(_as_types(self._inner(captured).body(function), types))
        return list(op.results)

    def _loop(self, x: Tensor, operands: list[Any], types: list[Any]) -> Sequence[Any]:
        """It carries a counter, whether to go on, and then the values."""
        (function,), (captured,) = x.attributes["regions"], regions.captured(x)
        count, zero = self.size(x.attributes["count"]).value, self.size(0).value
        start, all_types = [zero, *_as_types(operands[: len(types)], types)], [zero.type, *types]
        op = ir.Operation.create("stablehlo.while", all_types, start, regions=2)
        with _block(op.regions[0], all_types) as (counter, going, *_):
            _return([_op("and", going.type, _compare("LT", counter, count), going)])
        with _block(op.regions[1], all_types) as (counter, *carried):
            inner = self._inner(captured)
            inner.values.update(zip(function.parameters, carried, strict=False))
            inner._define(x.attributes["counter"], counter)
            for axis in x.attributes["varying"]:
                inner.measure(axis.within, carried[axis.position], axis.axis)
            _return([(_Scalar(counter) + 1).value, *_as_types(inner.body(function), types)])
        return list(op.results)[1:]

    def _sort(self, x: Tensor, keys: Any, result: Any) -> Any:
        axis = _integer(x.ndim - 1)
        if _static(x.shape):
            positions = _op("iota", result, iota_dimension=axis)
        else:
            positions = _op("dynamic_iota", result, self.shape(x.shape), iota_dimension=axis)
        attributes = {"dimension": axis, "is_stable": ir.BoolAttr.get(True)}
        op = ir.Operation.create(
            "stablehlo.sort", [keys.type, result], [keys, positions], attributes, regions=1
        )
        key, position = _type((), x.operands[0].dtype), _type((), x.dtype)
        with _block(op.regions[0], [key, key, position, position]) as (a, b, *_):
            _return([_compare("LT", a, b)])
        return op.results[1]

    def primitive(self, x: Tensor) -> Any:
        result, operands = _type(x.shape, x.dtype), [self.values[y] for y in x.operands]
        a = x.attributes

        def shaped(name: str, dynamic: str, **attributes: Any) -> Any:
            if _static(x.shape):
                return _op(name, result, *operands, **attributes)
            return _op(dynamic, result, *operands, self.shape(x.shape), **attributes)

        match x.op:
            case "constant":
                return _constant(a["value"], x.dtype)
            case "sizes":
                values = _op("reshape", _type(x.shape, dtypes.int64), self.shape(a["sizes"]))
                return values if x.dtype == dtypes.int64 else _op("convert", result, values)
            case "check":
                return _effect(extensions.CHECK, operands, a["message"])
            case "erf":
                return _custom(extensions.ERF, result, *operands)
            case "size":
                self._define(a["symbol"], size := _custom(extensions.SIZE, result, *operands))
                return size
            case "scan":
                config = f"{a['combine']} {a['axes'][0]}"
                return _custom(extensions.SCAN, result, *operands, backend_config=config)
            case "sort":
                return self._sort(x, operands[0], result)
            case "scatter":
                return _scatter(x, operands)
            case "branch" | "loop":
                return self._control(x, operands)
            case "result":
                return operands[0][a["position"]]
            case "compare":
                direction = stablehlo.ComparisonDirectionAttr.get(a["direction"])
                return _op("compare", result, *operands, comparison_direction=direction)
            case op if op in ELEMENTWISE:
                return _op(op, result, *operands)
            case "iota":
                return shaped("iota", "dynamic_iota", iota_dimension=_integer(a["axis"]))
            case "reshape":
                return shaped("reshape", "dynamic_reshape")
            case "broadcast":
                axes = _array(a["axes"])
                return shaped(
                    "broadcast_in_dim", "dynamic_broadcast_in_dim", broadcast_dimensions=axes
                )
            case "transpose":
                return _op("transpose", result, *operands, permutation=_array(a["order"]))
            case "reverse":
                return _op("reverse", result, *operands, dimensions=_array(a["axes"]))
            case "concatenate":
                return _op("concatenate", result, *operands, dimension=_integer(a["axis"]))
            case "slice":
                ends = {
                    "start_indices": a["starts"],
                    "limit_indices": a["limits"],
                    "strides": a["strides"],
                }
                return self._with_sizes("slice", "real_dynamic_slice", result, operands, ends)
            case "pad":
                amounts = {
                    "edge_padding_low": a["low"],
                    "edge_padding_high": a["high"],
                    "interior_padding": a["interior"],
                }
                return self._with_sizes("pad", "dynamic_pad", result, operands, amounts)
            case "gather":
                return self._gather(x, result, operands)
            case "reduce":
                return _reduction("reduce", x, *operands, dimensions=_array(a["axes"]))
            case "reduce_window":
                ones = (1,) * (x.ndim - len(a["sizes"]))
                names = {"dimensions": "sizes", "strides": "strides", "dilations": "dilations"}
                window = {f"window_{name}": _array(ones + a[key]) for name, key in names.items()}
                return _reduction("reduce_window", x, *operands, **window)
            case "dot_general":
                numbers = stablehlo.DotDimensionNumbers.get(*a["batch"], *a["contract"])
                return _op("dot_general", result, *operands, dot_dimension_numbers=numbers)
            case "convolution":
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
        if _static(*lists.values()):
            attributes |= {key: _array(values) for key, values in lists.items()}
            return _op(name, result, *operands, **attributes)
        return _op(dynamic, result, *operands, *map(self.shape, lists.values()), **attributes)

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
    return _op(
        "convolution",
        result,
        *operands,
        dimension_numbers=stablehlo.ConvDimensionNumbers.get(
            0, 1, spatial, 1, 0, spatial, 0, 1, spatial
        ),
        window_strides=_array(x.attributes["strides"]),
        rhs_dilation=_array(x.attributes["dilations"]),
        feature_group_count=_integer(x.attributes["groups"]),
        batch_group_count=_integer(1),
    )
