"""What stops a build."""

from strop.errors import InputError, Refusal, StropError, UnsupportedError


class ShapeError(StropError):
    """An operation's operands do not fit together."""


class Raised(InputError):
    """The model raises an error of its own if it gets here. In a branch, that is up to the call."""


class NeedsExample(Exception):
    """The model cannot be built before a call shows its sizes or values."""


class NoDerivative(UnsupportedError):
    """A gradient would have to pass an operation that gives none."""

    def at(self, place: str) -> "NoDerivative":
        """Return it with a place, unless it has one from inside a branch or a loop."""
        if self.refusals:
            return self
        refusal = Refusal(place.partition(" ")[0], str(self), (place,))
        return NoDerivative(f"cannot differentiate {place}: {self}", [refusal])
