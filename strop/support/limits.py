"""The most that strop takes on. Beyond these it refuses at once, and does not run out of time."""

from strop.errors import UnsupportedError

RANK = 32
NESTING = 32  # of branches, loops and functions in one another, and of containers in a call
REBUILDS = 256  # of a deep body: loops that stack results or change sizes multiply them
NODES = 200_000  # in a source graph, with its functions inlined and its loops unrolled
PRIMITIVES = 2_000_000  # that those are converted to
SIZE_DEPTH = 64  # divisions, minimums and maximums in one another, in a free size
TENSOR_BYTES = 2**40
VARIANTS = 64  # of one model
CACHE_BYTES = 10**9  # beyond which the cache drops what has not been used for longest
CACHE_ENTRIES = 10_000  # likewise, as storing one looks at all the others


def require(amount: int, limit: int, what: str) -> None:
    """`what` has braces for the amount, as in "a tensor of rank {}"."""
    if amount > limit:
        raise UnsupportedError(f"{what.format(f'{amount:,}')} is over strop's limit of {limit:,}")
