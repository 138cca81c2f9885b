"""Convolution and pooling, on tensors laid out as (batch, channels, *spatial)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..core import dtypes
from ..core.builder import emit
from ..core.errors import ShapeError
from ..core.opcodes import Combiner, Op, combiner, identity
from ..core.shapes import fixed, require_at_least, require_equal
from ..core.sizes import Dim, ceil_divide, max_size, min_size, product
from ..core.tensor import Tensor
from .creation import constant, full, iota
from .elementwise import widen
from .movement import broadcast_in_dim
from .padding import Padding, pad


@dataclass(frozen=True)
class Window:
    """How a window slides. Each field has an entry per spatial axis, the tensor's last ones.

    Only the fields are public.
    """

    sizes: Sequence[Dim]
    strides: Sequence[int]
    dilations: Sequence[int]
    padding: Padding
    ceil_mode: bool = False  # add a last, partial window, unless it would start past the input

    def __post_init__(self) -> None:
        if not len(self.sizes) == len(self.strides) == len(self.dilations) == len(self.padding):
            raise ShapeError(f"{self} does not have one entry per axis in each field")
        if any(step < 1 for step in (*self.sizes, *self.strides, *self.dilations)):
            raise ShapeError(f"{self} has a size, stride or dilation below 1")

    @property
    def spans(self) -> list[Dim]:
        """The distance that a window covers on each axis."""
        return [(size - 1) * gap + 1 for size, gap in zip(self.sizes, self.dilations, strict=True)]

    def counts(self, spatial: Sequence[Dim]) -> list[Dim]:
        """Return how many whole windows fit on each axis, once it is padded."""
        counts = []
        for size, span, stride, (before, after) in zip(
            spatial, self.spans, self.strides, self.padding, strict=True
        ):
            padded = before + size + after
            if span != 1:  # which also fits an empty axis, such as a batch's
                require_at_least(padded, span, "the padded input that a window slides over")
            counts.append((padded - span) // stride + 1)
        return counts

    def coordinates(self, counts: Sequence[Dim]) -> list[Tensor]:
        """Return where each window's elements lie on each axis, as (*counts, *sizes)."""
        grid, rank = [*counts, *self.sizes], len(self.sizes)
        return [
            iota(grid, axis) * self.strides[axis]
            + iota(grid, rank + axis) * self.dilations[axis]
            - self.padding[axis][0]
            for axis in range(rank)
        ]


def same_padding(
    shape: Sequence[Dim], sizes: Sequence[Dim], strides: Sequence[int], dilations: Sequence[int]
) -> list[tuple[Dim, Dim]]:
    """Return the padding that gives `ceil(size / stride)` windows, with an odd element last."""
    totals = [
        max_size((ceil_divide(length, stride) - 1) * stride + (size - 1) * gap + 1 - length, 0)
        for length, size, stride, gap in zip(shape, sizes, strides, dilations, strict=True)
    ]
    return [(total // 2, total - total // 2) for total in totals]


def flat_places(coordinates: Sequence[Tensor], spatial: Sequence[Dim]) -> tuple[Tensor, Tensor]:
    """Return the place of each point in a flattened image, and whether it lies inside at all."""
    place, inside = constant(0), constant(True)
    for coordinate, size in zip(coordinates, spatial, strict=True):
        place, inside = place * size + coordinate, inside & (coordinate >= 0) & (coordinate < size)
    return place, inside


def _counts(x: Tensor, window: Window) -> list[Dim]:
    """Return how many windows fit on each axis of a tensor that is padded already."""
    return replace(window, padding=[(0, 0)] * len(window.sizes)).counts(_spatial(x, window))


def _spatial(x: Tensor, window: Window) -> Sequence[Dim]:
    if x.ndim < len(window.sizes):
        raise ShapeError(f"a window over {len(window.sizes)} axes does not fit {x}")
    return x.shape[x.ndim - len(window.sizes) :]


def _steps(window: Window) -> dict[str, tuple[int, ...]]:
    return {
        "strides": tuple(map(fixed, window.strides)),
        "dilations": tuple(map(fixed, window.dilations)),
    }


def check_operands(x: Tensor, weight: Tensor, window: Window, groups: int) -> None:
    if not x.ndim == weight.ndim == len(window.sizes) + 2 or x.dtype != weight.dtype or groups < 1:
        raise ShapeError(f"cannot convolve {x} with {weight} in {groups} groups")
    for stated, size in zip(window.sizes, weight.shape[2:], strict=True):
        require_equal(stated, size, "the window's and the weight's sizes")
    require_equal(weight.shape[0] % groups, 0, f"the channels left over by {groups} groups and 0")


def convolution(
    x: Tensor, weight: Tensor, bias: Tensor | None, window: Window, groups: int = 1
) -> Tensor:
    """Correlate `x` with a weight of (outputs, inputs / groups, *window)."""
    check_operands(x, weight, window, groups)
    require_equal(x.shape[1], weight.shape[1] * groups, "the input's and the weight's channels")
    padded = pad(widen(x), window.padding)
    shape = [x.shape[0], weight.shape[0], *_counts(padded, window)]
    operands = [padded, widen(weight)]
    y = emit(Op.CONVOLUTION, operands, shape, padded.dtype, groups=groups, **_steps(window))
    return with_bias(y, bias).astype(x.dtype)


def with_bias(y: Tensor, bias: Tensor | None) -> Tensor:
    if bias is None:
        return y
    require_equal(bias.size, y.shape[1], "the bias's and the output's channels")
    return y + broadcast_in_dim(widen(bias), y.shape, [1])


def _overhang(x: Tensor, window: Window) -> list[tuple[Dim, Dim]]:
    """Return the padding that `ceil_mode` needs beyond the window's own."""
    extra: list[tuple[Dim, Dim]] = []
    axes = zip(_spatial(x, window), window.spans, window.strides, window.padding, strict=True)
    for size, span, stride, (before, after) in axes:
        # This is enough at any size, and too little for a window that starts past the input.
        amount = min_size(stride - 1, span - 1 - after) if window.ceil_mode else 0
        if isinstance(unused := (before + size + after + amount - span) % stride, int):
            amount -= unused
        extra.append((0, max_size(amount, 0)))
    return extra


def reduce_window(x: Tensor, combine: Combiner, window: Window) -> Tensor:
    """Combine each window's elements with "add", "multiply", "maximum" or "minimum"."""
    combine, wide = combiner(combine), widen(x)
    fill = identity(combine, wide.dtype)
    padded = pad(pad(wide, window.padding, fill), _overhang(x, window), fill)
    shape = [*x.shape[: x.ndim - len(window.sizes)], *_counts(padded, window)]
    attributes = {"combine": combine, "sizes": tuple(map(fixed, window.sizes)), **_steps(window)}
    return emit(Op.REDUCE_WINDOW, [padded], shape, wide.dtype, **attributes).astype(x.dtype)


def max_pool(x: Tensor, window: Window) -> Tensor:
    """Return the greatest element of each window, which is never the padding."""
    return reduce_window(x, Op.MAXIMUM, window)


def average_pool(x: Tensor, window: Window, *, count_padding: bool) -> Tensor:
    """Average each window. What `ceil_mode` adds is never counted."""
    total = reduce_window(widen(x), Op.ADD, window)
    overhang = _overhang(x, window)
    uncounted = overhang if count_padding else [*overhang, *window.padding]
    if all(amounts == (0, 0) for amounts in uncounted):
        count = constant(product(window.sizes), total.dtype)
    else:
        ones = full(_spatial(x, window), 1, dtypes.float32)
        present = pad(ones, window.padding, int(count_padding))
        inner = Window(window.sizes, window.strides, window.dilations, overhang)
        count = reduce_window(present, Op.ADD, inner).astype(total.dtype)
    return (total / count).astype(x.dtype)
