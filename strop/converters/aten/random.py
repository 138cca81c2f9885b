"""Random numbers and dropout. They have PyTorch's distributions, but not its sequence."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes

from strop import mhlo_builder as hlo
from strop.converters.registry import converter, for_each
from strop.errors import UnsupportedError
from strop.mhlo_builder import Dim, Operand, Tensor
from strop.mhlo_builder.composites.random import categorical, uniform_between
from strop.mhlo_builder.core.dtypes import compute_type, extremes

from .activations import leaky_relu
from .conventions import DEFAULT_FLOAT, cast, factory_type, require_float
from .numbers import Number

Draw = Callable[..., Tensor]
_SELU_LIMIT = -1.7580993408473766  # what SELU tends to for negative numbers


def _drawing(*keys: str) -> Callable[[Draw], Draw]:
    """Register an operator that takes a `generator`, which its function does not."""

    def register(function: Draw) -> Draw:
        def convert(*arguments: Any, generator: Any = None, **options: Any) -> Tensor:
            _refuse_generator(generator)
            return function(*arguments, **options)

        converter(*keys)(convert)
        return function

    return register


def _refuse_generator(generator: Any) -> None:
    if generator is not None:
        raise UnsupportedError("only PyTorch can draw from a torch.Generator")


def _require(condition: bool | Tensor, message: str) -> None:
    if isinstance(condition, Tensor):
        hlo.check(condition, message)
    elif not condition:
        raise hlo.ShapeError(message)


def _shares(shape: Sequence[Dim]) -> Tensor:
    return hlo.random_uniform(shape, hlo.float64)


@for_each({"aten::rand": hlo.random_uniform, "aten::randn": hlo.random_normal})
def standard(draw: Draw, shape: Sequence[Dim], *, generator: Any = None, **options: Any) -> Tensor:
    _refuse_generator(generator)
    return draw(shape, require_float(factory_type(DEFAULT_FLOAT.get(), **options)))


@for_each({"aten::rand_like": hlo.random_uniform, "aten::randn_like": hlo.random_normal})
def standard_like(draw: Draw, x: Tensor, *, generator: Any = None, **options: Any) -> Tensor:
    _refuse_generator(generator)
    return draw(x.shape, require_float(factory_type(x.dtype, **options)))


def _integers(shape: Sequence[Dim], dtype: hlo.DType, *bounds: Dim) -> Tensor:
    """The bounds are as `range` takes them."""
    low, high = (0, *bounds)[-2:]
    hlo.require_at_least(high - low, 1, "the number of integers to draw from")
    if not hlo.is_float(dtype):
        least, greatest = map(int, extremes(dtype))
        if isinstance(low, int) and isinstance(high, int):
            _require(least <= low and high - 1 <= greatest, f"{dtype} cannot hold the range")
    upper, lower = ((_shares(shape) * 2.0**32).astype(hlo.uint64) for _ in range(2))
    bits, count = hlo.shift_left(upper, 32) | lower, high - low
    if not isinstance(count, int) or count < 2**64:
        bits = hlo.fmod(bits, hlo.constant(count, hlo.uint64))
    return (bits.astype(hlo.int64) + low).astype(dtype)


@_drawing("aten::randint")
def randint(*arguments: Any, **options: Any) -> Tensor:
    *bounds, shape = arguments
    return _integers(shape, factory_type(hlo.int64, **options), *bounds)


@_drawing("aten::randint_like")
def randint_like(x: Tensor, *bounds: Dim | Tensor, **options: Any) -> Tensor:
    sizes = (hlo.size_from(b.astype(hlo.int64)) if isinstance(b, Tensor) else b for b in bounds)
    return _integers(x.shape, factory_type(x.dtype, **options), *sizes)


@_drawing("aten::random")
def random(x: Tensor, *bounds: Any) -> Tensor:
    if bounds and bounds[-1] is not None:
        return _integers(x.shape, x.dtype, *bounds)
    is_float = hlo.is_float(x.dtype)
    greatest = 2 ** (ml_dtypes.finfo(x.dtype).nmant + 1) if is_float else int(extremes(x.dtype)[1])
    return _integers(x.shape, x.dtype, *bounds[:1], greatest + 1)


@_drawing("aten::randperm")
def randperm(count: Dim, **options: Any) -> Tensor:
    return hlo.argsort(_shares([count]), 0).astype(factory_type(hlo.int64, **options))


@_drawing("aten::uniform")
def uniform(x: Tensor, low: float, high: float) -> Tensor:
    _require(low <= high, "a range must not end before it starts")
    return uniform_between(x.shape, require_float(x.dtype), low, high)


def _normal(shape: Sequence[Dim], dtype: hlo.DType, mean: Operand, std: Operand) -> Tensor:
    _require(std >= 0, "a standard deviation must not be negative")
    wide = compute_type(require_float(dtype))
    y = hlo.random_normal(shape, wide) * cast(std, wide) + cast(mean, wide)
    return hlo.stop_gradient(y).astype(dtype)  # to PyTorch, a draw is a constant


@_drawing("aten::normal")
def normal(mean: Operand, std: Operand, shape: Sequence[Dim] = (), **options: Any) -> Tensor:
    if tensors := [x for x in (mean, std) if isinstance(x, Tensor) and not isinstance(x, Number)]:
        shape = hlo.broadcast_shapes(*(x.shape for x in tensors))
        return _normal(shape, tensors[0].dtype, mean, std)
    return _normal(shape, factory_type(DEFAULT_FLOAT.get(), **options), mean, std)


@_drawing("aten::normal_", "aten::normal_functional")
def normal_like(x: Tensor, mean: float, std: float) -> Tensor:
    return _normal(x.shape, x.dtype, mean, std)


@_drawing("aten::log_normal")
def log_normal(x: Tensor, mean: float, std: float) -> Tensor:
    _require(std > 0, "the standard deviation must be positive")
    return hlo.exp(_normal(x.shape, compute_type(x.dtype), mean, std)).astype(x.dtype)


def _waits(shape: Sequence[Dim]) -> Tensor:
    """Draw from the standard exponential distribution, but never 0."""
    return -hlo.log1p(-hlo.maximum(_shares(shape), 2.0**-54))


@_drawing("aten::exponential")
def exponential(x: Tensor, rate: float) -> Tensor:
    _require(rate > 0, "the rate must be positive")
    return (_waits(x.shape) / rate).astype(require_float(x.dtype))


@_drawing("aten::geometric")
def geometric(x: Tensor, p: float) -> Tensor:
    _require(0 < p < 1, "the probability must be more than 0 and less than 1")
    return hlo.ceil(_waits(x.shape) / -math.log1p(-p)).astype(x.dtype)


@_drawing("aten::cauchy")
def cauchy(x: Tensor, median: float, sigma: float) -> Tensor:
    _require(sigma > 0, "the scale must be positive")
    y = hlo.tan((_shares(x.shape) - 0.5) * math.pi) * sigma + median
    return y.astype(require_float(x.dtype))


def _happens(shape: Sequence[Dim], p: Operand) -> Tensor:
    _require((p >= 0) & (p <= 1), "a probability must be between 0 and 1")
    return _shares(shape) < hlo.broadcast_to(cast(p, hlo.float64), shape)


@_drawing("aten::bernoulli", "aten::bernoulli_")
def bernoulli(x: Tensor, p: Operand | None = None) -> Tensor:
    return _happens(x.shape, x if p is None else p).astype(x.dtype)


@_drawing("aten::multinomial")
def multinomial(weights: Tensor, count: Dim, replacement: bool) -> Tensor:
    _require(weights.ndim in (1, 2), "the probabilities must have 1 or 2 axes")
    hlo.require_at_least(count, 1, "the number of samples")
    require_float(weights.dtype)
    wide = weights.astype(hlo.float64)
    hlo.check((wide >= 0) & (wide < math.inf), "a probability is negative, infinite or NaN")
    hlo.check(hlo.amax(wide, -1) > 0, "the probabilities are all 0")
    if count == 1:  # the first to arrive, where each comes at its own rate
        return hlo.argmax(wide / _waits(wide.shape), -1, True)
    if not replacement:
        return hlo.top_k(wide / _waits(wide.shape), count, -1)[1]
    return categorical(wide, count)


@converter("aten::rrelu")
def rrelu(x: Tensor, low: float, high: float, training: bool, generator: Any) -> Tensor:
    _require(low <= high, "a range must not end before it starts")
    if not training:
        return leaky_relu(x, (low + high) / 2)
    _refuse_generator(generator)
    return hlo.where(x > 0, x, x * uniform(x, low, high))


@for_each({"aten::dropout": False, "aten::feature_dropout": True})
def dropout(by_channel: bool, x: Tensor, p: float, train: bool, is_alpha: bool = False) -> Tensor:
    _require(0 <= p <= 1, f"a probability must be between 0 and 1, but is {p}")
    if not (train and p):
        return x
    if p == 1:
        return x * 0
    if by_channel:
        hlo.require_at_least(x.ndim, 2, "the rank of a tensor with channels")
    shape = [*x.shape[:2], *[1] * (x.ndim - 2)] if by_channel else x.shape
    wide = hlo.widen(x)
    kept = _happens(shape, 1 - p).astype(require_float(wide.dtype))
    if not is_alpha:
        return (wide * (kept / (1 - p))).astype(x.dtype)
    # What is dropped takes SELU's limit, and the whole is standardized again.
    scale = ((_SELU_LIMIT**2 * p + 1) * (1 - p)) ** -0.5
    return ((wide * kept + (1 - kept - p) * _SELU_LIMIT) * scale).astype(x.dtype)


@for_each({"aten::alpha_dropout": False, "aten::feature_alpha_dropout": True})
def alpha_dropout(by_channel: bool, x: Tensor, p: float, train: bool) -> Tensor:
    return dropout(by_channel, x, p, train, is_alpha=True)


@converter("aten::native_dropout")
def native_dropout(x: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    if train is False:
        return x, hlo.full(x.shape, True, hlo.bool_)
    kept, wide = _happens(x.shape, 1 - p), hlo.widen(x)
    return (wide * kept.astype(wide.dtype) * (1 / (1 - p) if p < 1 else 0)).astype(x.dtype), kept
