"""Write through a view: the inverse of the operations that only pick and rearrange elements."""

from collections.abc import Callable

import numpy as np

from strop.errors import UnsupportedError

from ..core import dtypes, sizes
from ..core.builder import current, emit
from ..core.opcodes import Op
from ..core.tensor import Tensor, ordered
from ..ops.creation import full, iota
from ..ops.custom_gradients import straight_through
from ..ops.elementwise import bitcast, where
from ..ops.indexing import scatter
from ..ops.movement import flip, move_axes, reshape, transpose
from ..ops.padding import pad

_INVERTIBLE = (Op.RESHAPE, Op.TRANSPOSE, Op.REVERSE, Op.SLICE, Op.BITCAST_CONVERT, Op.DETACH)


def updated(base: Tensor, view: Callable[[Tensor], Tensor], new: Tensor) -> Tensor:
    """Return `base` with `new` in the places that `view` picks from it."""
    probe = current().opaque(Op.ARGUMENT, (), base.shape, base.dtype)
    steps = [x for x in ordered([view(probe)]) if x.varies][1:]
    if any(x.op == Op.BROADCAST for x in steps):
        raise UnsupportedError("it writes to a tensor whose elements share memory")
    if any(x.op not in _INVERTIBLE for x in steps):
        if any(x.dtype != base.dtype for x in steps):
            raise UnsupportedError("it writes to a view as a type of another width")
        return _scattered(base, view, new)
    levels = [base]
    for x in steps[:-1]:
        levels.append(emit(x.op, levels[-1:], x.shape, x.dtype, **x.attributes))
    for x, old in reversed(list(zip(steps, levels, strict=False))):
        match x.op:
            case Op.RESHAPE:
                new = reshape(new, old.shape)
            case Op.TRANSPOSE:
                new = transpose(new, [x.attributes["order"].index(a) for a in range(x.ndim)])
            case Op.REVERSE:
                new = flip(new, x.attributes["axes"])
            case Op.BITCAST_CONVERT:
                new = bitcast(new, old.dtype)
            case Op.DETACH:
                new = straight_through(new, old)
            case _:
                new = _with_slice(old, x, new)
    return new


def _scattered(base: Tensor, view: Callable[[Tensor], Tensor], new: Tensor) -> Tensor:
    """A view may show an element twice, so what has changed is written last."""
    flat, old = reshape(base, [base.size]), view(base)
    places = view(reshape(iota(flat.shape), base.shape))
    bits = np.dtype(f"u{base.dtype.itemsize}") if dtypes.is_float(base.dtype) else base.dtype
    changed = where(bitcast(new, bits) == bitcast(old, bits), -1, places)
    return reshape(scatter(scatter(flat, [places], [0], new), [changed], [0], new), base.shape)


def _with_slice(old: Tensor, view: Tensor, new: Tensor) -> Tensor:
    """A small slice is scattered, which can work in place. A large one is selected, which fuses."""
    starts, strides = view.attributes["starts"], view.attributes["strides"]
    if 0 in new.shape:
        return old
    axes = [a for a in range(old.ndim) if old.shape[a] != new.shape[a]]
    part, whole = (sizes.estimate(sizes.product(x.shape[a] for a in axes)) for x in (new, old))
    if len(axes) == 1 and 4 * part <= whole:
        places = iota([new.shape[axes[0]]]) * strides[axes[0]] + starts[axes[0]]
        return scatter(old, [places], axes, move_axes(new, axes, 0), unique=True)
    gaps = [stride - 1 for stride in strides]
    spread = [pad(x, [], interior=gaps) for x in (full(new.shape, True, dtypes.bool_), new)]
    ends = [(a, n - a - m) for a, n, m in zip(starts, old.shape, spread[1].shape, strict=True)]
    return where(pad(spread[0], ends), pad(spread[1], ends), old)
