"""Loads and stores. In registers a bool is one bit, and any other type its compute type."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache, reduce
from itertools import zip_longest
from operator import or_
from typing import Any

from strop.mhlo_builder.core import dtypes
from strop.mhlo_builder.core.dtypes import (
    DType,
    bfloat16,
    bool_,
    float32,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
)
from strop.mhlo_builder.stablehlo.mlir import ir

from . import narrow_types
from .code import (
    Number,
    Value,
    Variable,
    constant,
    current_gpu,
    from_lanes,
    has_avx512,
    integer,
    on_cpu,
    operation,
    parsed,
    select,
    type_of,
    when,
)

_RUN_TIME_INDEX = -(2**31)  # how llvm.getelementptr marks an index that is an operand


@cache
def _storage(dtype: DType) -> DType:
    return uint8 if dtype in dtypes.NARROW else {bool_: uint8, bfloat16: uint16}.get(dtype, dtype)


def packed(x: Value, dtype: DType) -> Value:
    """Return the value in the form that an element of this type has in memory."""
    if dtype in dtypes.NARROW:
        return narrow_types.encode(x, dtype)
    if dtype != bfloat16:
        return (x.to(float32) if dtype == dtypes.float16 else x).to(_storage(dtype))
    x = x.to(float32)
    if not (on_cpu() or current_gpu().is_spirv):  # it has an instruction for that
        return x.apply("arith.truncf", dtype=bfloat16).bits_as(uint16)
    bits = x.bits_as(uint32)
    nearest_even = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
    return select(x.equals(x), nearest_even, 0x7FC0).to(uint16)


def _unpacked(x: Value, dtype: DType) -> Value:
    if dtype in dtypes.NARROW:
        return narrow_types.decode(x, dtype)
    return (
        (x.to(uint32) << 16).bits_as(float32)
        if dtype == bfloat16
        else x.to(dtypes.compute_type(dtype))
    )


def rounded(x: Value, dtype: DType) -> Value:
    """Return the value as it would be after a store and a load with this type."""
    if dtypes.compute_type(dtype) == dtype:
        return x.to(dtype)
    if dtype == dtypes.float16:  # LLVM may compute in float16, and then fuse across the rounding
        x.forbid_fusing()
    return _unpacked(packed(x, dtype), dtype)


def reinterpreted(x: Value, old: DType, new: DType) -> Value:
    """Return the value as it would be after a store with one type and a load with another."""
    return _unpacked(packed(x, old).bits_as(_storage(new)), new)


def _mask(mask: Value | None, lanes: int) -> Any:
    return (constant(True, bool_).spread(lanes) if mask is None else mask).raw


def _any_of(mask: Value, groups: Sequence[Sequence[int]]) -> Value:
    """Return a lane for each group, which is set if one of the mask's lanes in it is."""
    nothing = constant(False, bool_).spread(mask.lanes)
    return reduce(
        or_,
        (mask.shuffled(each, nothing) for each in zip_longest(*groups, fillvalue=mask.lanes)),
        nothing.shuffled([0] * len(groups)),
    )


@dataclass(frozen=True)
class Pointer:
    """The address of an element. Adding a vector gives an address per lane."""

    raw: Any
    dtype: DType
    offsets: Value | None = None  # of each lane, in elements
    alignment: int = 1  # bytes, where it is more than an element's size

    def __add__(self, elements: Number) -> Pointer:
        assert self.offsets is None, "an address per lane is only loaded from or stored to"
        if isinstance(elements, int) and elements == 0:
            return Pointer(self.raw, self.dtype)
        count = elements if isinstance(elements, Value) else constant(elements)
        if count.lanes > 1:
            return Pointer(self.raw, self.dtype, count)
        return Pointer(self._moved(count, self.raw.type), self.dtype)

    def _moved(self, count: Value, result: Any) -> Any:
        attributes = {
            "elem_type": ir.TypeAttr.get(type_of(_storage(self.dtype))),
            "rawConstantIndices": ir.DenseI32ArrayAttr.get([_RUN_TIME_INDEX]),
        }
        return operation("llvm.getelementptr", result, self.raw, count.raw, **attributes)

    def _addresses(self) -> Any:
        """Return what a CPU's masked access takes."""
        if self.offsets is None:
            return self.raw
        return self._moved(self.offsets, parsed(f"vector<{self.offsets.lanes}x!llvm.ptr>"))

    def of(self, dtype: DType) -> Pointer:
        assert self.offsets is None
        return Pointer(self.raw, dtype)

    def aligned(self, alignment: int) -> Pointer:
        return Pointer(self.raw, self.dtype, self.offsets, alignment)

    def load(self, lanes: int = 1, mask: Value | None = None) -> Value:
        """Load consecutive elements, or one per address. Lanes outside the mask are 0."""
        stored = _storage(self.dtype)
        result = type_of(stored, lanes)
        if mask is None and self.offsets is None:
            raw = operation("llvm.load", result, self.raw, **self._alignment(int64))
        elif not on_cpu():
            parts = [Variable(constant(0, stored)) for _ in range(lanes)]
            for lane, address in self._lane_by_lane(lanes, mask):
                parts[lane].set(Value(operation("llvm.load", type_of(stored), address), stored))
            raw = from_lanes([part.get() for part in parts]).raw
        else:
            others = constant(0, stored).spread(lanes).raw
            name = "llvm.intr.masked." + ("load" if self.offsets is None else "gather")
            operands = self._addresses(), _mask(mask, lanes), others
            raw = operation(name, result, *operands, **self._alignment(int32))
        return _unpacked(Value(raw, stored, lanes), self.dtype)

    def load_pattern(self, distances: Sequence[int], mask: Value | None) -> Value:
        """Load the element at each distance, by shuffling vectors that cover them all."""
        low, span = min(distances), max(distances) - min(distances) + 1
        lanes, width = range(len(distances)), min(len(distances), 1 << span.bit_length() - 1)
        result = None
        for start in (low + min(n, span - width) for n in range(0, span, width)):
            users = [[n for n in lanes if distances[n] == start + at] for at in range(width)]
            needed = _any_of(mask, users) if mask is not None else None
            part = (self + start).load(width, needed)
            part = part.shuffled([min(max(at - start, 0), width - 1) for at in distances])
            picked = [n + len(lanes) * (0 <= distances[n] - start < width) for n in lanes]
            result = part if result is None else result.shuffled(picked, part)
        assert result is not None
        return result

    def store(self, value: Value, mask: Value | None = None) -> None:
        raw, stored = packed(value, self.dtype).raw, _storage(self.dtype)
        if mask is not None and has_avx512() and stored.kind in "iu" and stored.itemsize < 8:
            # LLVM 22 makes a truncating store of one known lane a scalar store of the wider type.
            mask = mask.hidden()
        if mask is None and self.offsets is None:
            operation("llvm.store", None, raw, self.raw, **self._alignment(int64))
        elif not on_cpu():
            for lane, address in self._lane_by_lane(value.lanes, mask):
                operation(
                    "llvm.store", None, Value(raw, stored, value.lanes).lane(lane).raw, address
                )
        else:
            name = "llvm.intr.masked." + ("store" if self.offsets is None else "scatter")
            operands = raw, self._addresses(), _mask(mask, value.lanes)
            operation(name, None, *operands, **self._alignment(int32))

    def store_interleaved(self, vectors: Sequence[Value], mask: Value | None) -> None:
        """Store the first lane of each vector, then the second of each, and so on."""
        count, lanes = len(vectors), vectors[0].lanes
        for start in range(0, count * lanes, lanes):
            places = [divmod(start + n, count) for n in range(lanes)]
            sources = [lane for lane, _ in places]
            result = vectors[0].shuffled(sources)
            for number, vector in enumerate(vectors[1:], 1):
                picked = [lanes + at if k == number else n for n, (at, k) in enumerate(places)]
                result = result.shuffled(picked, vector)
            (self + start).store(result, None if mask is None else mask.shuffled(sources))

    def load_address(self, dtype: DType = int64) -> Pointer:
        return Pointer(operation("llvm.load", parsed("!llvm.ptr"), self.raw), dtype)

    def store_address(self, address: Pointer) -> None:
        operation("llvm.store", None, address.raw, self.raw)

    def prefetch(self) -> None:
        """Ask for the line in the second-level cache. The address need not be valid."""
        hints = {"rw": integer(0, int32), "hint": integer(2, int32), "cache": integer(1, int32)}
        operation("llvm.intr.prefetch", None, self.raw, **hints)

    def _lane_by_lane(self, lanes: int, mask: Value | None) -> Iterator[tuple[int, Any]]:
        """Emit a block for each lane in the mask, with its address. A GPU has no other way."""
        start = Pointer(self.raw, self.dtype)
        for lane in range(lanes):
            with nullcontext() if mask is None else when(mask.lane(lane)):
                yield (
                    lane,
                    (start + (lane if self.offsets is None else self.offsets.lane(lane))).raw,
                )

    def _alignment(self, kind: DType) -> dict[str, Any]:
        return {"alignment": integer(max(self.dtype.itemsize, self.alignment), kind)}
