"""Quantized data for tests."""

import numpy as np


def codes(*shape, dtype=np.uint8):
    """Return random bytes that depend only on the shape."""
    return np.random.default_rng([*shape, len(shape)]).integers(256, size=shape).astype(dtype)
