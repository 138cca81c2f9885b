"""Test converters, and run GPU kernels without a GPU."""

from .assertions import assert_converts
from .emulator import emulate

__all__ = ["assert_converts", "emulate"]
