"""Hold a user's converter to what PyTorch knows of its operator: result types, and a backward."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, TypeAlias

import torch
from torch._library.custom_ops import _maybe_get_opdef

from strop import mhlo_builder as hlo
from strop.converters.aten.numbers import Number
from strop.errors import UnsupportedError
from strop.mhlo_builder import Tensor
from strop.mhlo_builder.core import sizes
from strop.mhlo_builder.core.builder import current
from strop.support.pytree import found, mapped

from ..ir import schemas
from ..ir.dtypes import builder_type
from ..ir.graph import Operation, TensorType
from .operators import Pure

# Converts a function of PyTorch's tensors, for the operation's sake and with these arguments.
Convert: TypeAlias = Callable[[Operation, Sequence[Any], Callable[..., Any]], Any]


def checked(operation: Operation, function: Pure, convert: Convert) -> Pure:
    def call(values: Sequence[Any]) -> Any:
        result = function(values)
        _require_as_traced(operation, values, result)
        is_followed = current().differentiates and any(x.varies for x in _floats(values))
        if is_followed and not operation.is_detached and _has_backward(operation):
            return _with_backward(operation, values, result, convert)
        return result

    return call


def _require_as_traced(operation: Operation, values: Sequence[Any], result: Any) -> None:
    """TorchScript has the types of one call, which say nothing of another."""
    arguments, results = operation.traced or ((), ())
    pairs = zip(values, arguments, strict=False)
    if not all(_is_of(x, kind) for x, kind in pairs if type(x) is Tensor):
        return
    for y, kind in zip(found(result, Tensor), results, strict=False):
        if kind and not isinstance(y, Number) and not _is_of(y, kind):
            shape = ", ".join("?" if size is None else str(size) for size in kind[1])
            traced = f"{str(kind[0]).removeprefix('torch.')}[{shape}]"
            raise UnsupportedError(f"its converter gives {y!r}, but PyTorch gives {traced}")


def _is_of(x: Tensor, kind: TensorType | None) -> bool:
    if kind is None or x.dtype != builder_type(kind[0]) or x.ndim != len(kind[1]):
        return False
    ours = map(sizes.example, x.shape)
    return all(None in pair or pair[0] == pair[1] for pair in zip(ours, kind[1], strict=True))


def _has_backward(operation: Operation) -> bool:
    """Return whether the operator is a user's, with an autograd formula."""
    name = operation.name
    if name.startswith(schemas.BUILT_IN) or not torch._C._dispatch_has_kernel(name):
        return False
    if (definition := _maybe_get_opdef(name)) is not None:
        return definition._backward_fn is not None
    has_kernel = partial(torch._C._dispatch_has_kernel_for_dispatch_key, name)
    return has_kernel("Autograd") or has_kernel("AutogradCPU")


def _floats(value: Any) -> list[Tensor]:
    return [x for x in found(value, Tensor) if type(x) is Tensor and hlo.is_float(x.dtype)]


def _with_backward(
    operation: Operation, values: Sequence[Any], result: Any, convert: Convert
) -> Any:
    """Give the result the formula's gradient. If that cannot be converted, refuse the operator."""
    inputs, outputs = _floats(values), _floats(result)

    def backward(gradients: Sequence[Tensor], *given: Tensor) -> Any:
        formula = _formula(operation.operator)
        return convert(operation, [list(gradients), *_with_floats(values, given)], formula)

    undo, differentiates = current().checkpoint(), current().differentiates
    try:
        current().differentiates = False
        backward(outputs, *inputs)
    except UnsupportedError as error:
        raise UnsupportedError(f"its autograd formula does not compile, as {error}") from None
    finally:
        current().differentiates = differentiates
        undo()
    hooked = hlo.custom_vjp(backward)(lambda *_: [*map(hlo.stop_gradient, outputs)])
    return _with_floats(result, hooked(*inputs))


def _with_floats(value: Any, tensors: Sequence[Tensor]) -> Any:
    rest = iter(tensors)
    return mapped(value, Tensor, lambda x: next(rest) if _floats(x) else x)


@cache
def _formula(operator: Any) -> Callable[..., Any]:
    def floats(value: Any) -> list[torch.Tensor]:
        return [x for x in found(value, torch.Tensor) if x.is_floating_point()]

    def gradients(given: Sequence[torch.Tensor], *values: Any) -> Any:
        inputs = [x.requires_grad_() for x in floats(values)]
        with torch.enable_grad():
            results = floats(schemas.call(operator, operator._schema, *values))
        pairs = [pair for pair in zip(results, given, strict=True) if pair[0].requires_grad]
        outputs, given = zip(*pairs, strict=True)
        return list(torch.autograd.grad(outputs, inputs, given, allow_unused=True))

    return gradients
