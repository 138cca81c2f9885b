"""Turn a view into the primitives that it comes to, which are cheaper to apply again."""

from collections.abc import Callable

from strop.mhlo_builder import Tensor, reshape, transpose
from strop.mhlo_builder.core.builder import current, emit
from strop.mhlo_builder.core.opcodes import Op

_MOVES = (Op.RESHAPE, Op.TRANSPOSE, Op.REVERSE, Op.SLICE)


def probe_like(x: Tensor) -> Tensor:
    """Return a tensor that no view folds into."""
    return current().opaque(Op.ARGUMENT, (), x.shape, x.dtype)


def retraced(x: Tensor, probe: Tensor) -> Callable[[Tensor], Tensor] | None:
    """Return the function that made `x` of the probe, if it only picks and moves elements."""
    steps = []
    while x is not probe:
        if x.op not in _MOVES:
            return None
        steps.append(x)
        (x,) = x.operands

    def view(base: Tensor) -> Tensor:
        for step in reversed(steps):
            if step.op == Op.RESHAPE:  # these two may undo the one before
                base = reshape(base, step.shape)
            elif step.op == Op.TRANSPOSE:
                base = transpose(base, step.attributes["order"])
            else:
                base = emit(step.op, [base], step.shape, base.dtype, **step.attributes)
        return base

    return view
