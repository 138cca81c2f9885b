"""Trading the channels of images of (..., channels, height, width) for blocks of pixels.

The channels count through a block's pixels fastest, or with `block_first` slowest.
"""

from strop.mhlo_builder.core.shapes import require_at_least
from strop.mhlo_builder.core.sizes import Shape
from strop.mhlo_builder.core.tensor import Tensor
from strop.mhlo_builder.ops.movement import move_axes, reshape


def depth_to_space(x: Tensor, side: int, *, block_first: bool = False) -> Tensor:
    """Spread each pixel's channels over a square of `side` by `side` pixels."""
    *batch, channels, height, width = _image_shape(x, side)
    depth = channels // (side * side)
    parts = [side, side, depth] if block_first else [depth, side, side]
    blocks = reshape(x, [*batch, *parts, height, width])
    spread = move_axes(blocks, [-5, -4] if block_first else [-4, -3], [-3, -1])
    return reshape(spread, [*batch, depth, height * side, width * side])


def space_to_depth(x: Tensor, side: int, *, block_first: bool = False) -> Tensor:
    """Undo `depth_to_space`."""
    *batch, depth, height, width = _image_shape(x, side)
    height, width = height // side, width // side
    spread = reshape(x, [*batch, depth, height, side, width, side])
    blocks = move_axes(spread, [-3, -1], [-5, -4] if block_first else [-4, -3])
    return reshape(blocks, [*batch, depth * side * side, height, width])


def _image_shape(x: Tensor, side: int) -> Shape:
    require_at_least(x.ndim, 3, "an image's rank")
    require_at_least(side, 1, "a block's side")
    return x.shape
