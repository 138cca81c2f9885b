"""Test converters, find a wrong one, and run GPU kernels without a GPU."""

from .assertions import assert_converts
from .comparison import compare
from .emulator import emulate

__all__ = ["assert_converts", "compare", "emulate"]
