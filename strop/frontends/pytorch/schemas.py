"""What an operator's schema says, and the little that it leaves out."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch

from .ir import Operation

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
# These update their running statistics if the named argument is true.
TRACKING = {
    "aten::batch_norm": "training",
    "aten::native_batch_norm": "training",
    "aten::instance_norm": "use_input_stats",
}


def position(operation: Operation, name: str) -> int | None:
    names = [argument.name for argument in operation.schema.arguments] if operation.schema else []
    return names.index(name) if name in names else None


@cache
def overload_taking(kind: str, types: tuple[str, ...]) -> Any:
    """Return the operator's schema that takes these types, if it has one."""
    every = (
        s
        for name in (kind, f"{kind}_functional")
        for s in torch._C._jit_get_schemas_for_operator(name)
    )
    return next((s for s in every if tuple(str(each.type) for each in s.arguments) == types), None)


def written(operation: Operation) -> list[int]:
    """Return the positions of the arguments that the operation is declared to change."""
    arguments = operation.schema.arguments if operation.schema else []
    return [
        n for n, a in enumerate(arguments) if a.alias_info is not None and a.alias_info.is_write
    ]


def statistics(operation: Operation) -> list[int]:
    """Return the positions of a tracking operator's running mean and variance."""
    first = position(operation, "running_mean") if operation.kind in TRACKING else None
    return [] if first is None else [first, first + 1]


def returns_alias(operation: Operation) -> bool:
    """Return whether a result may share memory with an argument, or hold one."""
    if (schema := operation.schema) is None or operation.kind in _HIDDEN_VIEWS:
        return True
    return operation.kind in MAY_PASS_ON or any(a.alias_info is not None for a in schema.arguments)


def may_share(operation: Operation) -> bool:
    """Like `returns_alias`, with the operators that only sometimes give a view."""
    return returns_alias(operation) or bool(_MAY_VIEW.fullmatch(operation.kind))


def is_arithmetic(operation: Operation) -> bool:
    """Return whether it is a pure function of numbers, text and their lists."""
    if (schema := operation.schema) is None:
        return operation.kind.startswith("aten::") and operation.function is not None
    return operation.kind.startswith(("aten::", "prim::")) and _is_plain(str(schema))


@cache
def _is_plain(text: str) -> bool:
    schema = torch._C.parse_schema(text)
    words = {
        w
        for value in (*schema.arguments, *schema.returns)
        for w in re.findall(r"\w+", str(value.type))
    }
    is_pure = bool(schema.arguments and schema.returns) and not schema.is_mutable
    return is_pure and words <= {"int", "float", "bool", "str", "number", "List", "Optional"}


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


def split_arguments(schema: Any, values: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
    """Return a value per argument as those that go by position and those that go by name."""
    declared = schema.arguments if schema else []
    keywords = {a.name: value for a, value in zip(declared, values, strict=False) if a.kwarg_only}
    return list(values[: len(values) - len(keywords)]), keywords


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
    return split_arguments(schema, converted)
