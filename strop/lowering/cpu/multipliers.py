"""Add the products of packed operands to sums: with x86's instructions, or else field by field."""

from collections.abc import Callable, Collection
from typing import Any, TypeAlias

from strop.mhlo_builder.core.dtypes import DType, bfloat16, float32, int8, int16

from ..codegen.code import Value, constant, intrinsic, operation, type_of
from ..passes.packed_operands import PackedType

MultiplyAdd: TypeAlias = Callable[[Value, Value, Value], Value]  # (a, b, total)

# By lanes, the feature that an instruction needs and its intrinsic.
_SHORTS = {8: ("avx2", "x86.avx2.pmadd.wd"), 16: ("avx512bw", "x86.avx512.pmaddw.d.512")}
_INSTRUCTIONS = {
    PackedType.SHORTS: _SHORTS,
    PackedType.SMALL_BYTES: {
        8: ("avx2", "x86.avx2.pmadd.ub.sw"),
        16: ("avx512bw", "x86.avx512.pmaddubs.w.512"),
    },
    PackedType.BYTES: {
        8: ("avxvnni", "x86.avx512.vpdpbusd.256"),
        16: ("avx512vnni", "x86.avx512.vpdpbusd.512"),
    },
    PackedType.BFLOAT16: {16: ("avx512bf16", "x86.avx512bf16.dpbf16ps.512")},
}


def supported_packed_types(features: Collection[str]) -> frozenset[PackedType]:
    return frozenset(
        packed
        for packed, forms in _INSTRUCTIONS.items()
        if any(feature in features for feature, _ in forms.values())
    )


def multiplier(packed: PackedType | None, lanes: int, features: Collection[str]) -> MultiplyAdd:
    if packed is None:
        return lambda a, b, total: a * b + total
    feature, name = _INSTRUCTIONS[packed].get(lanes, (None, ""))
    if feature not in features:  # a preparation runs here, whatever the target is
        return lambda a, b, total: _by_fields(packed, a, b, total)

    def multiply_add(a: Value, b: Value, total: Value) -> Value:
        field = bfloat16 if packed is PackedType.BFLOAT16 else int8 if packed.bits == 8 else int16
        operands, step, kind = [_fields(a, field), _fields(b, field)], name, total.raw.type
        if packed in (PackedType.BYTES, PackedType.BFLOAT16):
            return Value(intrinsic(name, kind, total.raw, *operands), total.dtype, lanes)
        if packed is PackedType.SMALL_BYTES:
            ones = constant(1, int16).spread(2 * lanes).raw
            operands, step = [intrinsic(name, ones.type, *operands), ones], _SHORTS[lanes][1]
        return Value(intrinsic(step, kind, *operands), total.dtype, lanes) + total

    return multiply_add


def _fields(x: Value, dtype: DType) -> Any:
    return operation("llvm.bitcast", type_of(dtype, 4 // dtype.itemsize * x.lanes), x.raw)


def _by_fields(packed: PackedType, a: Value, b: Value, total: Value) -> Value:
    rest = 32 - packed.bits
    for shift in range(0, 32, packed.bits):
        x, y = (value << shift >> rest for value in (a, b))
        if packed is PackedType.BFLOAT16:
            x, y = ((field << rest).bits_as(float32) for field in (x, y))
        total = (x & 0xFF if packed.bits == 8 else x) * y + total
    return total
