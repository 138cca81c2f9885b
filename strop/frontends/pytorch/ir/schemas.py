"""What an operator's schema says, and the little that it leaves out."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import torch

from .graph import Operation
from .traits import Traits, traits_of

# Whether these give a view or a copy depends on the argument's strides.
NEEDS_CONTIGUOUS = {
    f"aten::{name}" for name in ("reshape", "reshape_as", "flatten", "ravel", "contiguous")
}
# These give back their first argument where they have nothing to do, whatever their schemas say.
MAY_PASS_ON = {
    f"aten::{name}"
    for name in (
        "to",
        "type_as",
        "dropout",
        "feature_dropout",
        "alpha_dropout",
        "feature_alpha_dropout",
    )
}
# These are views, which their schemas hide from autograd.
_HIDDEN_VIEWS = {f"aten::unsafe_{name}" for name in ("chunk", "split", "split_with_sizes")}
_MAY_VIEW = re.compile(
    r"aten::(atleast_.d|broadcast_tensors|meshgrid|einsum|sum_to_size|cartesian_prod"
    r"|to_dense|_?unsafe_(view|chunk|split.*))"
)
# The results of these depend on strides, which only PyTorch's own operators keep.
SEES_STRIDES = re.compile(
    r"aten::(sym_)?(stride|storage_offset|is_contiguous|is_set_to|as_strided.*|set_|resize.*_|_reshape_alias)"
)
# These may update their running statistics.
_TRACKING = {"aten::batch_norm", "aten::native_batch_norm", "aten::instance_norm"}


def position(operation: Operation, name: str) -> int | None:
    names = operation.traits.names
    return names.index(name) if name in names else None


@cache
def overload_taking(kind: str, types: tuple[str, ...]) -> Any:
    """Return the operator's schema that takes these types, if it has one."""
    every = (
        s
        for name in (kind, f"{kind}_functional")
        for s in torch._C._jit_get_schemas_for_operator(name)
    )
    return next((s for s in every if traits_of(s).types == types), None)


def written(operation: Operation) -> list[int]:
    """Return the positions of the arguments that the operation is declared to change."""
    return list(operation.traits.written)


def statistics(operation: Operation) -> tuple[int, int, int] | None:
    """Return the positions of a running mean and variance, and of the flag that updates them."""
    if operation.kind not in _TRACKING or (mean := position(operation, "running_mean")) is None:
        return None
    return mean, mean + 1, mean + 2


def returns_alias(operation: Operation) -> bool:
    """Return whether a result may share memory with an argument, or hold one."""
    if operation.schema is None or operation.kind in _HIDDEN_VIEWS:
        return True
    return operation.kind in MAY_PASS_ON or bool(operation.traits.aliased)


def may_share(operation: Operation) -> bool:
    """Like `returns_alias`, with the operators that only sometimes give a view."""
    return returns_alias(operation) or bool(_MAY_VIEW.fullmatch(operation.kind))


def is_arithmetic(operation: Operation) -> bool:
    """Return whether it is a pure function of numbers, text and their lists."""
    if operation.schema is None:
        return operation.kind.startswith("aten::") and operation.function is not None
    return operation.kind.startswith(("aten::", "prim::")) and operation.traits.is_plain


def overload_of(kind: str, overload: str) -> Any:
    """Return PyTorch's own function for an operator, or None."""
    namespace, name = kind.split("::")
    return getattr(getattr(getattr(torch.ops, namespace), name, None), overload or "default", None)


@cache
def is_composite(kind: str, overload: str) -> bool:
    """One that is written in terms of others may give back an argument, and not say so."""
    try:
        name = f"{kind}.{overload}".rstrip(".")
        return torch._C._dispatch_has_kernel_for_dispatch_key(name, "CompositeImplicitAutograd")
    except RuntimeError:  # it exists only in TorchScript
        return True


def tags(operation: Operation) -> Sequence[Any]:
    return (
        getattr(overload_of(operation.kind, operation.overload), "tags", ())
        if operation.schema
        else ()
    )


def split_arguments(traits: Traits, values: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
    """Return a value per argument as those that go by position and those that go by name."""
    count = len(values) - len(traits.keywords)
    return list(values[:count]), dict(zip(traits.keywords, values[count:], strict=True))


def code_of(value: torch.dtype | torch.layout | torch.memory_format) -> int:
    """Return TorchScript's number for it, which its operators turn such an argument into."""
    return torch.ops.aten.add.int(value, 0)


@cache
def _by_code(kind: Any) -> dict[int, Any]:
    return {code_of(value): value for value in vars(torch).values() if isinstance(value, kind)}


_KINDS = {"ScalarType": torch.dtype, "Layout": torch.layout, "MemoryFormat": torch.memory_format}


def in_python(schema: Any, values: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
    """Like `split_arguments`, with constants as PyTorch's Python functions take them."""
    converted = list(values)
    for n, (argument, value) in enumerate(zip(schema.arguments, values, strict=False)):
        name = str(argument.real_type).removeprefix("Optional[").removesuffix("]")
        if value is not None and name in (*_KINDS, "Device"):
            converted[n] = (
                torch.device(value) if name == "Device" else _by_code(_KINDS[name])[value]
            )
    return split_arguments(traits_of(schema), converted)


def draws(operator: Any, arguments: Mapping[str, Any]) -> bool:
    """Return whether it may draw random numbers, given those arguments that are known, by name."""
    switches = (arguments.get(name) for name in ("train", "training", "dropout", "dropout_p"))
    is_off = any(type(x) in (bool, int, float) and not x for x in switches)
    is_off |= "dropout" in str(operator) and arguments.get("p") == 0
    return torch.Tag.nondeterministic_seeded in getattr(operator, "tags", ()) and not is_off
