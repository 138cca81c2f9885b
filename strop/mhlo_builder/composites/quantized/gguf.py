"""Decode the blocks of GGUF's quantized formats, but for those that index a lattice codebook."""

from collections.abc import Callable
from dataclasses import dataclass

from strop.mhlo_builder.core.dtypes import DType, float16, float32, int8, int32, uint16, uint32
from strop.mhlo_builder.core.sizes import product
from strop.mhlo_builder.core.tensor import Tensor
from strop.mhlo_builder.ops.creation import constant, iota
from strop.mhlo_builder.ops.elementwise import bitcast, shift_left, shift_right, where
from strop.mhlo_builder.ops.indexing import take
from strop.mhlo_builder.ops.movement import concatenate, expand_dims, reshape, slice_axis

from .bit_fields import regroup_bits
from .quantization import repeat_blocks

_NONLINEAR = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113]
_TWICE_E2M1 = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12]


@dataclass(frozen=True)
class _Blocks:
    """Reads fields by their byte offsets. Each result has a row per block."""

    data: Tensor

    def bytes(self, start: int, count: int) -> Tensor:
        return slice_axis(self.data, 1, start, start + count).astype(int32)

    def signed(self, start: int, count: int) -> Tensor:
        return self.bytes(start, count).astype(int8)

    def number(self, start: int, dtype: DType = float16) -> Tensor:
        whole = regroup_bits(self.bytes(start, dtype.itemsize).astype(uint32), 8, 32, 1)
        return bitcast(whole.astype(uint16 if dtype == float16 else uint32), dtype).astype(float32)

    def fields(self, start: int, count: int, bits: int, run: int = 1) -> Tensor:
        """Each `run` bytes hold their lowest fields first, then the next ones, and so on."""
        runs = reshape(self.bytes(start, count), [self.data.shape[0], count // run, 1, run])
        shifts = iota([8 // bits, 1], 0, int32) * bits
        return _rows(shift_right(runs, shifts) & (2**bits - 1))

    def trits(self, start: int, count: int, digits: int) -> Tensor:
        """A byte is a fraction of 256, whose digits in base 3 count."""
        powers = constant([[3**digit] for digit in range(digits)], int32)
        return _rows(shift_right((expand_dims(self.bytes(start, count), 1) * powers & 255) * 3, 8))


def _rows(x: Tensor) -> Tensor:
    return reshape(x, [x.shape[0], product(x.shape[1:])])


def _times(scales: Tensor, codes: Tensor) -> Tensor:
    """Multiply each equal share of a block's codes by its scale."""
    length = codes.shape[1]
    return repeat_blocks(scales, 1, length // scales.shape[1], length) * codes.astype(float32)


def _affine(scales: Tensor, codes: Tensor, offsets: Tensor) -> Tensor:
    length = codes.shape[1]
    return _times(scales, codes) + repeat_blocks(offsets, 1, length // offsets.shape[1], length)


def _lookup(table: list[int], codes: Tensor) -> Tensor:
    return take(constant(table, float32), codes, 0)


def _five_bits(b: _Blocks, start: int) -> Tensor:
    return b.fields(start + 4, 16, 4, 16) + b.fields(start, 4, 1) * 16


def _q2_k(b: _Blocks) -> Tensor:
    both = b.bytes(0, 16)
    scales, minima = _times(b.number(80), both & 15), _times(b.number(82), shift_right(both, 4))
    return _affine(scales, b.fields(16, 64, 2, 32), -minima)


def _q3_k(b: _Blocks) -> Tensor:
    scales = b.fields(96, 8, 4, 8) + b.fields(104, 4, 2, 4) * 16 - 32
    codes = b.fields(32, 64, 2, 32) + b.fields(0, 32, 1, 32) * 4 - 4
    return _times(_times(b.number(108), scales), codes)


def _with_six_bit_scales(b: _Blocks, codes: Tensor) -> Tensor:
    def factors(start: int, shift: int) -> Tensor:
        first = b.bytes(start, 4)
        last = (shift_right(b.bytes(12, 4), shift) & 15) + shift_right(first, 6) * 16
        return concatenate([first & 63, last], 1)

    return _affine(_times(b.number(0), factors(4, 0)), codes, -_times(b.number(2), factors(8, 4)))


def _q6_k(b: _Blocks) -> Tensor:
    codes = b.fields(0, 128, 4, 64) + b.fields(128, 64, 2, 32) * 16 - 32
    return _times(_times(b.number(208), b.signed(192, 16)), codes)


def _iq4_xs(b: _Blocks) -> Tensor:
    scales = b.fields(4, 4, 4) + b.fields(2, 2, 2) * 16 - 32
    return _times(_times(b.number(0), scales), _lookup(_NONLINEAR, b.fields(8, 128, 4, 16)))


def _tq1_0(b: _Blocks) -> Tensor:
    codes = concatenate([b.trits(0, 32, 5), b.trits(32, 16, 5), b.trits(48, 4, 4)], 1)
    return _times(b.number(52), codes - 1)


def _mxfp4(b: _Blocks) -> Tensor:
    power = b.bytes(0, 1)
    half = where(power < 2, shift_left(2**21, power), shift_left(power - 1, 23))
    return _times(bitcast(half, float32), _lookup(_TWICE_E2M1, b.fields(1, 16, 4, 16)))


def _nvfp4(b: _Blocks) -> Tensor:
    code = b.bytes(0, 4)
    exponent, fraction = shift_right(code, 3) & 15, code & 7
    units = where(exponent == 0, fraction, shift_left(fraction + 8, exponent - 1))
    half = where(code == 127, 0, units).astype(float32) * 2.0**-10
    return _times(half, _lookup(_TWICE_E2M1, b.fields(4, 32, 4, 8)))


@dataclass(frozen=True)
class Format:
    """A block's numbers of elements and of bytes, and what it means."""

    elements: int
    size: int
    _decode: Callable[[_Blocks], Tensor]

    def decode(self, blocks: Tensor) -> Tensor:
        """Turn uint8 of (blocks, size) into float32 of (blocks, elements)."""
        return self._decode(_Blocks(blocks))


FORMATS = {
    "q1_0": Format(128, 18, lambda b: _times(b.number(0), b.fields(2, 16, 1) * 2 - 1)),
    "q2_0": Format(64, 18, lambda b: _times(b.number(0), b.fields(2, 16, 2) - 1)),
    "q4_0": Format(32, 18, lambda b: _times(b.number(0), b.fields(2, 16, 4, 16) - 8)),
    "q4_1": Format(32, 20, lambda b: _affine(b.number(0), b.fields(4, 16, 4, 16), b.number(2))),
    "q5_0": Format(32, 22, lambda b: _times(b.number(0), _five_bits(b, 2) - 16)),
    "q5_1": Format(32, 24, lambda b: _affine(b.number(0), _five_bits(b, 4), b.number(2))),
    "q8_0": Format(32, 34, lambda b: _times(b.number(0), b.signed(2, 32))),
    "q8_1": Format(32, 36, lambda b: _times(b.number(0), b.signed(4, 32))),
    "q2_k": Format(256, 84, _q2_k),
    "q3_k": Format(256, 110, _q3_k),
    "q4_k": Format(256, 144, lambda b: _with_six_bit_scales(b, b.fields(16, 128, 4, 32))),
    "q5_k": Format(
        256,
        176,
        lambda b: _with_six_bit_scales(b, b.fields(48, 128, 4, 32) + b.fields(16, 32, 1, 32) * 16),
    ),
    "q6_k": Format(256, 210, _q6_k),
    "q8_k": Format(256, 292, lambda b: _times(b.number(0, float32), b.signed(4, 256))),
    "iq4_nl": Format(
        32, 18, lambda b: _times(b.number(0), _lookup(_NONLINEAR, b.fields(2, 16, 4, 16)))
    ),
    "iq4_xs": Format(256, 136, _iq4_xs),
    "tq1_0": Format(256, 54, _tq1_0),
    "tq2_0": Format(256, 66, lambda b: _times(b.number(64), b.fields(0, 64, 2, 32) - 1)),
    "mxfp4": Format(32, 17, _mxfp4),
    "nvfp4": Format(64, 36, _nvfp4),
}
