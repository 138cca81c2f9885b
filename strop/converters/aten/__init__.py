"""Converters for PyTorch's operators, a file per family."""

from . import (
    activations,
    arithmetic,
    creation,
    indexing,
    linear,
    logic,
    losses,
    movement,
    normalization,
    prims,
    random,
    recurrent,
    reductions,
    resize,
    scalars,
    scattering,
    selection,
    special,
    windows,
)
