"""Converters for PyTorch's operators, a file per family."""

from . import (
    activations,
    arithmetic,
    creation,
    indexing,
    linear,
    logic,
    movement,
    normalization,
    reductions,
    resize,
    scalars,
    windows,
)
