"""Recurrent layers, their cells, and packed sequences."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from strop import mhlo_builder as hlo
from strop.converters.registry import converter, for_each
from strop.mhlo_builder import Dim, Operand, Tensor
from strop.mhlo_builder.composites import recurrent
from strop.mhlo_builder.composites.random import drop_out
from strop.mhlo_builder.core.shapes import require_rank
from strop.mhlo_builder.ops.movement import merge_axes, select
from strop.mhlo_builder.ops.sort import flat_nonzero

from .activations import relu
from .conventions import cast, require_same_type

_GATES = {"lstm": 4, "gru": 3, "rnn_tanh": 1, "rnn_relu": 1}


class _Weights(NamedTuple):
    input: Tensor
    hidden: Tensor
    input_bias: Tensor | None = None
    hidden_bias: Tensor | None = None
    projection: Tensor | None = None


def _direction(
    kind: str, x: Tensor, states: Sequence[Tensor], weights: _Weights, **options: Any
) -> tuple[Tensor, Sequence[Tensor]]:
    """Run one layer in one direction, in the compute type."""
    hlo.require_equal(len(states), 1 + (kind == "lstm"), "the given and the needed states")
    for state in states:
        require_rank(state, 2, "a layer's state")
        hlo.require_equal(state.shape[0], x.shape[1], "the state's and the input's batch sizes")
    rows = _GATES[kind] * states[-1].shape[1]
    hlo.require_equal(weights.input.shape[0], rows, "the sizes of the weight and of the gates")
    w = _Weights._make(None if each is None else hlo.widen(each) for each in weights)
    biases = [bias for bias in (w.input_bias, w.hidden_bias) if bias is not None]
    bias = sum(biases[1:], biases[0]) if biases else None
    if kind == "lstm":
        cell = recurrent.lstm_cell(w.hidden, "ifco", projection=w.projection)
    elif kind == "gru":
        cell, bias = recurrent.gru_cell(w.hidden, w.hidden_bias, "rzn"), w.input_bias
    else:
        cell = recurrent.rnn_cell(w.hidden, hlo.tanh if kind == "rnn_tanh" else relu)
    return recurrent.recur(cell, hlo.widen(x), w.input, bias, [*map(hlo.widen, states)], **options)


def _listed(states: Tensor | Sequence[Tensor]) -> Sequence[Tensor]:
    return [states] if isinstance(states, Tensor) else states


def _layers(
    kind: str,
    x: Tensor,
    lengths: Tensor | None,
    initial: Sequence[Tensor],
    parameters: Sequence[Tensor],
    has_biases: bool,
    layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
) -> list[Tensor]:
    """Return the last layer's outputs for `x[time, batch, features]`, then the final states."""
    require_same_type(x, *initial, *parameters)
    hlo.require_at_least(x.shape[0], 1, "a sequence's length")
    directions, y, finals = 1 + bidirectional, x, list[Sequence[Tensor]]()
    for state in initial:
        hlo.require_equal(state.shape[0], layers * directions, "the numbers of states and layers")
    each = len(parameters) // (layers * directions)
    for layer in range(layers):
        if layer and train and dropout:
            y = drop_out(y, dropout)
        outputs = []
        for reverse in (False, True)[:directions]:
            number = len(finals)
            own: Any = parameters[number * each : (number + 1) * each]
            weights = _Weights(*(own if has_biases else [*own[:2], None, None, *own[2:]]))
            states = [select(state, 0, number) for state in initial]
            output, final = _direction(kind, y, states, weights, lengths=lengths, reverse=reverse)
            outputs.append(output)
            finals.append(final)
        y = hlo.concatenate(outputs, -1)
    results = [y, *(hlo.stack(states, 0) for states in zip(*finals, strict=True))]
    return [result.astype(x.dtype) for result in results]


@for_each({f"aten::{kind}.input": kind for kind in _GATES})
def padded(kind: str, x: Tensor, states: Any, *options: Any) -> tuple[Tensor, ...]:
    require_rank(x, 3, "a batch of sequences")
    *rest, batch_first = options
    time = int(batch_first)
    y, *final = _layers(kind, hlo.swap_axes(x, 0, time), None, _listed(states), *rest)
    return hlo.swap_axes(y, 0, time), *final


@for_each({f"aten::{kind}.data": kind for kind in _GATES})
def packed(
    kind: str, data: Tensor, batch_sizes: Tensor, states: Any, *options: Any
) -> tuple[Tensor, ...]:
    x, present = _unpacked(data, batch_sizes, _listed(states)[0].shape[1], 0)
    lengths = hlo.sum(present.astype(hlo.int64), 0)
    y, *final = _layers(kind, x, lengths, _listed(states), *options)
    rows = flat_nonzero(present)
    hlo.require_equal(rows.size, data.shape[0], "the batch sizes' sum and the packed length")
    return hlo.take(merge_axes(y, 0, 1), rows, 0), *final


@for_each({f"aten::{kind}_cell": kind for kind in _GATES})
def cell(kind: str, x: Tensor, states: Any, *weights: Any) -> Tensor | tuple[Tensor, ...]:
    require_same_type(x, *_listed(states), *weights)
    require_rank(x, 2, "a cell's input")
    _, final = _direction(kind, hlo.expand_dims(x, 0), _listed(states), _Weights(*weights))
    results = tuple(state.astype(x.dtype) for state in final)
    return results if kind == "lstm" else results[0]


@converter("aten::_pack_padded_sequence")
def pack(x: Tensor, lengths: Tensor, batch_first: bool) -> tuple[Tensor, Tensor]:
    x = hlo.swap_axes(x, 0, int(batch_first))
    hlo.require_at_least(x.size, 1, "the size of a tensor to pack")
    require_rank(lengths, 1, "the tensor of lengths")
    hlo.require_equal(lengths.size, x.shape[1], "the numbers of lengths and of sequences")
    hlo.check(lengths > 0, "a sequence's length must be positive, but is {}", lengths)
    previous = hlo.take(lengths, hlo.iota(lengths.shape) - 1, 0)
    hlo.check(lengths <= previous, "the lengths must be sorted, with the longest first")
    x = hlo.narrow(x, 0, 0, hlo.size_from(hlo.amax(lengths)))
    present = hlo.iota(x.shape[:2]) < lengths.astype(hlo.int64)
    data = hlo.take(merge_axes(x, 0, 1), flat_nonzero(present), 0)
    return data, hlo.sum(present.astype(hlo.int64), 1)


@converter("aten::_pad_packed_sequence")
def unpack(
    data: Tensor, batch_sizes: Tensor, batch_first: bool, value: Operand, total_length: Dim
) -> tuple[Tensor, Tensor]:
    x, present = _unpacked(data, batch_sizes, hlo.size_from(hlo.amax(batch_sizes)), value)
    if not isinstance(total_length, int) or total_length > 0:
        hlo.require_at_least(total_length, x.shape[0], "the total length")
        x = hlo.pad(x, [(0, total_length - x.shape[0]), *[(0, 0)] * (x.ndim - 1)], value)
    return hlo.swap_axes(x, 0, int(batch_first)), hlo.sum(present.astype(hlo.int64), 0)


def _unpacked(data: Tensor, sizes: Tensor, batch: Dim, value: Operand) -> tuple[Tensor, Tensor]:
    """Return the data as (time, batch, *features), and where a sequence has an element."""
    sizes, column = hlo.expand_dims(sizes, 1), hlo.iota([batch])
    x = hlo.take(data, hlo.cumulative(sizes, "add", 0) - sizes + column, 0)
    present = column < sizes
    spread = hlo.broadcast_in_dim(present, x.shape, [0, 1])
    return hlo.where(spread, x, cast(value, x.dtype)), present
