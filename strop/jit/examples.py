"""Example inputs, as the arguments of a call."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

Examples: TypeAlias = tuple[Sequence[Any], Mapping[str, Any]]  # by position and by name


def split_examples(inputs: Any) -> Examples:
    """Take a tuple, a mapping by name or one input."""
    if isinstance(inputs, Mapping):
        return (), inputs
    return (tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)), {}
