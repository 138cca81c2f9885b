"""Pack a product's operands several to an int32, for a CPU that multiplies them so."""

from collections.abc import Collection
from enum import Enum
from functools import reduce
from operator import or_

from strop import mhlo_builder as hlo
from strop.mhlo_builder.core.folding import is_literal
from strop.mhlo_builder.core.opcodes import Op
from strop.mhlo_builder.core.tensor import Tensor

from .narrow_operands import unviewed

_SMALL_WEIGHT = 64  # two of its products with a byte still fit in 16 bits


class PackedType(Enum):
    """What an int32 of each operand holds."""

    SHORTS = "two int16"
    BYTES = "four uint8 in the first operand, and four int8 in the second"
    SMALL_BYTES = "the same, with the second's from -64 to 64"
    BFLOAT16 = "two bfloat16"

    @property
    def bits(self) -> int:
        return 8 if self in (PackedType.BYTES, PackedType.SMALL_BYTES) else 16


def choose_packed_type(
    x: Tensor, y: Tensor, supported: Collection[PackedType]
) -> PackedType | None:
    """Return the densest type that holds the operands. Only BFLOAT16 changes the result."""
    options = []
    if x.dtype == hlo.float32:
        options = [PackedType.BFLOAT16]
    elif _is_short(x) and _is_short(y):
        options = [PackedType.SHORTS]
        if _is_widened(x, hlo.uint8) and _is_widened(y, hlo.int8):
            is_small = _is_within(unviewed(y)[0].operands[0], _SMALL_WEIGHT)
            options[:0] = [PackedType.BYTES, *[PackedType.SMALL_BYTES] * is_small]
    return next((packed for packed in options if packed in supported), None)


def pack(x: Tensor, axis: int, packed: PackedType) -> Tensor:
    """Cut an axis into equal parts, and put one element of each into an int32."""
    count = 32 // packed.bits
    length = hlo.ceil_divide(x.shape[axis], count)
    x = hlo.pad(x, [(0, count * length - x.shape[axis]), *[(0, 0)] * (x.ndim - 1 - axis)])
    if packed is PackedType.BFLOAT16:
        x = hlo.bitcast(x.astype(hlo.bfloat16), hlo.uint16).astype(hlo.int32)
    parts = (hlo.narrow(x, axis, n * length, length) & (2**packed.bits - 1) for n in range(count))
    return reduce(or_, (hlo.shift_left(part, n * packed.bits) for n, part in enumerate(parts)))


def _is_short(x: Tensor) -> bool:
    """Return whether it is int32 that was made from bytes, or is a difference of such."""
    x = unviewed(x)[0]
    return x.dtype == hlo.int32 and all(
        _is_widened(part, hlo.int8, hlo.uint8) or _is_within(part, 255)
        for part in (x.operands if x.op == Op.SUBTRACT else [x])
    )


def _is_widened(x: Tensor, *sources: hlo.DType) -> bool:
    x = unviewed(x)[0]
    return x.op == Op.CONVERT and x.operands[0].dtype in sources


def _is_within(x: Tensor, limit: int) -> bool:
    if not is_literal(x := unviewed(x)[0]):
        return False
    values = x.attributes["value"]
    return bool(values.min(initial=0) >= -limit and values.max(initial=0) <= limit)
