"""Reading images of (batch, channels, *spatial) at points that other tensors give."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from strop.mhlo_builder.core import dtypes
from strop.mhlo_builder.core.errors import ShapeError
from strop.mhlo_builder.core.shapes import require_at_least, require_equal
from strop.mhlo_builder.core.sizes import Dim, max_size, min_size
from strop.mhlo_builder.core.tensor import Tensor
from strop.mhlo_builder.ops.creation import constant, full, iota
from strop.mhlo_builder.ops.elementwise import (
    add,
    bitwise_or,
    clamp,
    floor,
    minimum,
    multiply,
    round_even,
    where,
    widen,
)
from strop.mhlo_builder.ops.indexing import gather
from strop.mhlo_builder.ops.movement import expand_dims, move_axes, unstack

from ..subgradients import flat_at_zero
from .resize import cubic_weights


@dataclass(frozen=True)
class Sampler:
    """How to read between an image's elements, and beyond them."""

    mode: str = "linear"  # or "nearest", which rounds to even, or "cubic"
    padding: str = "zeros"  # or "border" or "reflection"
    align_corners: bool = False  # an image ends at its outer elements' centers, not their edges

    def __post_init__(self) -> None:
        if self.mode not in ("nearest", "linear", "cubic"):
            raise ShapeError(f"there is no sampling mode {self.mode!r}")
        if self.padding not in ("zeros", "border", "reflection"):
            raise ShapeError(f"there is no padding mode {self.padding!r}")

    def __call__(self, x: Tensor, image: Tensor, positions: Sequence[Tensor]) -> Tensor:
        """Return (*points, channels), given each point's image and its position on each axis."""
        return reduce(add, self.terms(x, image, positions))

    def terms(self, x: Tensor, image: Tensor, positions: Sequence[Tensor]) -> list[Tensor]:
        """Return the elements around each point, each times its weight."""
        spatial, terms = x.shape[2:], []
        for size in spatial:
            require_at_least(size, min_size(positions[0].size, 1), "a sampled axis")
        for corner in itertools.product(*map(self._neighbors, positions, spatial)):
            places, weights = zip(*corner, strict=True)
            indices = [place.astype(dtypes.int64) for place in places]
            term = gather(x, [image, *indices], [0, *range(2, x.ndim)])
            if self.padding == "zeros":
                beyond = [(p < 0) | (p >= size) for p, size in zip(places, spatial, strict=True)]
                term = where(
                    expand_dims(reduce(bitwise_or, beyond), -1), full([], 0, x.dtype), term
                )
            if self.mode != "nearest":
                term = term * expand_dims(reduce(multiply, weights), -1).astype(x.dtype)
            terms.append(term)
        return terms

    def _neighbors(self, position: Tensor, size: Dim) -> list[tuple[Tensor, Tensor]]:
        """Return the places to read on one axis, with their weights. A gather clamps them."""
        if self.padding != "reflection":
            # Nothing changes further out, and infinity has no floor. Halfway, no weight is 0.
            position = clamp(position, -2.5, constant(size, position.dtype) + 1.5)
        if (self.mode, self.padding) == ("linear", "border"):  # an edge counts as beyond it
            position = flat_at_zero(position)
        first, t = floor(position), position - floor(position)
        if self.mode == "nearest":
            first, weights = round_even(position), [constant(1, position.dtype)]
        elif self.mode == "linear":
            weights = [1 - t, t]
        else:
            first, weights = first - 1, cubic_weights(t)
        return [(self._mirrored(first + n, size), weight) for n, weight in enumerate(weights)]

    def _mirrored(self, place: Tensor, size: Dim) -> Tensor:
        if self.padding != "reflection":
            return place
        period = max_size(2 * size - 2, 1) if self.align_corners else 2 * size
        place = place.astype(dtypes.int64) % period
        return minimum(place, (period if self.align_corners else period - 1) - place)


def grid_sample(x: Tensor, grid: Tensor, sampler: Sampler) -> Tensor:
    """Read each image at a grid of (batch, *points, axes): last axis first, and -1 to 1 across."""
    require_at_least(x.ndim, 3, "the rank of the sampled tensor")
    require_equal(grid.ndim, x.ndim, "the grid's and the input's ranks")
    require_equal(grid.shape[0], x.shape[0], "the grid's and the input's batch sizes")
    require_equal(grid.shape[-1], x.ndim - 2, "the numbers of coordinates and of spatial axes")
    positions = [
        (share + 1) * 0.5 * (size - 1) if sampler.align_corners else ((share + 1) * size - 1) * 0.5
        for share, size in zip(unstack(widen(grid), -1)[::-1], x.shape[2:], strict=True)
    ]
    y = sampler(widen(x), iota(grid.shape[:-1]), positions)
    return move_axes(y, -1, 1).astype(x.dtype)
