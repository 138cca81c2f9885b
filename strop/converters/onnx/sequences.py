"""Sequences and optionals. A program is specialized on their lengths, and on which are empty."""

from collections.abc import Callable
from typing import Any

from strop import mhlo_builder as hlo
from strop.converters import tensor_lists
from strop.converters.registry import converter, current_node
from strop.errors import ModelError
from strop.mhlo_builder import Tensor
from strop.mhlo_builder.core.folding import known
from strop.mhlo_builder.core.shapes import require_rank
from strop.mhlo_builder.ops.movement import split_every

from .conventions import Value, listed, one_of, scalar, takes_runs

Tensors = list[Tensor]


@converter("onnx::Identity")
@takes_runs
def identity(x: Value) -> list[Value]:
    return [x]


@converter("onnx::SequenceEmpty", since=11)
def sequence_empty(*, dtype: int = 1) -> list[Tensors]:
    return [[]]


@converter("onnx::SequenceConstruct", since=11)
def sequence_construct(*tensors: Tensor) -> list[Tensors]:
    return [list(tensors)]


@converter("onnx::SequenceLength", since=11)
@takes_runs
def sequence_length(sequence: Tensors) -> Tensor:
    return hlo.constant(tensor_lists.length(sequence), hlo.int64)


@converter("onnx::SequenceAt", since=11)
def sequence_at(sequence: Tensors, position: Tensor) -> Tensor:
    """Limit: The position may depend on data only if the tensors all have one shape."""
    values = known(position)
    if (values is None or values.dtype == object) and len({x.shape for x in sequence}) == 1:
        index = hlo.checked_index(hlo.reshape(position, []), len(sequence), wrap=True)
        return hlo.take(hlo.stack(sequence, 0), index, 0)
    return sequence[_index(position, len(sequence), len(sequence) - 1)]


@converter("onnx::SequenceInsert", since=11)
@takes_runs
def sequence_insert(sequence: Tensors, x: Tensor, position: Tensor | None) -> list[Tensors]:
    """Limit: The position cannot depend on data."""
    if position is not None:
        sequence = tensor_lists.expanded(sequence)
    if sequence and isinstance(sequence[0], Tensor) and sequence[0].dtype != x.dtype:
        raise ModelError(
            f"a sequence of {sequence[0].dtype} cannot take {x.dtype}, at {current_node().place}"
        )
    length = len(sequence)
    index = length if position is None else _index(position, length, length)
    return [[*sequence[:index], x, *sequence[index:]]]


@converter("onnx::SequenceErase", since=11)
def sequence_erase(sequence: Tensors, position: Tensor | None) -> list[Tensors]:
    """Limit: The position cannot depend on data."""
    position = hlo.constant(-1, hlo.int64) if position is None else position
    index = _index(position, len(sequence), len(sequence) - 1)
    return [sequence[:index] + sequence[index + 1 :]]


def _index(position: Tensor, length: int, last: int) -> int:
    index = hlo.fixed(scalar(position))
    if not -length <= index <= last:
        raise hlo.ShapeError(f"position {index} is out of range for a sequence of length {length}")
    return index + length if index < 0 else index


@converter("onnx::SplitToSequence", since=11)
def split_to_sequence(
    x: Tensor, split: Tensor | None, *, axis: int = 0, keepdims: int = 1
) -> list[Tensors]:
    """Limit: Each number of parts compiles its own variant."""
    if split is not None and split.ndim > 0:
        require_rank(split, 1, "split")
        return [hlo.split(x, listed(split), axis)]
    parts = split_every(x, 1 if split is None else scalar(split), axis)
    return [parts if keepdims or split is not None else [hlo.squeeze(y, axis) for y in parts]]


@converter("onnx::ConcatFromSequence", since=11)
@takes_runs
def concat_from_sequence(sequence: Tensors, *, axis: int, new_axis: int = 0) -> Tensor:
    one_of("new_axis", new_axis, 0, 1)
    return hlo.concatenate(tensor_lists.pieces(sequence, axis, new_axis=bool(new_axis)), axis)


@converter("onnx::SequenceMap", since=17)
def sequence_map(
    sequence: Tensors, *others: Tensor | Tensors, body: Callable[..., Tensors]
) -> list[Tensors]:
    """Limit: The body is compiled once for each element."""
    columns = [x if isinstance(x, list) else [x] * len(sequence) for x in others]
    for column in columns:
        hlo.require_equal(len(column), len(sequence), "the sequences' lengths")
    rows = [body(*row) for row in zip(sequence, *columns, strict=True)]
    node = current_node()
    if any(len(row) < node.outputs or not all(isinstance(x, Tensor) for x in row) for row in rows):
        raise ModelError(f"the body must give {node.outputs} tensors, at {node.place}")
    return [[row[number] for row in rows] for number in range(node.outputs)]


@converter("onnx::Optional", since=15)
def optional(x: Value, *, type: Any = None) -> list[Value]:
    return [x]


@converter("onnx::OptionalHasElement", since=15)
def optional_has_element(x: Value) -> Tensor:
    return hlo.constant(x is not None, hlo.bool_)


@converter("onnx::OptionalGetElement", since=15)
def optional_get_element(x: Value) -> list[Value]:
    if x is None:
        raise hlo.ShapeError("the optional is empty")
    return [x]
