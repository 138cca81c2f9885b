"""Random numbers, as a hash of the call's seed and the element's position.

So they fuse like any element-wise work, and depend on neither the target nor the threads.
"""

import math
from collections.abc import Sequence

import ml_dtypes

from ..core import dtypes, extensions
from ..core.builder import current
from ..core.dtypes import DType, uint64
from ..core.opcodes import Op
from ..core.sizes import Dim, product
from ..core.tensor import Tensor
from ..ops.creation import constant, iota
from ..ops.elementwise import cos, log, shift_right, sqrt, where, widen
from ..ops.movement import expand_dims, narrow, reshape, slice_axis
from ..ops.reduction import sum
from ..ops.sort import cumulative

_GOLDEN = 0x9E3779B97F4A7C15


def _mixed(x: Tensor) -> Tensor:
    """SplitMix64's output function."""
    x = (x ^ shift_right(x, 30)) * 0xBF58476D1CE4E5B9
    x = (x ^ shift_right(x, 27)) * 0x94D049BB133111EB
    return x ^ shift_right(x, 31)


def _bits(shape: Sequence[Dim], seed: int | None) -> Tensor:
    """With a `seed`, they depend on that and on how many calls came before."""
    builder = current()
    if builder.seed is None:
        builder.seed = builder.parameter(extensions.SEED, [2], uint64)
    key = reshape(narrow(builder.seed, 0, int(seed is not None), 1), [])
    builder.draws += 1
    for part in (builder.draws if seed is None else seed % 2**63, *builder.iterations):
        key = _mixed(key + _GOLDEN) + constant(part).astype(uint64)
    return _mixed(reshape(iota([product(shape)], 0, uint64), shape) * _GOLDEN + _mixed(key))


def _fraction(bits: Tensor, count: int, dtype: DType) -> Tensor:
    """Return the highest `count` bits as a number in [0, 1)."""
    whole = shift_right(bits, 64 - count).astype(dtypes.int32 if count < 32 else dtypes.int64)
    return whole.astype(dtypes.compute_type(dtype)) * 2.0**-count


def random_uniform(shape: Sequence[Dim], dtype: DType, seed: int | None = None) -> Tensor:
    """Return numbers from [0, 1), fresh in each call. A `seed` makes the calls repeatable."""
    digits = ml_dtypes.finfo(dtype).nmant + 1
    return _fraction(_bits(shape, seed), digits, dtype).astype(dtype)


def random_normal(shape: Sequence[Dim], dtype: DType, seed: int | None = None) -> Tensor:
    """Like `random_uniform`, from the standard normal distribution."""
    bits, digits = _bits(shape, seed), 53 if dtype == dtypes.float64 else 24
    radius = sqrt(log(1 - _fraction(bits, digits, dtype)) * -2)
    return (radius * cos(_fraction(_mixed(bits), digits, dtype) * math.tau)).astype(dtype)


def uniform_between(
    shape: Sequence[Dim], dtype: DType, low: float, high: float, seed: int | None = None
) -> Tensor:
    """Return numbers from [low, high)."""
    y = (widen(random_uniform(shape, dtype, seed)) * (high - low) + low).astype(dtype)
    return where(y == high, low, y)  # rounding may reach the end


def categorical(weights: Tensor, count: Dim, seed: int | None = None) -> Tensor:
    """Draw positions of the last axis with replacement, each as often as its weight says."""
    bounds = expand_dims(cumulative(weights, Op.ADD, -1), -2)
    shares = random_uniform([*weights.shape[:-1], count, 1], weights.dtype, seed)
    return sum((bounds <= shares * slice_axis(bounds, -1, -1)).astype(dtypes.int64), -1)


def drop_out(x: Tensor, rate: float) -> Tensor:
    """Zero each element with this probability, and scale the others to keep the mean."""
    return where(random_uniform(x.shape, x.dtype) >= rate, x / (1 - rate), 0)
