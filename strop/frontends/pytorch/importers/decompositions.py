"""For an operator without a converter: PyTorch's own definition of it in terms of others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any

import torch

from strop import mhlo_builder as hlo
from strop.converters.aten.numbers import Number, demanded
from strop.errors import UnsupportedError
from strop.frontends.refusals import first_line
from strop.mhlo_builder import Tensor
from strop.mhlo_builder.core import sizes
from strop.support.pytree import mapped

from ..ir import modes, schemas
from ..ir.dtypes import torch_type
from ..ir.graph import Block, Operation
from ..ir.shape_guards import Guards
from ..ir.state import Constants
from . import fx

_LIKELY = 7  # the size to trace with where there is no example


@dataclass(frozen=True)
class _Input:
    number: int


@cache
def _definition(kind: str, overload: str) -> Callable[..., Any] | None:
    operator = schemas.overload_of(kind, overload)
    if not isinstance(operator, torch._ops.OpOverload) or operator._schema.is_mutable:
        return None
    if schemas.SEES_STRIDES.fullmatch(kind):
        return None
    if torch._C._dispatch_has_kernel(operator.name()) and schemas.is_composite(kind, overload):
        return operator.decompose
    from torch._decomp import decomposition_table

    return decomposition_table.get(operator)


@cache
def _decomposition(kind: str, overload: str) -> Callable[..., Any]:
    """Return the definition as a function of a value for each argument, spelled as in the `ir`."""
    schema, definition = schemas.overload_of(kind, overload)._schema, _definition(kind, overload)
    assert definition is not None

    def call(*values: Any) -> Any:
        positional, keywords = schemas.in_python(schema, values)
        return definition(*positional, **keywords)

    return call


def exists(operation: Operation) -> bool:
    return (
        operation.schema is not None and _definition(operation.kind, operation.overload) is not None
    )


def trace(
    operation: Operation, values: Sequence[Any], definition: Callable[..., Any] | None = None
) -> tuple[Block, dict[int, Any], list[Any]]:
    """Return a function's graph for these arguments, its constants, and the values for its inputs.

    By default the function is the operator's decomposition.
    """
    inputs: list[Any] = []

    def lift(value: Any) -> _Input:
        inputs.append(value)
        return _Input(len(inputs) - 1)

    template = mapped(mapped(values, Number, demanded), Tensor | hlo.Size, lift)
    given = [size for x in inputs for size in (x.shape if isinstance(x, Tensor) else [x])]
    body, known, guards = _traced(
        definition or _decomposition(operation.kind, operation.overload), _key(template, inputs)
    )
    if not guards.hold(given):
        raise UnsupportedError("its decomposition depends on a size that is not known")
    return body, known, inputs


def finished(operation: Operation, result: Any) -> Any:
    """Return a definition's result as the operator's."""
    if operation.kind == "aten::_native_batch_norm_legit_functional":  # it gives statistics
        return result[0], *map(hlo.stop_gradient, result[1:])
    return result


@dataclass(frozen=True)
class _Key:
    """A call's arguments, which compare by their text."""

    template: Any = field(compare=False)
    inputs: Sequence[tuple[Sequence[hlo.Dim], hlo.DType | None]] = field(compare=False)
    text: str


def _key(template: Any, inputs: Sequence[Any]) -> _Key:
    typed = [(x.shape, x.dtype) if isinstance(x, Tensor) else ((x,), None) for x in inputs]
    examples = [sizes.example(size) for shape, _ in typed for size in shape]
    return _Key(template, typed, repr((template, typed, examples, torch.get_default_dtype())))


@lru_cache(512)
def _traced(definition: Callable[..., Any], key: _Key) -> tuple[Block, dict[int, Any], Guards]:
    from torch._dynamo.source import ConstantSource
    from torch._subclasses import FakeTensorMode
    from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv

    from .fx_tracer import Recording  # which is slow to import

    mode = FakeTensorMode(shape_env=(env := ShapeEnv()), allow_non_fake_inputs=True)

    @cache
    def symbolic(size: hlo.Dim) -> Any:
        if isinstance(size, int):
            return size
        hint, source = sizes.example(size), ConstantSource(f"size{len(env.backed_var_to_val)}")
        hint = _LIKELY if hint is None else hint
        if hint < 0:
            return hint
        symbol = env.create_symbol(hint, source, DimDynamic.DYNAMIC)
        return env.create_symintnode(symbol, hint=hint, source=source)

    def call(*inputs: Any) -> Any:
        return definition(*mapped(key.template, _Input, lambda each: inputs[each.number]))

    shapes = [[symbolic(size) for size in shape] for shape, _ in key.inputs]
    try:
        with modes.plain(), modes.quiet(), mode:
            inputs = [
                shape[0] if dtype is None else torch.empty(shape, dtype=torch_type(dtype))
                for shape, (_, dtype) in zip(shapes, key.inputs, strict=True)
            ]
            module = Recording(mode, decomposes=True).record(call, *inputs)
    except Exception as error:  # of any kind: it is PyTorch's code, or a user's
        raise UnsupportedError(f"its decomposition cannot be traced: {first_line(error)}") from None
    reader = fx.Reader(Constants())
    return (
        reader.read(module),
        reader.known,
        Guards.of([size for shape in shapes for size in shape]),
    )
