"""Questions and demands about shapes, which may be symbolic."""

from collections.abc import Iterable, Sequence

from . import sizes
from .builder import current
from .errors import ShapeError
from .sizes import Dim, Shape
from .tensor import Tensor


def same_size(a: Dim, b: Dim) -> bool:
    """Return whether two sizes are equal. Where calls differ, assume the example's answer."""
    return current().facts.decide_equal(a, b)


def is_zero(size: Dim) -> bool:
    """Like `same_size(size, 0)`, but with no example to go by, assume that it is not."""
    facts = current().facts
    return not facts.assume(sizes.max_size(size, -size) - 1) and facts.assume_equal(size, 0)


def fixed(size: Dim) -> int:
    """Return the size as an `int`, and specialize the program on it."""
    return size if isinstance(size, int) else current().facts.fix(size)


def require_equal(a: Dim, b: Dim, what: str) -> None:
    """Make it a condition of the program that `what`, two sizes, are equal."""
    if not current().facts.assume_equal(a, b):
        raise ShapeError(f"{what} must be equal, but are {shown(a)} and {shown(b)}")


def require_at_least(size: Dim, least: Dim, what: str) -> None:
    """Make it a condition of the program that `what`, a size, is at least `least`."""
    if not current().facts.assume(size - least):
        raise ShapeError(f"{what} must be at least {shown(least)}, but is {shown(size)}")


def require_rank(x: Tensor, rank: int, name: str) -> None:
    if x.ndim != rank:
        raise ShapeError(f"{name} must have rank {rank}, but has the shape {shown(x.shape)}")


def require_shape(shape: Sequence[Dim], wanted: Sequence[Dim], name: str) -> None:
    """Make it a condition of the program that the tensor called `name` has the wanted shape."""
    if len(shape) != len(wanted) or not all(map(current().facts.assume_equal, shape, wanted)):
        raise ShapeError(f"{name} has the shape {shown(shape)} and needs {shown(wanted)}")


def shown(value: Dim | Sequence[Dim]) -> str:
    """Spell a size or a shape for an error, with the example's values where there are any."""
    if isinstance(value, Sequence):
        return f"[{', '.join(map(shown, value))}]"
    return str(value if (example := sizes.example(value)) is None else example)


def distance(a: Dim, b: Dim) -> Dim:
    return sizes.max_size(a - b, b - a)


def from_front(position: Dim, size: Dim) -> Dim:
    """Return a position that counts from the end if it is negative."""
    if current().facts.needs_data(position):
        return position + size * sizes.min_size(sizes.max_size(-position, 0), 1)
    return position + size if position < 0 else position


def normalize_axis(axis: int, rank: int) -> int:
    """Return the axis counted from the front."""
    axis = fixed(axis)
    if not -rank <= axis < rank:
        raise ShapeError(f"axis {axis} is out of range for a tensor of rank {rank}")
    return axis % rank


def normalize_axes(axes: int | Iterable[int] | None, rank: int) -> tuple[int, ...]:
    """Return distinct axes counted from the front, in the order given. `None` is all of them."""
    given = range(rank) if axes is None else list(axes) if isinstance(axes, Iterable) else [axes]
    result = tuple(normalize_axis(axis, rank) for axis in given)
    if len(set(result)) != len(result):
        raise ShapeError(f"the axes {list(given)} name one axis twice")
    return result


def broadcast_shapes(*shapes: Sequence[Dim]) -> Shape:
    """Return the shape that all of these broadcast to, by numpy's rule."""
    facts = current().facts
    result: list[Dim] = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            size, so_far = facts.resolve(size), facts.resolve(result[axis])
            if size == 1 or so_far == 1:
                result[axis] = so_far * size
            elif facts.must_stretch(so_far, size):  # broadcasting the operands checks them
                result[axis] = size + (so_far - size) * sizes.min_size(distance(so_far, 1), 1)
            elif facts.assume_equal(so_far, size) or facts.assume_equal(size, 1):
                continue
            elif facts.assume_equal(so_far, 1):
                result[axis] = size
            else:
                raise ShapeError(f"the shapes {' and '.join(map(shown, shapes))} do not broadcast")
    return tuple(map(facts.resolve, result))
