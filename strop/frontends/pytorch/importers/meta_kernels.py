"""Meta kernels of our own, for the operators that PyTorch cannot trace on fake tensors."""

import operator as python
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch._library.utils import has_fake_kernel, is_builtin

from strop import mhlo_builder as hlo
from strop.converters import registry
from strop.errors import UnsupportedError
from strop.frontends.refusals import NO_CONVERTER, converting
from strop.mhlo_builder.core import sizes
from strop.mhlo_builder.core.builder import Builder
from strop.mhlo_builder.core.opcodes import Op
from strop.support.pytree import mapped

from ..ir import schemas
from ..ir.dtypes import Enumeration, builder_type, code_of, torch_type

aten = torch.ops.aten
_RECURRENT = {getattr(aten, name).input for name in ("lstm", "gru", "rnn_tanh", "rnn_relu")}
_OPERATIONS: dict[str, Any] = {
    "div": python.floordiv,
    "mod": python.mod,
    "min": torch.sym_min,
    "max": torch.sym_max,
}

# These give a Python value, which a graph can hold only as a branch on a tensor.
REWRITES: dict[Any, Callable[..., Any]] = {
    aten.equal.default: lambda x, y: x.shape == y.shape and bool((x == y).all()),
    aten.allclose.default: lambda x, y, *rest: bool(torch.isclose(x, y, *rest).all()),
    # `transformer_encoder` makes up for this one.
    aten._nested_tensor_from_mask_left_aligned.default: lambda x, mask: True,
}


def result_types(operator: Any) -> Callable[..., Any] | None:
    """Return a function that makes the operator's fake results, if PyTorch's will not do."""
    if operator in _RECURRENT:
        return _recurrent
    if operator is aten._grouped_mm.default:
        return _grouped_product
    has_fake = is_builtin(operator) or not operator._schema.returns or has_fake_kernel(operator)
    return None if has_fake else partial(_as_converted, operator._schema)


def _recurrent(x: torch.Tensor, state: Any, *rest: Any) -> tuple[torch.Tensor, ...]:
    """PyTorch finds a recurrent layer's shapes by running each step, which fixes the length."""
    *_, is_bidirectional, is_batch_first = rest
    states: Sequence[torch.Tensor] = [state] if isinstance(state, torch.Tensor) else state
    steps = x.transpose(0, 1) if is_batch_first else x
    y = x.new_empty(*steps.shape[:2], states[0].shape[2] * (1 + is_bidirectional))
    return y.transpose(0, 1) if is_batch_first else y, *(h.new_empty(h.shape) for h in states)


def _grouped_product(x: torch.Tensor, y: torch.Tensor, offsets: Any = None, *rest: Any) -> Any:
    """PyTorch's fake kernel takes only bfloat16, though the real one takes any float."""
    groups = [offsets.shape[0]] if x.ndim == y.ndim == 2 else x.shape[: int(x.ndim == y.ndim)]
    dtype = [*rest[1:], None][0] or x.dtype
    return x.new_empty(*groups, x.shape[-2], y.shape[-1], dtype=dtype)


def _as_converted(schema: Any, *arguments: Any, **keywords: Any) -> Any:
    """A converter knows its results' shapes, so its operator needs no `register_fake`."""
    if (converter := registry.find(schema.name, schema.overload_name)) is None:
        raise UnsupportedError(f"{schema} has no fake implementation, and {NO_CONVERTER}")
    node = registry.Node(str(schema), schema.name, len(schema.returns))
    theirs: dict[str, Any] = {}

    def size(given: Any) -> Any:
        if not isinstance(given, torch.SymInt):
            return given
        theirs[name := str(given.node.expr)] = given
        return sizes.symbol(name, example=given.node.hint)

    def symbolic(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return code_of(value) if isinstance(value, Enumeration) else size(value)
        if (dtype := builder_type(value.dtype)) is None:
            raise UnsupportedError(f"tensors of {value.dtype} are not supported")
        return builder.opaque(Op.ARGUMENT, (), [*map(size, value.shape)], dtype)

    def fake(x: hlo.Tensor) -> torch.Tensor:
        shape = [_their_size(each, theirs) for each in x.shape]
        return torch.empty(shape, dtype=torch_type(x.dtype), device=device)

    values = schemas.bind(schema, arguments, keywords)
    device = next((x.device for x in values if isinstance(x, torch.Tensor)), None)
    kinds = torch.Tensor | torch.SymInt | Enumeration
    with Builder().active() as builder, converting(node):
        given = schemas.traits_of(schema).split(mapped(values, kinds, symbolic))
        results = mapped(converter(node, *given), hlo.Tensor, fake)
    return tuple(results) if len(schema.returns) > 1 else results


def _their_size(size: hlo.Dim, symbols: Mapping[str, Any]) -> Any:
    """Return one of our sizes as PyTorch's."""

    def value_of(atom: sizes.Atom) -> Any:
        if atom.kind != "symbol":
            return _OPERATIONS[atom.kind](*(_their_size(each, symbols) for each in atom.operands))
        if atom not in symbols:
            raise UnsupportedError("data decides a custom operator's sizes: it needs register_fake")
        return symbols[atom]

    return sizes.interpret(size, value_of)
