"""Converters for StableHLO's operations, a file per family.

A converter takes the operands and then the regions by position, and the attributes by name. If it
has the keywords `shape` or `dtype`, they get what the module states of the first result.
"""

from . import (
    bits,
    elementwise,
    indexing,
    linear,
    movement,
    normalization,
    reductions,
    shapes,
    sort,
    special,
    windows,
)
