"""The operations that lowering adds to the builder's primitives, and helpers for its passes."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from strop.mhlo_builder import sizes
from strop.mhlo_builder.builder import Function, current, emit
from strop.mhlo_builder.dtypes import compute_type
from strop.mhlo_builder.sizes import Dim
from strop.mhlo_builder.tensor import Tensor, ordered

# Operations whose element is one element of their operand, at an index that needs no data.
VIEWS = {"broadcast", "reshape", "transpose", "slice", "reverse", "unfold"}
# Operations that decide the shape of a loop nest.
DOMINANT = {"contract", "reduce"}


def unfold(
    x: Tensor, lengths: Sequence[Dim], strides: Sequence[int], dilations: Sequence[int]
) -> Tensor:
    """View the last axes as windows: (*others, *positions, *window)."""
    lead = x.ndim - len(lengths)
    counts = [
        (size - (length - 1) * gap - 1) // stride + 1
        for size, length, stride, gap in zip(
            x.shape[lead:], lengths, strides, dilations, strict=True
        )
    ]
    shape = [*x.shape[:lead], *counts, *lengths]
    return emit("unfold", [x], shape, x.dtype, strides=tuple(strides), dilations=tuple(dilations))


def contract(x: Tensor, panels: Tensor, depth_axes: int, columns: Dim) -> Tensor:
    """Multiply (*groups, *rows, *depth) by (*groups, panel, depth, width).

    The result is (*groups, *rows, columns). Where the panels are narrower than `x`, a target may
    round `x` to their type.
    """
    return emit(
        "contract", [x, panels], [*x.shape[: x.ndim - depth_axes], columns], compute_type(x.dtype)
    )


def copy(x: Tensor) -> Tensor:
    """Return a value of its own with the same elements, to store where `x` cannot be."""
    return Tensor("copy", (x,), {}, x.dtype, x.shape, x.place or current().place, x.builder)


def assemble(whole: Tensor, pieces: Sequence[tuple[Tensor, Sequence[Dim]]]) -> Tensor:
    """Return a buffer like `whole`, into which each piece is computed at its origin."""
    origins = tuple(tuple(origin) for _, origin in pieces)
    copies = [copy(piece) for piece, _ in pieces]
    return emit("assemble", copies, whole.shape, whole.dtype, origins=origins)


def is_static(*shape: Dim) -> bool:
    return all(isinstance(size, int) for size in shape)


def estimate(size: Dim) -> int:
    """Return a likely value, for tuning only."""
    value = sizes.rewrite(
        size, lambda atom: (atom.example or 64) if atom.kind == "symbol" else None
    )
    assert isinstance(value, int)
    return value


def nodes(function: Function) -> list[Tensor]:
    """Return all that the function computes, operands first and checks before their users."""
    return ordered([*function.checks, *function.results])


def rebuild(function: Function, rule: Callable[[Tensor], Tensor]) -> Function:
    """Replace each node, once its operands are replaced, by what the rule makes of it."""
    builder, new = current(), dict[Tensor, Tensor]()
    for x in nodes(function):
        builder.place = x.place
        operands = tuple(new[operand] for operand in x.operands)
        same = all(a is b for a, b in zip(operands, x.operands, strict=True))
        new[x] = rule(x if same else replace(x, operands=operands))
    results, checks = (tuple(new[x] for x in xs) for xs in (function.results, function.checks))
    return replace(function, results=results, checks=checks)
