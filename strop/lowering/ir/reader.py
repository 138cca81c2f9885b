"""Read a StableHLO module into the builder's graph, deriving its sizes again."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import dropwhile
from typing import Any

from strop.errors import UnsupportedError
from strop.mhlo_builder.core import extensions, sizes
from strop.mhlo_builder.core.builder import Builder, Function, current
from strop.mhlo_builder.core.errors import ShapeError
from strop.mhlo_builder.core.folding import known
from strop.mhlo_builder.core.memo import remembered
from strop.mhlo_builder.core.opcodes import ARITHMETIC, COMBINERS, Op
from strop.mhlo_builder.core.sizes import Dim
from strop.mhlo_builder.core.tensor import Tensor
from strop.mhlo_builder.ops import (
    creation,
    elementwise,
    movement,
    reduction,
    sort,
    stablehlo,
    windows,
)
from strop.mhlo_builder.ops.control import branches, loops
from strop.mhlo_builder.ops.forest import walk_forest
from strop.mhlo_builder.ops.indexing import gather_points, scatter_points
from strop.mhlo_builder.stablehlo import reader
from strop.mhlo_builder.stablehlo.mlir import ir
from strop.mhlo_builder.stablehlo.reader import element_type
from strop.mhlo_builder.stablehlo.writer import Module
from strop.support.weights import Weight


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
        if op.name == "stablehlo.custom_call":
            values.update(zip(op.results, [_custom_call(op, operands, values)], strict=False))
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


def _argument(builder: Builder, tensor_type: Any, attributes: Any, module: Module) -> Tensor:
    if extensions.WEIGHT in attributes:
        name = attributes[extensions.WEIGHT].value
        bounds: Any = extensions.BOUNDS in attributes and tuple(attributes[extensions.BOUNDS])
        return builder.weight(Weight(name, module.weights[name]), bounds or None)
    shape: list[Dim] = list(tensor_type.shape)
    if extensions.SIZES in attributes:
        axes = zip(attributes[extensions.SIZES], attributes[extensions.EXAMPLE], strict=True)
        likely = _likely([bool(name.value) for name in attributes[extensions.SIZES]])
        for axis, (name, example) in enumerate(axes):
            if name.value:
                given = None if example < 0 else example
                shape[axis] = sizes.symbol(name.value, example=given, likely=likely[axis])
    return builder.parameter(attributes[extensions.NAME].value, shape, element_type(tensor_type))


def _likely(is_free: Sequence[bool]) -> list[int]:
    """Without an example, tune for a table's rows, or else for one sequence or one image."""
    if len(is_free) < 3 and not any(is_free[1:]):
        return [64] * len(is_free)
    return [1, *[224 if is_free[2:] == [True] * 2 and not is_free[1] else 64] * (len(is_free) - 1)]


def _sizes(x: Tensor) -> list[Any]:
    if (values := known(x)) is None:
        raise UnsupportedError(f"a size depends on data, at {x.place}")
    return values.ravel().tolist()


def _custom_call(op: Any, operands: list[Tensor], values: Mapping[Any, Tensor]) -> Any:
    a = reader.attributes(op)
    if (target := a["call_target_name"]) == extensions.FOREST:  # no other module's tables are safe
        combine, targets = Op(a["backend_config"]), op.results[0].type.shape[1]
        return walk_forest(*operands, combine=combine, targets=targets)
    if target != extensions.ASSUME:
        config = {"backend_config": a["backend_config"]} if "backend_config" in a else {}
        return stablehlo.CUSTOM_CALLS[target](*operands, **config)
    comparison, facts = op.operands[0].owner.operation, current().facts
    (low,), (high,) = (_sizes(values[operand]) for operand in comparison.operands)
    exact = reader.attributes(comparison)["comparison_direction"] == "EQ"
    if not (facts.assume_equal(high, low) if exact else facts.assume(high - low)):
        raise ShapeError(f"the sizes do not fit, at {current().place}")


def _operation(op: Any, operands: list[Tensor]) -> Tensor:
    if (name := op.name.removeprefix("stablehlo.")) == "constant":
        return _constant(op.attributes["value"])
    if name in ARITHMETIC and name != "compare":
        return elementwise.apply(ARITHMETIC[name], *operands)
    a, result = reader.attributes(op), op.results[-1].type

    def shape(position: int) -> Sequence[Dim]:
        return _sizes(operands[position]) if operands[position:] else result.shape

    match name:
        case _ if name in stablehlo.OPERATIONS:
            return stablehlo.OPERATIONS[name](*operands, **a)
        case "sort":
            return sort.sorted_positions(operands[0])
        case "scatter":
            x, points, updates = operands
            where = a["scattered_dims_to_operand_dims"], a["input_batching_dims"]
            combine = COMBINERS.get(_combiner(op))
            return scatter_points(x, points, updates, *where, combine, a["unique_indices"])
        case "compare":
            return elementwise.apply(Op.COMPARE, *operands, direction=a["comparison_direction"])
        case "convert":
            return operands[0].astype(element_type(result))
        case "bitcast_convert":
            return elementwise.bitcast(operands[0], element_type(result))
        case "iota" | "dynamic_iota":
            return creation.iota(shape(0), a["iota_dimension"], element_type(result))
        case "reshape" | "dynamic_reshape":
            return movement.reshape(operands[0], shape(1))
        case "broadcast_in_dim" | "dynamic_broadcast_in_dim":
            return movement.broadcast_in_dim(operands[0], shape(1), a["broadcast_dimensions"])
        case "slice":
            ends = a["start_indices"], a["limit_indices"], a["strides"]
            return movement.strided_slice(operands[0], *ends)
        case "real_dynamic_slice":
            return movement.strided_slice(operands[0], *map(_sizes, operands[1:]))
        case "dynamic_pad":
            amounts = "edge_padding_low", "edge_padding_high", "interior_padding"
            given = dict(zip(amounts, map(_sizes, operands[2:]), strict=True))
            return stablehlo.pad(operands[0], operands[1], **given)
        case "gather" | "dynamic_gather":
            return gather_points(operands[0], operands[1], a["start_index_map"])
        case "reduce":
            return reduction.reduce(operands[0], Op(_combiner(op)), a["dimensions"])
        case "reduce_window":
            axes = zip(
                a["window_dimensions"], a["window_strides"], a["window_dilations"], strict=True
            )
            # The axes before these may be empty.
            sliding = list(dropwhile(lambda axis: axis == (1, 1, 1), axes))
            window = _window(*([axis[field] for axis in sliding] for field in range(3)))
            return windows.reduce_window(operands[0], _combiner(op), window)
        case "dot_general":
            return stablehlo.dot_general(*operands, **a)
        case "convolution":
            x, weight = operands
            window = _window(weight.shape[2:], a["window_strides"], a["rhs_dilation"])
            return windows.convolution(x, weight, None, window, a["feature_group_count"])
    raise UnsupportedError(f"{op.name} cannot be lowered")


@remembered
def _constant(attribute: Any) -> Tensor:
    values = reader.python_value(attribute)
    return current().constant(values, values.dtype)


def _combiner(op: Any) -> str:
    return op.regions[0].blocks[0].operations[0].operation.name.removeprefix("stablehlo.")


def _window(lengths: Any, strides: Any, dilations: Any) -> windows.Window:
    return windows.Window(list(lengths), strides, dilations, [(0, 0)] * len(lengths))
