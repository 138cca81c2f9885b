"""Read a StableHLO module into the builder's graph, deriving its sizes again."""

from collections.abc import Sequence
from functools import partial
from itertools import dropwhile
from typing import Any

from strop.errors import UnsupportedError
from strop.mhlo_builder import (
    branches,
    creation,
    dtypes,
    elementwise,
    extensions,
    loops,
    movement,
    ordering,
    padding,
    reduction,
    sizes,
    windows,
)
from strop.mhlo_builder.builder import Builder, Function, current
from strop.mhlo_builder.checks import check
from strop.mhlo_builder.contraction import dot_general
from strop.mhlo_builder.errors import ShapeError
from strop.mhlo_builder.evaluation import size_from
from strop.mhlo_builder.folding import known
from strop.mhlo_builder.indexing import gather_points
from strop.mhlo_builder.mlir import ir, stablehlo
from strop.mhlo_builder.ops import dense_values
from strop.mhlo_builder.scattering import scatter_points
from strop.mhlo_builder.sizes import Dim
from strop.mhlo_builder.tensor import Tensor
from strop.mhlo_builder.writer import Module

_DTYPES = {name: dtype for dtype, name in dtypes.MLIR_NAMES.items()}


def read(module: Module) -> Function:
    """Rebuild `@main` in the active builder."""
    builder = current()
    main = module.stablehlo.body.operations[0].operation
    body = main.regions[0].blocks[0]
    described = main.attributes["arg_attrs"] if len(body.arguments) else []
    values = {
        argument: _argument(builder, argument.type, attributes, module)
        for argument, attributes in zip(body.arguments, described, strict=True)
    }
    return builder.finish(_block(body, values))


def _block(block: Any, values: dict[Any, Tensor]) -> list[Tensor]:
    """Build a block's operations, and return what it gives."""
    *operations, end = block.operations
    for view in operations:
        op = view.operation
        operands = [values[operand] for operand in op.operands]
        current().place = op.location.name_str if isinstance(op.location, ir.NameLoc) else ""
        if op.name == "stablehlo.custom_call" and not op.results:
            _effect(op, values)
        elif op.name == "stablehlo.if":
            arms = (partial(_arm, region.blocks[0], values) for region in op.regions)
            values.update(zip(op.results, branches.cond(operands[0], *arms), strict=True))
        elif op.name == "stablehlo.while":
            values.update(zip(list(op.results)[2:], _loop(op, operands, values), strict=True))
        else:
            values[op.results[-1]] = _operation(op, operands)
    return [values[operand] for operand in end.operands]


def _arm(block: Any, values: dict[Any, Tensor]) -> list[Tensor]:
    with current().attempt(current().place):
        return _block(block, values)


def _loop(op: Any, operands: list[Tensor], values: dict[Any, Tensor]) -> list[Tensor]:
    """Read a loop that carries a counter, whether to go on, and then its values."""
    test, body = (region.blocks[0] for region in op.regions)
    (count,) = _sizes(values[test.operations[0].operands[1]])

    def iteration(i: Dim, *carried: Tensor) -> tuple[Tensor, list[Tensor]]:
        given = [creation.constant(i), creation.constant(True), *carried]
        values.update(zip(body.arguments, given, strict=True))
        _, going, *results = _arm(body, values)
        return going, results

    return loops.repeat(iteration, operands[2:], count, operands[1])


def _dtype(tensor_type: Any) -> dtypes.DType:
    return _DTYPES[str(tensor_type.element_type)]


def _argument(builder: Builder, tensor_type: Any, attributes: Any, module: Module) -> Tensor:
    if extensions.WEIGHT in attributes:
        name = attributes[extensions.WEIGHT].value
        return builder.constant(module.weights[name], _dtype(tensor_type), name)
    shape: list[Dim] = list(tensor_type.shape)
    if extensions.SIZES in attributes:
        axes = zip(attributes[extensions.SIZES], attributes[extensions.EXAMPLE], strict=True)
        for axis, (name, example) in enumerate(axes):
            if name.value:
                shape[axis] = sizes.symbol(name.value, example=None if example < 0 else example)
    return builder.parameter(attributes[extensions.NAME].value, shape, _dtype(tensor_type))


def _sizes(x: Tensor) -> list[Dim]:
    if (values := known(x)) is None:
        raise UnsupportedError(f"a size depends on data, at {x.place}")
    return values.ravel().tolist()


def _direction(op: Any) -> str:
    return stablehlo.ComparisonDirectionAttr(op.attributes["comparison_direction"]).value


def _effect(op: Any, values: dict[Any, Tensor]) -> None:
    if op.attributes["call_target_name"].value == extensions.CHECK:
        condition, *quoted = (values[operand] for operand in op.operands)
        check(condition, op.attributes["backend_config"].value, *quoted)
        return
    comparison, facts = op.operands[0].owner.operation, current().facts
    (low,), (high,) = (_sizes(values[operand]) for operand in comparison.operands)
    exact = _direction(comparison) == "EQ"
    if not (facts.assume_equal(high, low) if exact else facts.assume(high - low)):
        raise ShapeError(f"the sizes do not fit, at {current().place}")


def _operation(op: Any, operands: list[Tensor]) -> Tensor:
    name, result, a = op.name.removeprefix("stablehlo."), op.results[-1].type, op.attributes

    def lists(first: int, *names: str) -> list[Sequence[Any]]:
        """Return lists of sizes: the operands from `first` on, or a static form's attributes."""
        return [*map(_sizes, operands[first:])] or [list(a[name]) for name in names]

    def shape(position: int) -> Sequence[Dim]:
        return _sizes(operands[position]) if operands[position:] else result.shape

    match name:
        case "constant":
            return creation.constant(dense_values(a["value"], _dtype(result)))
        case "get_dimension_size":
            return creation.constant(operands[0].shape[a["dimension"].value], dtypes.int32)
        case "custom_call" if a["call_target_name"].value == extensions.ERF:
            return elementwise.erf(*operands)
        case "custom_call" if a["call_target_name"].value == extensions.SIZE:
            return creation.constant(size_from(operands[0]))
        case "custom_call" if a["call_target_name"].value == extensions.SCAN:
            combine, axis = a["backend_config"].value.split()
            return ordering.cumulative(operands[0], combine, int(axis))
        case "sort":
            return ordering.sorted_positions(operands[0])
        case "scatter":
            numbers = stablehlo.ScatterDimensionNumbers(a["scatter_dimension_numbers"])
            x, points, updates = operands
            where = numbers.scattered_dims_to_operand_dims, numbers.input_batching_dims
            combine = None if _combiner(op) == "return" else _combiner(op)
            return scatter_points(x, points, updates, *where, combine, a["unique_indices"].value)
        case "compare":
            return elementwise.apply(name, *operands, direction=_direction(op))
        case "select":
            return elementwise.where(*operands)
        case "convert":
            return operands[0].astype(_dtype(result))
        case "bitcast_convert":
            return elementwise.bitcast(operands[0], _dtype(result))
        case _ if name in elementwise.KINDS:
            return elementwise.apply(name, *operands)
        case "iota" | "dynamic_iota":
            return creation.iota(shape(0), a["iota_dimension"].value, _dtype(result))
        case "reshape" | "dynamic_reshape":
            return movement.reshape(operands[0], shape(1))
        case "broadcast_in_dim" | "dynamic_broadcast_in_dim":
            return movement.broadcast_in_dim(operands[0], shape(1), list(a["broadcast_dimensions"]))
        case "transpose":
            return movement.transpose(operands[0], list(a["permutation"]))
        case "reverse":
            return movement.flip(operands[0], list(a["dimensions"]))
        case "concatenate":
            return movement.concatenate(operands, a["dimension"].value)
        case "slice" | "real_dynamic_slice":
            ends = lists(1, "start_indices", "limit_indices", "strides")
            return movement.strided_slice(operands[0], *ends)
        case "pad" | "dynamic_pad":
            low, high, gaps = lists(2, "edge_padding_low", "edge_padding_high", "interior_padding")
            return padding.pad(operands[0], list(zip(low, high, strict=True)), operands[1], gaps)
        case "gather" | "dynamic_gather":
            axes = stablehlo.GatherDimensionNumbers(a["dimension_numbers"]).start_index_map
            return gather_points(operands[0], operands[1], axes)
        case "reduce":
            return reduction.reduce(operands[0], _combiner(op), list(a["dimensions"]))
        case "reduce_window":
            axes = zip(
                a["window_dimensions"], a["window_strides"], a["window_dilations"], strict=True
            )
            sliding = list(
                dropwhile(lambda axis: axis == (1, 1, 1), axes)
            )  # the others may be empty
            window = _window(*([axis[field] for axis in sliding] for field in range(3)))
            return windows.reduce_window(operands[0], _combiner(op), window)
        case "dot_general":
            n = stablehlo.DotDimensionNumbers(a["dot_dimension_numbers"])
            contract = n.lhs_contracting_dimensions, n.rhs_contracting_dimensions
            batch = n.lhs_batching_dimensions, n.rhs_batching_dimensions
            return dot_general(operands[0], operands[1], contract, batch)
        case "convolution":
            x, weight = operands
            window = _window(weight.shape[2:], a["window_strides"], a["rhs_dilation"])
            return windows.convolution(x, weight, None, window, a["feature_group_count"].value)
    raise UnsupportedError(f"{op.name} cannot be lowered")


def _combiner(op: Any) -> str:
    return op.regions[0].blocks[0].operations[0].operation.name.removeprefix("stablehlo.")


def _window(lengths: Any, strides: Any, dilations: Any) -> windows.Window:
    return windows.Window(list(lengths), list(strides), list(dilations), [(0, 0)] * len(lengths))
