"""Operators on the bits of elements."""

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.errors import ModelError
from strop.mhlo_builder import Tensor
from strop.mhlo_builder.composites.quantized.bit_fields import regroup_bits
from strop.mhlo_builder.core import dtypes

from .conventions import element_type, one_of, scalar


@converter("onnx::BitShift", since=11)
def bit_shift(x: Tensor, bits: Tensor, *, direction: str) -> Tensor:
    one_of("direction", direction, "LEFT", "RIGHT")
    return (hlo.shift_left if direction == "LEFT" else hlo.shift_right)(x, bits)


@converter("onnx::BitCast", since=26)
def bit_cast(x: Tensor, *, to: int) -> Tensor:
    """A bool is the byte 0 or 1. Any other byte becomes true."""
    x, dtype = x.astype(hlo.uint8) if x.dtype == hlo.bool_ else x, element_type(to)
    return hlo.bitcast(x, hlo.uint8 if dtype == hlo.bool_ else dtype).astype(dtype)


class _Groups:
    """How codes are packed: `size` digits in base `radix` make a number of `width` bits."""

    def __init__(
        self, bits: int | None = None, radix: int | None = None, group_size: int | None = None
    ) -> None:
        if bits is not None and radix is None and group_size is None:
            one_of("bits", bits, *range(1, 9))
            radix, group_size = 2**bits, 1
        elif bits is not None or radix is None or group_size is None:
            raise ModelError("packing needs either bits, or radix and group_size")
        if not (2 <= radix <= 256 and 0 < group_size < 63 and radix**group_size < 2**63):
            raise ModelError(f"cannot pack groups of {group_size} digits in base {radix}")
        self.radix, self.size = radix, group_size
        self.width = (radix**group_size - 1).bit_length()
        self.dtype = hlo.uint32 if self.width < 32 else hlo.uint64
        self.powers = hlo.constant([radix**digit for digit in range(group_size)], self.dtype)


@converter("onnx::Pack", since=29)
def pack(x: Tensor, *, axis: int = -1, output_type: int = 2, **options: int) -> Tensor:
    one_of("output_type", output_type, 2, 12)
    groups, word = _Groups(**options), element_type(output_type)
    digits = hlo.move_axes(x, axis, -1).astype(groups.dtype)
    hlo.check(digits < groups.radix, "the code {} is not below {}", digits, groups.radix)
    *rows, length = digits.shape
    count, bits = hlo.ceil_divide(length, groups.size), dtypes.bit_width(word)
    digits = hlo.pad(digits, [(0, count * groups.size - length)])
    numbers = hlo.sum(hlo.reshape(digits, [*rows, count, groups.size]) * groups.powers, -1)
    words = regroup_bits(numbers, groups.width, bits, hlo.ceil_divide(count * groups.width, bits))
    return hlo.move_axes(words.astype(word), -1, axis)


@converter("onnx::Unpack", since=29)
def unpack(x: Tensor, count: Tensor, *, axis: int = -1, **options: int) -> Tensor:
    groups, length, bits = _Groups(**options), scalar(count), dtypes.bit_width(x.dtype)
    hlo.require_at_least(length, 0, "the count")
    words = hlo.move_axes(x, axis, -1).astype(groups.dtype)
    total = hlo.ceil_divide(length, groups.size)
    needed = hlo.ceil_divide(total * groups.width, bits)
    hlo.require_equal(words.shape[-1], needed, "the words given and those that the count needs")
    numbers = regroup_bits(words, bits, groups.width, total)
    if (limit := groups.radix**groups.size) != 2**groups.width:
        hlo.check(numbers < limit, "the packed group {} is not below {}", numbers, limit)
    digits = hlo.expand_dims(numbers, -1) / groups.powers % groups.radix
    codes = hlo.reshape(digits.astype(hlo.uint8), [*words.shape[:-1], total * groups.size])
    return hlo.move_axes(hlo.narrow(codes, -1, 0, length), -1, axis)
